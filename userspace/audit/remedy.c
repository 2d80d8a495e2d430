// SPDX-License-Identifier: GPL-2.0-only
/*
 * An event shows only the first thing that a job was refused, and a remedy has to hold for the
 * whole of the next run. So a name that will not recur is widened, a rename is remedied at both
 * ends, and a lookup gets the port that its program is known to use.
 */

#include "audit/remedy.h"

#include "audit/patterns.h"
#include "audit/unsafe_paths.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/resolve/caller_proxy.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"

/* The tables of unsafe paths have ~, so paths are compared with this in place of the home. */
#define HOME_MARK "/~"

#define USE_SSH_KEY                                                                                \
	"`ssh: {sign: [git], hosts: [HOST]}` in a policy signs and logs in with your ssh-agent"

static void add(struct remedy *remedy, const char *option, const char *value)
{
	widening_entries_add(&remedy->entries, widening_find(option), value);
}

/* Takes `warning` over. The first reason stays. */
static void mark_unsafe(struct remedy *remedy, const char *safe_way, char *warning)
{
	if (remedy->unsafe) {
		free(warning);
		return;
	}
	remedy->unsafe = true;
	remedy->safe_way = safe_way;
	replace(&remedy->warning, warning);
}

static void warn(struct remedy *remedy, const char *warning)
{
	if (!remedy->warning)
		remedy->warning = xstrdup(warning);
}

static char *with_home_mark(const char *pattern, const struct scope *scope)
{
	_cleanup_free_ char *real = path_resolve(scope->home, NULL, NULL);
	_cleanup_free_ char *home = pattern_escape(real);
	const char *rest = streq(home, "/") ? NULL : path_within(pattern, home);

	return rest ? xformat(HOME_MARK "%s", rest) : xstrdup(pattern);
}

static char *table_pattern(const char *entry)
{
	return xformat("%s%s", strchr("~*", entry[0]) ? "/" : "", entry);
}

/* Returns what the table says of a path that the pattern is, holds or lies in. */
static const char *find_unsafe(const struct unsafe_path *table, const char *marked)
{
	/* The abstract names in the tables look like paths. */
	if (marked[0] == '@' && marked[1] != '/')
		return NULL;
	for (; table->entry; table++) {
		_cleanup_free_ char *unsafe = table_pattern(table->entry);

		if (startswith(table->entry, "**/")
		            ? streq(basename(unsafe), basename(marked))
		            : unsafe[0] == marked[0] && pattern_overlaps(unsafe, marked))
			return table->what;
	}
	return NULL;
}

bool remedy_is_too_wide(const char *directory, const struct scope *scope)
{
	_cleanup_free_ char *marked = with_home_mark(directory, scope);

	if (streq(marked, HOME_MARK) || !strchr(directory + 1, '/') ||
	    find_unsafe(startup_files, marked))
		return true;
	for (const char *const *entry = shared_directories; *entry; entry++) {
		_cleanup_free_ char *shared = table_pattern(*entry);
		_cleanup_free_ char *above = path_parent(shared), *parent = path_parent(marked);

		if (streq(shared, marked) || (endswith(shared, "/*") && streq(above, parent)))
			return true;
	}
	return false;
}

/* Whether an exception with this pattern would lift the rule. With no rule there is nothing to
 * lift. */
static bool would_lift(const char *pattern, const char *path, const struct rule *rule,
                       const struct ruleset *ruleset)
{
	_cleanup_free_ char *parent = path_parent(path), *directory = xformat("%s/", parent);

	/* A rule that has matched further up is lifted by any exception. */
	if (!rule ||
	    ruleset_rule(ruleset, path_match_of(ruleset, directory, ACCESS_WRITE).restriction) ==
	            rule)
		return true;
	for_each(each, &ruleset->resolved)
		if (each->entry == rule->entry && each->specificity > pattern_specificity(pattern))
			return false;
	return true;
}

/* Returns the pattern that covers a new name, and the names that it will have in later runs. */
static char *pattern_for_new_name(const char *path, const struct rule *rule,
                                  const struct ruleset *ruleset)
{
	_cleanup_free_ char *pattern = pattern_from_path(path), *parent = path_parent(pattern);
	_cleanup_free_ char *with_target = pattern_for_replacement(pattern);
	_cleanup_free_ char *varying = pattern_for_varying_name(pattern);

	if (with_target && would_lift(with_target, path, rule, ruleset))
		return TAKE_PTR(with_target);
	/* Such a file is mostly renamed, and the event does not say to what. */
	if (varying && !rule && !remedy_is_too_wide(parent, ruleset->scope))
		return TAKE_PTR(parent);
	if (varying && !endswith(varying, "/*") && would_lift(varying, path, rule, ruleset))
		return TAKE_PTR(varying);
	return TAKE_PTR(pattern);
}

static void judge_exception(struct remedy *remedy, const char *marked, const struct rule *rule)
{
	const char *origin = rule->entry->origin.file;

	if (rule->list == PATH_READONLY)
		warn(remedy, "programs outside the sandbox may obey what is written there");
	else if (path_within(marked, HOME_MARK "/.ssh") || path_within(marked, HOME_MARK "/.gnupg"))
		mark_unsafe(remedy, USE_SSH_KEY, xstrdup("the sandbox could copy the private key"));
	else if (streq(origin, "builtin:tmpdir"))
		mark_unsafe(remedy, "share the file by way of the project",
		            xstrdup("it is another sandbox's"));
	else if (streq(origin, "credentials.yaml") && rule->entry->anchor == ANCHOR_HOME)
		mark_unsafe(remedy, "`credentials` in a policy lends a token without showing it",
		            xstrdup("the sandbox could copy the secret"));
	else
		warn(remedy, "the sandbox can copy what is there");
}

static void judge_write(struct remedy *remedy, const char *marked, const struct ruleset *ruleset)
{
	const char *startup = find_unsafe(startup_files, marked);
	const char *cache = find_unsafe(host_caches, marked);
	bool has_cache = policy_find_anchor(ruleset->policy, PATH_WRITE, ANCHOR_CACHE);

	if (cache)
		mark_unsafe(remedy,
		            has_cache ? "point the program at {cache} with env.set in a policy"
		                      : "add -p caches, which gives the project a cache of its own",
		            xformat("code that the sandbox puts in %s later runs outside", cache));
	else if (startup)
		mark_unsafe(remedy, "make that change yourself, outside",
		            xformat("it is %s, and obeyed outside the sandbox", startup));
}

static void judge_socket(struct remedy *remedy, const char *path, const char *marked)
{
	const char *agent = getenv("SSH_AUTH_SOCK");
	const char *service =
		agent && streq(agent, path) ? "ssh-agent" : find_unsafe(escape_sockets, marked);

	if (!service)
		warn(remedy, "the socket's server acts outside the sandbox");
	else if (streq(service, "ssh-agent") || streq(service, "gpg-agent"))
		mark_unsafe(remedy, USE_SSH_KEY,
		            xstrdup("the sandbox could use your keys for anything"));
	else
		mark_unsafe(remedy, "do that step outside",
		            xformat("it leads out of the sandbox, through %s", service));
}

static enum access access_of(const struct event *event)
{
	if (event->op == OP_UNIX)
		return ACCESS_CONNECT;
	if (event->rule == BUILTIN_DEVICE)
		return ACCESS_DEVICE;
	return event->op == OP_READ || event->op == OP_EXEC ? ACCESS_READ : ACCESS_WRITE;
}

/* Matches a path as what it is now. A name that does not exist counts as a file. */
static struct path_match match_path(const struct ruleset *ruleset, const char *path,
                                    enum access access, const struct event *event)
{
	const struct rule *rule = ruleset_rule(ruleset, event->rule);
	_cleanup_free_ char *directory = xformat("%s/", path);
	struct path_match as_directory = path_match_of(ruleset, directory, access);

	if (rule && as_directory.restriction == event->rule)
		return as_directory;
	return path_match_of(ruleset, path, access);
}

/* Adds what one path of the event lacks. Returns false if nothing could allow it. */
static bool add_path(struct remedy *remedy, const struct event *event, const char *path,
                     bool is_new, const struct ruleset *ruleset)
{
	enum access access = access_of(event);
	struct path_match match = match_path(ruleset, path, access, event);
	const struct rule *rule = ruleset_rule(ruleset, match.restriction);
	_cleanup_free_ char *pattern =
		is_new ? pattern_for_new_name(path, rule, ruleset) : pattern_from_path(path);
	_cleanup_free_ char *marked = with_home_mark(pattern, ruleset->scope);

	if (match.restriction && (!rule || rule->list == PATH_PROTECT))
		return false;
	if (rule) {
		/* A rule for directories only is more specific than the same name without a slash.
		 */
		_cleanup_free_ char *lifting = xformat(
			"%s%s", pattern, would_lift(pattern, path, rule, ruleset) ? "" : "/");

		add(remedy, "except", lifting);
		judge_exception(remedy, marked, rule);
	}
	/* Of a rename's two ends, one in a scratch directory is mostly the sandbox's own file. */
	if (match.grant || (match.scratch && event->new_path && path == event->path))
		return true;
	add(remedy,
	    access == ACCESS_CONNECT ? "socket"
	    : access == ACCESS_READ  ? "read"
	                             : "write",
	    pattern);
	if (access == ACCESS_CONNECT)
		judge_socket(remedy, path, marked);
	else if (access != ACCESS_READ)
		judge_write(remedy, marked, ruleset);
	return true;
}

static void add_paths(struct remedy *remedy, const struct event *event,
                      const struct ruleset *ruleset)
{
	const struct rule *rule = ruleset_rule(ruleset, event->rule);
	bool possible;

	if (rule ? rule->list == PATH_PROTECT
	         : event->rule != BUILTIN_UNLISTED && event->rule != BUILTIN_DEVICE)
		return;
	possible = add_path(remedy, event, event->path, event->op == OP_CREATE, ruleset);
	if (possible && event->new_path && event->new_path[0] == '/')
		possible = add_path(remedy, event, event->new_path, true, ruleset);
	if (!possible) {
		remedy_clear(remedy);
	} else if (!remedy->entries.count && !rule && access_of(event) == ACCESS_WRITE) {
		/* The file in the scratch directory is the host's after all. */
		_cleanup_free_ char *pattern = pattern_from_path(event->path);

		add(remedy, "write", pattern);
	}
}

/* A lookup names no port. These programs are known not to want 80 or 443. */
static unsigned usual_port(const char *program)
{
	static const struct {
		const char *program;
		unsigned port;
	} ports[] = {
		{.program = "ssh", .port = 22},        {.program = "psql", .port = 5432},
		{.program = "pg_dump", .port = 5432},  {.program = "mysql", .port = 3306},
		{.program = "mariadb", .port = 3306},  {.program = "redis-cli", .port = 6379},
		{.program = "mongosh", .port = 27017},
	};

	for (size_t i = 0; program && i < ELEMENTS(ports); i++)
		if (streq(program, ports[i].program))
			return ports[i].port;
	return 0;
}

static void add_destination(struct remedy *remedy, const struct event *event,
                            const struct ruleset *ruleset)
{
	_cleanup_free_ char *about_proxy = event_proxy_advice(event, ruleset->policy);
	_cleanup_free_ char *entry = NULL, *cause = NULL;
	unsigned port = event->endpoint.port ?: usual_port(event->actor.comm);
	struct destination where;

	if (about_proxy || (event->rule != BUILTIN_ADDRESS && event->rule != BUILTIN_UNLISTED))
		return;
	if (event->rule == BUILTIN_ADDRESS)
		entry = xstrdup(endpoint_format(&event->endpoint).text);
	else if (event->host && (!port || port == 80 || port == 443))
		entry = xstrdup(event->host);
	else if (event->host)
		entry = xformat("%s:%u", event->host, port);
	else if (address_is_loopback(&event->endpoint.address))
		entry = xformat("localhost:%u", port);
	else
		entry = event_destination(event);
	/* The sandbox chose the name, and must not make it a wildcard. */
	if (strpbrk(entry, "*/{") || destination_parse(entry, false, &where, &cause) < 0)
		return;
	add(remedy, "allow", entry);
	if (unsafe_destination_reason(&where))
		mark_unsafe(remedy, "do that step outside",
		            xformat("it is %s", unsafe_destination_reason(&where)));
}

static void add_limit(struct remedy *remedy, const char *limit, const struct policy *policy)
{
	const struct widening *kind = widening_find(limit);
	const char *value = kind && kind->is_setting ? policy->settings[kind->slot].text : NULL;

	if (!value || streq(value, "none"))
		return;
	add(remedy, limit, "none");
	warn(remedy, "a job that runs away is no longer stopped; a higher limit may do");
}

struct remedy remedy_for(const struct event *event, const struct ruleset *ruleset)
{
	struct remedy remedy = {};

	if (event->op == OP_LIMIT) {
		add_limit(&remedy, event->detail ?: "", ruleset->policy);
	} else if (event->rule == BUILTIN_LISTEN) {
		bool local = policy_listen(ruleset->policy) == LISTEN_NONE &&
		             (address_is_loopback(&event->endpoint.address) ||
		              address_is_unspecified(&event->endpoint.address));

		add(&remedy, "listen", local ? "loopback" : "any");
		if (!local)
			warn(&remedy, "any host that can reach this one can talk to the sandbox");
	} else if (event->path && event->path[0] == '@') {
		_cleanup_free_ char *pattern = pattern_from_path(event->path);

		add(&remedy, "socket", pattern);
		if (startswith(pattern, "@cordon"))
			remedy_clear(&remedy);
		else
			judge_socket(&remedy, event->path, pattern);
	} else if (event->path && event->op != OP_REQUEST) {
		if (event->path[0] == '/')
			add_paths(&remedy, event, ruleset);
	} else if (event->host || event->has_endpoint) {
		add_destination(&remedy, event, ruleset);
	}
	return remedy;
}

void remedy_clear(struct remedy *remedy)
{
	widening_entries_clear(&remedy->entries);
	free(remedy->warning);
	*remedy = (struct remedy){};
}

char *remedy_options(const struct remedy *remedy)
{
	return widening_entries_format(&remedy->entries);
}

/* Returns "KEY: VALUE" or "KEY: [VALUE, ...]", or NULL if the remedy has no such entry. */
static char *format_key(const struct remedy *remedy, const struct widening *kind)
{
	_cleanup_free_ char *values = NULL;

	for_each(entry, &remedy->entries) {
		_cleanup_free_ char *quoted = text_yaml_string(entry->value);

		if (entry->kind == kind)
			replace(&values,
			        xformat("%s%s%s", values ?: "", values ? ", " : "", quoted));
	}
	if (!values)
		return NULL;
	return kind->is_setting ? xformat("%s: %s", kind->key, values)
	                        : xformat("%s: [%s]", kind->key, values);
}

/* The entries of one remedy are all in one section of a policy, but for a denied socket's. */
static char *format_policy(const struct remedy *remedy)
{
	_cleanup_free_ char *text = NULL;
	const char *section = NULL;

	for (const struct widening *kind = widenings; kind->option; kind++) {
		_cleanup_free_ char *key = format_key(remedy, kind);

		if (!key)
			continue;
		if (section && streq(section, kind->section))
			replace(&text, xformat("%s, %s", text, key));
		else
			replace(&text, xformat("%s%s%s: {%s", text ?: "", text ? "}\n" : "",
			                       kind->section, key));
		section = kind->section;
	}
	return xformat("%s}", text ?: "{");
}

json_t *remedy_json(const struct remedy *remedy)
{
	_cleanup_free_ char *options = NULL, *policy = NULL;
	json_t *object, *arguments;

	if (!remedy->entries.count || remedy->unsafe)
		return NULL;
	options = remedy_options(remedy);
	policy = format_policy(remedy);
	arguments = must(json_array());
	/* pattern_from_path() has left only UTF-8 in the values. */
	for_each(entry, &remedy->entries) {
		json_array_append_new(arguments, must(json_string(entry->kind->option)));
		json_array_append_new(arguments, must(json_string(entry->value)));
	}
	object = must(json_pack("{ss so ss}", "option", options, "arguments", arguments, "policy",
	                        policy));
	json_set_bytes(object, "warning", remedy->warning);
	return object;
}

char *event_destination(const struct event *event)
{
	unsigned port = event->endpoint.port;

	if (!event->host)
		return xstrdup(endpoint_format(&event->endpoint).text);
	return port ? xformat("%s:%u", event->host, port) : xstrdup(event->host);
}

char *event_proxy_advice(const struct event *event, const struct policy *policy)
{
	_cleanup_free_ char *destination = NULL;
	char *advice;

	if ((event->rule != BUILTIN_UNLISTED && event->rule != BUILTIN_ADDRESS) ||
	    (!event->host && !event->has_endpoint))
		return NULL;
	/* Such a VPN is a proxy too. The address that it gave will soon stand for another name. */
	if (event->rule == BUILTIN_ADDRESS && event->host &&
	    address_is_ipv4(&event->endpoint.address) &&
	    address_is_synthetic(&event->endpoint.address))
		return xstrdup("if your VPN answers every name from that range, set "
		               "network.private: [198.18.0.0/15] in a policy");
	destination = event_destination(event);
	advice = caller_proxy_advice(policy, destination, event->op == OP_RESOLVE);
	/* Another name may lead to the proxy's address. */
	if (!advice && event->host && event->has_endpoint)
		advice = caller_proxy_advice(policy, endpoint_format(&event->endpoint).text, false);
	return advice;
}

static bool path_is_allowed(const struct event *event, const char *path,
                            const struct ruleset *ruleset)
{
	_cleanup_free_ char *directory = xformat("%s/", path);

	/* The event does not say whether it is a directory, so it has to be allowed as either. */
	return path[0] == '/' &&
	       path_match_allows(path_match_of(ruleset, path, access_of(event))) &&
	       path_match_allows(path_match_of(ruleset, directory, access_of(event)));
}

bool event_is_now_allowed(const struct event *event, const struct ruleset *ruleset)
{
	if (event->rule == BUILTIN_LISTEN)
		return policy_listen(ruleset->policy) == LISTEN_ANY ||
		       (policy_listen(ruleset->policy) == LISTEN_LOOPBACK &&
		        address_is_loopback(&event->endpoint.address));
	if (event->rule < RULE_FIRST && event->rule != BUILTIN_UNLISTED &&
	    event->rule != BUILTIN_DEVICE && event->rule != BUILTIN_ADDRESS)
		return false;
	if (event->path && event->path[0] == '@')
		return decide_socket(ruleset, event->path).allowed;
	if (event->path && event->op != OP_REQUEST)
		return path_is_allowed(event, event->path, ruleset) &&
		       (!event->new_path || path_is_allowed(event, event->new_path, ruleset));
	if (event->host && event->rule != BUILTIN_ADDRESS)
		return decide_host(ruleset, event->host, event->endpoint.port).allowed;
	return event->has_endpoint && decide_address(ruleset, &event->endpoint).allowed;
}
