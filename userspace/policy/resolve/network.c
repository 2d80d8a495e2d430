// SPDX-License-Identifier: GPL-2.0-only
#include "policy/resolve/network.h"

#include "policy/model/credential.h"

typedef VEC(struct range) ranges;

static const struct ports every_port = {.first = 0, .last = UINT16_MAX};

static void add_range(ranges *list, struct address first, struct address last, struct ports ports,
                      enum range_kind kind, uint32_t rule)
{
	vec_push(list, {.first = first,
	                .last = last,
	                .outer = 0,
	                .rule = rule,
	                .first_port = ports.first,
	                .last_port = ports.last,
	                .kind = kind});
}

static void add_destination(ranges *list, const struct destination *destination, bool allows,
                            uint32_t rule)
{
	static const struct address loopback4 = {.high = 0, .low = IPV4_MAPPED | 0x7f000001},
				    loopback6 = {0, 1};
	enum range_kind kind = allows ? RANGE_ALLOW : RANGE_DENY;

	for (size_t i = 0; i < destination->port_ranges; i++) {
		struct ports ports = destination->ports[i];

		if (destination->type == DESTINATION_ADDRESSES) {
			add_range(list, destination->first, destination->last, ports, kind, rule);
		} else if (destination->type == DESTINATION_LOCALHOST) {
			add_range(list, loopback4, loopback4, ports, kind, rule);
			add_range(list, loopback6, loopback6, ports, kind, rule);
		} else if (streq(destination->name, "*")) {
			kind = allows ? RANGE_ANY : RANGE_DENY;
			add_range(list, (struct address){.high = 0, .low = IPV4_MAPPED},
			          (struct address){.high = 0, .low = IPV4_MAPPED | UINT32_MAX},
			          ports, kind, rule);
			add_range(list, (struct address){},
			          (struct address){.high = UINT64_MAX, .low = UINT64_MAX}, ports,
			          kind, rule);
		}
	}
}

/* Where the proxy has to see every port, as to ask or to audit, so it has for the twins. */
static void add_twins(ranges *list, const struct names *names, bool every)
{
	uint32_t block = names_block_size(names);

	if (every)
		add_range(list, names_twin(names, 0), names_twin(names, SYNTHETIC_ADDRESSES - 1),
		          every_port, RANGE_NAMED, BUILTIN_PROXY);
	for (unsigned class = 0; !every && class < names->classes.count; class ++)
		for_each(ports, &names->classes.items[class])
			add_range(list, names_twin(names, class * block),
			          names_twin(names, (class + 1) * block - 1), *ports, RANGE_NAMED,
			          BUILTIN_PROXY);
}

/* Adds the addresses that stand for allowed names: the synthetic ones, and those in /etc/hosts. */
static void add_named(ranges *list, const struct names *names, bool asks, enum mode mode)
{
	uint32_t block = names_block_size(names);

	if (names->synthetic_range)
		add_twins(list, names, asks || mode != MODE_ENFORCE);
	/* Any name and port may yet be allowed, so the proxy has to see them all. */
	for (int ipv6 = 0; asks && ipv6 < 2; ipv6++)
		add_range(list, synthetic_address(0, ipv6),
		          synthetic_address(SYNTHETIC_ADDRESSES - 1, ipv6), every_port, RANGE_NAMED,
		          BUILTIN_PROXY);
	for (unsigned class = 0; !asks && class < names->classes.count; class ++)
		for_each(ports, &names->classes.items[class])
			for (int ipv6 = 0; ipv6 < 2; ipv6++)
				add_range(list, synthetic_address(class * block, ipv6),
				          synthetic_address((class + 1) * block - 1, ipv6), *ports,
				          RANGE_NAMED, BUILTIN_PROXY);

	for_each(host, &names->hosts) {
		if (address_is_loopback(&host->address) || address_is_unspecified(&host->address))
			continue;
		for_each(ports, &names->classes.items[names_class(names, host->name)])
			add_range(list, host->address, host->address, *ports, RANGE_NAMED,
			          BUILTIN_PROXY);
	}
}

static int compare_addresses(const struct address *a, const struct address *b)
{
	return address_before(b, a) - address_before(a, b);
}

static int compare_ranges(const void *first, const void *second)
{
	const struct range *a = first, *b = second;

	return compare_addresses(&a->first, &b->first)
		       ?: compare_addresses(&b->last, &a->last) ?: COMPARE(a->rule, b->rule);
}

/* Appends the ranges to the tables in order, each linked to the one that encloses it. */
static void append_ranges(struct tables *tables, ranges *list)
{
	uint32_t outer = 0;

	vec_sort(list, compare_ranges);
	tables->layout.first_range = tables->count;
	tables->layout.ranges = list->count;
	tables->rows =
		must(reallocarray(tables->rows, tables->count + list->count, sizeof(union row)));
	for_each(range, list) {
		while (outer && address_before(&tables->rows[outer].range.last, &range->first))
			outer = tables->rows[outer].range.outer;
		range->outer = outer;
		outer = tables->count++;
		memset(&tables->rows[outer], 0, sizeof(union row));
		tables->rows[outer].range = *range;
	}
}

static void add_credentials(struct ruleset *ruleset)
{
	for_each(credential, &ruleset->policy->credentials) {
		uint32_t rule = ruleset_add_rule(ruleset, credential->fields[FIELD_NAME].items,
		                                 LIST_CREDENTIALS);
		struct destination host;

		for_each(entry, &credential->fields[FIELD_HOSTS]) {
			credential_host(entry, &host);
			names_add(&ruleset->names, &host, rule, LIST_CREDENTIALS);
		}
	}
}

/* Returns the origin of the last rule that allows something, or else of the last rule. */
static const struct origin *last_origin(const struct ruleset *ruleset)
{
	const struct rule *rule = &ruleset->rules.items[ruleset->rules.count - 1];

	while (rule->list == LIST_BLOCK && ruleset->policy->lists[LIST_ALLOW].count)
		rule--;
	return &rule->entry->origin;
}

int ruleset_compile_network(struct ruleset *ruleset, const struct network_facts *facts,
                            char **error)
{
	_cleanup_free_ char *cause = NULL;
	ranges list = {};
	int r;

	for (int which = LIST_ALLOW; which <= LIST_BLOCK; which++) {
		for_each(entry, &ruleset->policy->lists[which]) {
			uint32_t rule = ruleset_add_rule(ruleset, entry, which);
			struct destination destination;

			r = destination_parse(entry->text, which == LIST_BLOCK, &destination,
			                      error);
			if (r < 0)
				goto out;
			add_destination(&list, &destination, which == LIST_ALLOW, rule);
			if (destination.type == DESTINATION_NAME)
				names_add(&ruleset->names, &destination, rule, which);
		}
	}
	add_credentials(ruleset);
	r = names_finish(&ruleset->names, &cause);
	if (r < 0) {
		r = fail_at(error, last_origin(ruleset), "%s", cause);
		goto out;
	}
	for (int which = LIST_SSH_SIGN; which <= LIST_SSH_HOSTS; which++)
		for_each(entry, &ruleset->policy->lists[which])
			ruleset_add_rule(ruleset, entry, which);
	ruleset->names.synthetic_range = ruleset->policy->synthetic_range;
	names_read_hosts(&ruleset->names, facts->hosts ?: "");
	/* A guard has only its own entries, so the kernel can tell whether it has any. */
	if (!ruleset->policy->guard) {
		add_named(&list, &ruleset->names, policy_asks(ruleset->policy),
		          ruleset->policy->mode);
		for_each(address, &facts->own)
			add_range(&list, *address, *address, every_port, RANGE_HOST,
			          BUILTIN_ADDRESS);
	}
	append_ranges(&ruleset->tables, &list);
out:
	free(list.items);
	return r;
}
