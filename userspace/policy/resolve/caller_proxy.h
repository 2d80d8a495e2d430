/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The proxies that http_proxy and its kin name in cordon's own environment. A sandbox that may
 * connect to one can ask it for any host, so cordon never suggests allowing it.
 */
#pragma once

#include "policy/resolve/ruleset.h"

#define CALLER_PROXY_COST "allowing the proxy would let the sandbox reach any host"

struct caller_proxy {
	struct destination where; /* with the ports that clients assume, if the URL gives none */
	char authority[HOST_SIZE + sizeof("[]:65535")]; /* HOST[:PORT] */
	bool speaks_http, has_login;
};

/* Parses NAME=VALUE. Returns false unless it is a proxy variable that names one host. */
bool caller_proxy_parse(const char *variable, struct caller_proxy *ret);

/* Whether the policy lets the sandbox connect to the proxy. */
bool caller_proxy_is_allowed(const struct caller_proxy *proxy, const struct ruleset *ruleset);

/*
 * Unless the policy names an upstream, makes https_proxy and http_proxy its upstreams, and adds the
 * names in no_proxy to network.bypass. A proxy that does not speak plain HTTP is left out.
 */
void caller_proxy_adopt(struct policy *policy);

/* Removes no_proxy, which lists the company's internal names, unless a proxy variable is left. */
void caller_proxy_drop_exceptions(const struct policy *policy, strings *environment);

/* Says how to use the proxy safely: as the upstream of cordon's own. */
char *caller_proxy_remedy(const struct caller_proxy *proxy);

/*
 * If HOST[:PORT] is the caller's proxy or the policy's upstream, says what to do in place of
 * allowing it. Otherwise NULL. With `any_port`, as for a lookup, only the host is compared.
 */
char *caller_proxy_advice(const struct policy *policy, const char *destination, bool any_port);
