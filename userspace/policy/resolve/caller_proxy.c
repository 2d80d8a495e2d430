// SPDX-License-Identifier: GPL-2.0-only

#include "policy/resolve/caller_proxy.h"

#include "policy/model/environment.h"
#include "policy/resolve/decide.h"

#define CURL_PROXY_PORT 1080

/* Tools put their own prefix before these, as in npm_config_https_proxy and CARGO_HTTP_PROXY. */
static bool is_proxy_variable(const char *name, size_t length)
{
	static const char *const endings[] = {
		"http_proxy",  "https_proxy", "all_proxy",        "ftp_proxy",
		"socks_proxy", "ws_proxy",    "wss_proxy",        "grpc_proxy",
		"rsync_proxy", "pip_proxy",   "npm_config_proxy", "yarn_proxy",
	};

	for (size_t i = 0; i < ELEMENTS(endings); i++) {
		size_t tail = strlen(endings[i]);

		if (length >= tail && !strncasecmp(name + length - tail, endings[i], tail) &&
		    (length == tail || name[length - tail - 1] == '_'))
			return true;
	}
	return false;
}

/* Parses [SCHEME://][USER[:PASSWORD]@]HOST[:PORT][/]. */
static bool parse_url(const char *url, struct caller_proxy *ret)
{
	const char *separator = strstr(url, "://"), *at = strrchr(url, '@');
	const char *host = separator ? separator + strlen("://") : url;
	struct caller_proxy proxy = {
		.speaks_http = !separator || !strncasecmp(url, "http://", strlen("http://")),
		.has_login = at != NULL,
	};
	_cleanup_free_ char *cause = NULL;
	size_t length;

	if (at)
		host = at + 1;
	length = strcspn(host, "/ ");
	if (!length || length >= sizeof(proxy.authority) || memchr(host, '*', length))
		return false;
	memcpy(proxy.authority, host, length);
	if (destination_parse(proxy.authority, false, &proxy.where, &cause) < 0)
		return false;
	/* Most clients take the scheme's port, but curl has one of its own. */
	if (!proxy.where.port_given && strncasecmp(url, "https:", strlen("https:")) != 0)
		proxy.where.ports[1] =
			(struct ports){.first = CURL_PROXY_PORT, .last = CURL_PROXY_PORT};
	*ret = proxy;
	return true;
}

bool caller_proxy_parse(const char *variable, struct caller_proxy *ret)
{
	const char *equals = strchr(variable, '=');

	return equals && is_proxy_variable(variable, equals - variable) &&
	       parse_url(equals + 1, ret);
}

bool caller_proxy_is_allowed(const struct caller_proxy *proxy, const struct ruleset *ruleset)
{
	for (size_t i = 0; i < proxy->where.port_ranges; i++)
		if (decide_destination(ruleset, &proxy->where, proxy->where.ports[i].first).allowed)
			return true;
	return false;
}

/* The name in lower case wins, as it does with most clients. */
static const char *value_of(const char *lower, const char *upper)
{
	const char *value = getenv(lower);

	if (!value || !*value)
		value = getenv(upper);
	return value && *value ? value : NULL;
}

static bool adopt_url(const char *url, struct upstream *ret)
{
	_cleanup_free_ char *full = NULL, *cause = NULL;

	url = url ?: value_of("all_proxy", "ALL_PROXY");
	if (!url)
		return false;
	full = xformat("%s%s", strstr(url, "://") ? "" : "http://", url);
	return upstream_parse(full, ret, &cause) >= 0;
}

/* An entry of no_proxy covers a name and all beneath it, with or without a dot or *. before it. */
static void adopt_exceptions(struct policy *policy, const char *list)
{
	static const struct origin origin = {.file = "builtin:no_proxy"};
	_cleanup_free_ char *copy = xstrdup(list), *cause = NULL;
	char *rest = copy;

	for (const char *entry; (entry = strsep(&rest, ", \t"));) {
		entry = startswith(entry, "*.") ?: startswith(entry, ".") ?: entry;
		if (destination_check_type(entry, DESTINATION_NAME, &cause) < 0)
			continue;
		policy_append(policy, LIST_BYPASS, xstrdup(entry), origin);
		if (entry[0] != '*')
			policy_append(policy, LIST_BYPASS, xformat("*.%s", entry), origin);
	}
}

void caller_proxy_adopt(struct policy *policy)
{
	bool for_tls, for_http;

	if (policy->upstream.port)
		return;
	for_tls = adopt_url(value_of("https_proxy", "HTTPS_PROXY"), &policy->upstream);
	for_http = adopt_url(value_of("http_proxy", "HTTP_PROXY"), &policy->http_upstream);
	policy->upstream_is_callers = for_tls || for_http;
	if (policy->upstream_is_callers)
		adopt_exceptions(policy, value_of("no_proxy", "NO_PROXY") ?: "");
}

void caller_proxy_drop_exceptions(const struct policy *policy, strings *environment)
{
	static const char *const names[] = {"no_proxy", "NO_PROXY"};
	struct caller_proxy proxy;

	if (!policy->upstream_is_callers)
		return;
	for_each(variable, environment)
		if (caller_proxy_parse(*variable, &proxy))
			return;
	for (size_t i = 0; i < ELEMENTS(names); i++)
		if (!policy_match_variable(policy, LIST_KEEP, names[i]))
			variable_set(environment, names[i], NULL);
}

char *caller_proxy_remedy(const struct caller_proxy *proxy)
{
	if (!proxy->speaks_http)
		return xstrdup("set network.upstream to an http:// proxy in a policy");
	return xformat("set network.upstream: http://%s%s%s in a policy",
	               proxy->has_login ? "USER:PASSWORD@" : "", proxy->authority,
	               proxy->where.port_given ? "" : ":PORT");
}

static bool is_loopback(const struct destination *where)
{
	return where->type == DESTINATION_LOCALHOST ||
	       (where->type == DESTINATION_ADDRESSES && address_is_loopback(&where->first));
}

static bool is_same_host(const struct destination *proxy, const struct destination *other)
{
	const char *rest;

	if (is_loopback(proxy))
		return is_loopback(other);
	if (proxy->type != other->type)
		return false;
	if (proxy->type == DESTINATION_ADDRESSES)
		return address_equal(&proxy->first, &other->first);
	/* A resolver completes a name that has no dot with its search domains. */
	rest = startswith(other->name, proxy->name);
	return rest && (!*rest || (*rest == '.' && !strchr(proxy->name, '.')));
}

static bool is_proxy(const struct caller_proxy *proxy, const struct destination *where,
                     bool any_port)
{
	bool same_port = any_port;

	for (size_t i = 0; i < proxy->where.port_ranges; i++)
		for (size_t j = 0; j < where->port_ranges; j++)
			same_port |= proxy->where.ports[i].first == where->ports[j].first;
	return same_port && is_same_host(&proxy->where, where);
}

char *caller_proxy_advice(const struct policy *policy, const char *destination, bool any_port)
{
	const char *upstream = policy->settings[SETTING_UPSTREAM].text;
	_cleanup_free_ char *cause = NULL, *remedy = NULL;
	struct caller_proxy proxy;
	struct destination where;

	if (destination_parse(destination, false, &where, &cause) < 0)
		return NULL;
	if (upstream && parse_url(upstream, &proxy) && is_proxy(&proxy, &where, any_port))
		return xstrdup("it is network.upstream, which cordon uses by itself; turn off the "
		               "program's own proxy setting, as " CALLER_PROXY_COST);
	for (char **variable = environ; *variable; variable++) {
		if (!caller_proxy_parse(*variable, &proxy) || !is_proxy(&proxy, &where, any_port))
			continue;
		if (policy->upstream_is_callers && proxy.speaks_http)
			return xstrdup(
				"it is your proxy, which cordon uses by itself; turn off the "
				"program's own proxy setting, as " CALLER_PROXY_COST);
		remedy = caller_proxy_remedy(&proxy);
		return xformat(
			"it is your proxy: %s, and allow the hosts behind it; " CALLER_PROXY_COST,
			remedy);
	}
	return NULL;
}
