// SPDX-License-Identifier: GPL-2.0-only

#include "run/environment.h"

#include "base/file.h"
#include "base/text.h"
#include "policy/parse/load.h"
#include "policy/resolve/caller_proxy.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/exposure.h"
#include "run/project_cache.h"

#define MAX_GIT_SETTINGS 1000

static const char *get(const strings *environment, const char *name)
{
	_cleanup_free_ char *prefix = xformat("%s=", name);

	for_each(variable, environment)
		if (startswith(*variable, prefix))
			return *variable + strlen(prefix);
	return NULL;
}

static bool locks_git_config(const struct policy *policy)
{
	for_each(entry, &policy->lists[PATH_READONLY])
		if (entry_is_git_config(entry))
			return true;
	return false;
}

/*
 * Maven has no variable for its cache, only an option among others. Its script splits those at
 * white space and expands wildcards, so an odd path is reached by way of a link.
 */
static void move_maven_cache(const char *cache, const char *tmpdir, strings *environment)
{
	_cleanup_free_ char *link = xformat("%s/.cordon-cache", tmpdir), *options = NULL;
	const char *given = get(environment, "MAVEN_OPTS");

	if (strpbrk(cache, " \t\n*?[\\\"'$`") && symlink(cache, link) == 0)
		cache = link;
	options = xformat("%s%s-Dmaven.repo.local=%s/maven/repository", given ?: "",
	                  given ? " " : "", cache);
	variable_set(environment, "MAVEN_OPTS", options);
}

/* In env.set, a value may start with {cache} or {tmpdir}. */
static void expand_directories(const struct plan *plan, const char *tmpdir, strings *environment)
{
	/* With nowhere to keep them, caches last for one run. */
	const char *cache = project_cache_prepare(plan) ?: tmpdir;

	if (streq(get(environment, "MAVEN_USER_HOME") ?: "", "{cache}/maven"))
		move_maven_cache(cache, tmpdir, environment);
	for_each(entry, &plan->policy->lists[LIST_SET]) {
		const char *value = strchr(entry->text, '=') + 1;
		const char *in_cache = path_within(value, "{cache}"),
			   *in_tmpdir = path_within(value, "{tmpdir}");

		for_each(variable, environment)
			if ((in_cache || in_tmpdir) && streq(*variable, entry->text))
				replace(variable,
				        xformat("%.*s%s%s", (int)(value - entry->text), entry->text,
				                in_cache ? cache : tmpdir, in_cache ?: in_tmpdir));
	}
}

static void add_git_setting(strings *environment, const char *key, const char *value)
{
	_cleanup_free_ char *key_name = NULL, *value_name = NULL, *total = NULL;
	unsigned long count = 0;

	if (!text_to_number(get(environment, "GIT_CONFIG_COUNT") ?: "0", MAX_GIT_SETTINGS, &count))
		return;
	key_name = xformat("GIT_CONFIG_KEY_%lu", count);
	value_name = xformat("GIT_CONFIG_VALUE_%lu", count);
	total = xformat("%lu", count + 1);
	variable_set(environment, key_name, key);
	variable_set(environment, value_name, value);
	variable_set(environment, "GIT_CONFIG_COUNT", total);
}

/* git does not start if one of its numbered settings is missing, so close the gaps. */
static void renumber_git_settings(strings *environment)
{
	const char *given = get(environment, "GIT_CONFIG_COUNT");
	_cleanup_free_ char *total = NULL;
	unsigned long count, kept = 0;

	if (!given || !text_to_number(given, MAX_GIT_SETTINGS, &count))
		return;
	for (unsigned long i = 0; i < count; i++) {
		_cleanup_free_ char *key_name = xformat("GIT_CONFIG_KEY_%lu", i);
		_cleanup_free_ char *value_name = xformat("GIT_CONFIG_VALUE_%lu", i);
		_cleanup_free_ char *key = NULL, *value = NULL;

		if (get(environment, key_name) && get(environment, value_name)) {
			key = xstrdup(get(environment, key_name));
			value = xstrdup(get(environment, value_name));
		}
		variable_set(environment, key_name, NULL);
		variable_set(environment, value_name, NULL);
		if (!key)
			continue;
		replace(&key_name, xformat("GIT_CONFIG_KEY_%lu", kept));
		replace(&value_name, xformat("GIT_CONFIG_VALUE_%lu", kept++));
		variable_set(environment, key_name, key);
		variable_set(environment, value_name, value);
	}
	total = xformat("%lu", kept);
	variable_set(environment, "GIT_CONFIG_COUNT", total);
}

/* The entries are NAME or NAME=VALUE. */
static bool names_variable(const entries *list, const char *name)
{
	for_each(entry, list) {
		const char *rest = startswith(entry->text, name);

		if (rest && (!*rest || *rest == '='))
			return true;
	}
	return false;
}

/* Whether env.set or a credential says what becomes of the variable. */
static bool is_replaced(const struct policy *policy, const char *name)
{
	if (names_variable(&policy->lists[LIST_SET], name))
		return true;
	for_each(credential, &policy->credentials)
		if (names_variable(&credential->fields[FIELD_FROM_ENV], name) ||
		    names_variable(&credential->fields[FIELD_ENV], name))
			return true;
	return false;
}

/*
 * Clients need no proxy variable, and one that names a proxy they cannot reach makes them fail.
 * A policy that allows the proxy gets the variable, even with a password in it.
 */
static void filter_proxy_variable(const struct plan *plan, const char *name, const char *value,
                                  const struct caller_proxy *proxy, struct summary *summary,
                                  strings *out)
{
	if (caller_proxy_is_allowed(proxy, &plan->ruleset)) {
		variable_set(out, name, value);
		return;
	}
	variable_set(out, name, NULL);
	if (!plan->policy->upstream.port && !plan->policy->upstream_is_callers &&
	    (!summary->proxy_remedy || proxy->speaks_http))
		replace(&summary->proxy_remedy, caller_proxy_remedy(proxy));
}

/* `default` and `caches` drop what names the host's sockets and caches, which no command misses. */
static bool is_routine_drop(const struct policy *policy, const struct entry *drop)
{
	return drop && policy_is_shipped(policy, drop->origin.file) &&
	       !streq(drop->origin.file, "credentials.yaml");
}

static bool is_socket_variable(const char *name)
{
	static const char *const names[] = {"SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS",
	                                    "DOCKER_HOST", "TMUX", NULL};

	return text_index(name, names) >= 0;
}

/* Whether a value is the address of a unix socket that the policy allows, in any usual spelling. */
static bool names_allowed_socket(const struct ruleset *ruleset, const char *value)
{
	const char *start = startswith(value, "unix://") ?: startswith(value, "unix:path=") ?: value;
	_cleanup_free_ char *path = xstrndup(start, strcspn(start, ",;"));

	return path[0] == '/' && decide_socket(ruleset, path).allowed;
}

/* `out` is `inherited` after the policy's env rules. */
static void review_variables(const struct plan *plan, const strings *inherited,
                             struct summary *summary, strings *out)
{
	const struct policy *policy = plan->policy;

	for (char **variable = inherited->items; *variable; variable++) {
		_cleanup_free_ char *name = xstrndup(*variable, strcspn(*variable, "="));
		const char *value = startswith(*variable + strlen(name), "=");
		const struct entry *drop = policy_match_variable(policy, LIST_DROP, name);
		struct caller_proxy proxy;

		if (!value || !*value || is_replaced(policy, name) ||
		    policy_match_variable(policy, LIST_KEEP, name))
			continue;
		if (is_routine_drop(policy, drop) && is_socket_variable(name) &&
		    names_allowed_socket(&plan->ruleset, value))
			variable_set(out, name, value);
		else if (!drop && caller_proxy_parse(*variable, &proxy))
			filter_proxy_variable(plan, name, value, &proxy, summary, out);
		else if ((drop || text_has_url_password(value)) && !is_routine_drop(policy, drop))
			vec_push(&summary->dropped, TAKE_PTR(name));
	}
}

void environment_build(const struct plan *plan, const char *id, const char *tmpdir,
                       struct summary *summary, strings *out)
{
	_cleanup_(strings_clear) strings inherited = {};

	for (char **variable = environ; *variable; variable++)
		vec_push(&inherited, xstrdup(*variable));
	if (plan->user.uid != getuid()) {
		strings_drop(&inherited, "SUDO_");
		variable_set(&inherited, "MAIL", NULL);
		variable_set(&inherited, "HOME", plan->user.home);
		variable_set(&inherited, "USER", plan->user.name);
		variable_set(&inherited, "LOGNAME", plan->user.name);
	}
	variable_set(&inherited, "TMPDIR", tmpdir);
	/* Its usual directory in /tmp is the host's tmux's. */
	variable_set(&inherited, "TMUX_TMPDIR", tmpdir);
	vec_push(&inherited, NULL);

	policy_filter_environment(plan->policy, inherited.items, out);
	review_variables(plan, &inherited, summary, out);
	caller_proxy_drop_exceptions(plan->policy, out);
	renumber_git_settings(out);
	expand_directories(plan, tmpdir, out);
	/* `git push -u` may be unable to note an upstream, so a plain push must need none. */
	if (plan->scope.git && locks_git_config(plan->policy))
		add_git_setting(out, "push.default", "current");
	/*
	 * Under gVisor a locked file gets another inode number just after git has checked it out,
	 * so the next step of a rebase would take it for a change of the user's.
	 */
	if (plan->policy->isolation == ISOLATION_GVISOR)
		add_git_setting(out, "core.checkStat", "minimal");
	variable_set(out, "CORDON_SANDBOX", id);
	vec_push(out, NULL);
}
