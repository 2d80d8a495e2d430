/* SPDX-License-Identifier: GPL-2.0-only */
/* The syntax of network entries and of network.upstream. */
#pragma once

#include "base/address.h"

#define HOST_SIZE 254

enum destination_type {
	DESTINATION_NAME, /* a name, "*.name" or "*" */
	DESTINATION_ADDRESSES,
	DESTINATION_LOCALHOST,
};

struct ports {
	uint16_t first, last;
};

struct destination {
	enum destination_type type;
	char name[HOST_SIZE + 2];
	struct address first, last;
	struct ports ports[2];
	size_t port_ranges;
	bool port_given;
};

/* Parses HOST[:PORT]. No port means every port if `every_port` is set, or else 80 and 443. */
int destination_parse(const char *text, bool every_port, struct destination *ret, char **cause);

/* Checks an entry of a list that takes only names, or only addresses. */
int destination_check_type(const char *text, enum destination_type type, char **cause);

/* Parses network.synthetic into its first address, or into 0 for the usual range. */
int synthetic_range_parse(const char *text, uint32_t *ret, char **cause);

/* Copies a host name in lower case with no final dot, or returns false. `ret` may be `text`. */
bool host_normalize(const char *text, size_t length, char ret[HOST_SIZE]);

struct upstream {
	char host[HOST_SIZE]; /* a name or an address */
	uint16_t port;
	char credentials[512]; /* USER:PASSWORD, or empty */
};

/* Parses http://[USER:PASSWORD@]HOST:PORT. */
int upstream_parse(const char *url, struct upstream *ret, char **cause);

/* Returns the URL with *** in place of its password. */
char *upstream_redact(const char *url);
