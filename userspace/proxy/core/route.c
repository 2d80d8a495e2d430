// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/core/route.h"

/* Port 0 is covered only by an entry that gives no port. */
static bool parse_for_port(const struct entry *entry, uint16_t port, struct destination *ret)
{
	_cleanup_free_ char *cause = NULL;

	return destination_parse(entry->text, true, ret, &cause) >= 0 &&
	       (!ret->port_given || (port >= ret->ports[0].first && port <= ret->ports[0].last));
}

static bool is_direct(const struct proxy_config *config, const char *name, uint16_t port)
{
	struct destination where;
	struct address address;

	if (streq(name, "localhost") || address_parse(name, &address))
		return true;
	for_each(host, &config->ruleset.names.hosts)
		if (streq(host->name, name))
			return true;
	for_each(entry, &config->policy.lists[LIST_BYPASS])
		if (parse_for_port(entry, port, &where) &&
		    (where.name[0] == '*' ? endswith(name, where.name + 1)
		                          : streq(name, where.name)))
			return true;
	return false;
}

const struct upstream *route_upstream(const struct proxy_config *config, const char *name,
                                      uint16_t port)
{
	const struct policy *policy = &config->policy;
	const struct upstream *upstream = &policy->upstream;

	if (policy->upstream_is_callers && (port == 80 || (!port && !upstream->port)))
		upstream = &policy->http_upstream;
	return upstream->port && !is_direct(config, name, port) ? upstream : NULL;
}

const struct gateway *route_gateway(const struct proxy_config *config, const char *name)
{
	for_each(credential, &config->policy.credentials)
		if (credential->gateway.port && streq(credential->gateway.alias, name))
			return &credential->gateway;
	return NULL;
}

bool route_lists_private(const struct proxy_config *config, const struct endpoint *endpoint)
{
	struct destination range;

	for_each(entry, &config->policy.lists[LIST_PRIVATE])
		if (parse_for_port(entry, endpoint->port, &range) &&
		    !address_before(&endpoint->address, &range.first) &&
		    !address_before(&range.last, &endpoint->address))
			return true;
	return false;
}
