// SPDX-License-Identifier: GPL-2.0-only
/*
 * The table of synthetic addresses. A name hashes to its address, so it has the same one from run
 * to run. cordon links this file too, to read the table.
 */

#include "proxy/core/server.h"

#include "base/text.h"

#define PROBES 64

struct address synthetic_assign(struct server *server, const char *name, bool ipv6)
{
	const struct names *names = &server->config->ruleset.names;
	uint32_t block = names_block_size(names), first = names_class(names, name) * block;
	uint32_t home = text_hash(name), number = first + home % block;

	/* If no place is free, the name displaces another, whose record expires within a minute. */
	for (uint32_t probe = 0; probe < PROBES; probe++) {
		const char *holder = (*server->synthetic_names)[first + (home + probe) % block];

		if (!*holder || streq(holder, name)) {
			number = first + (home + probe) % block;
			break;
		}
	}
	if (!streq((*server->synthetic_names)[number], name))
		snprintf((*server->synthetic_names)[number], NAME_SIZE, "%s", name);
	return names->synthetic_range ? names_twin(names, number) : synthetic_address(number, ipv6);
}

bool synthetic_name(synthetic_name_table *synthetic_names, const struct address *address,
                    char ret[HOST_SIZE])
{
	const char *name = (*synthetic_names)[synthetic_number(address)];

	return address_is_synthetic(address) && host_normalize(name, strnlen(name, NAME_SIZE), ret);
}

bool synthetic_read(int synthetic_names, const struct address *address, char ret[HOST_SIZE])
{
	char name[NAME_SIZE];

	return address_is_synthetic(address) &&
	       pread(synthetic_names, name, NAME_SIZE,
	             (off_t)synthetic_number(address) * NAME_SIZE) == NAME_SIZE &&
	       host_normalize(name, strnlen(name, NAME_SIZE), ret);
}
