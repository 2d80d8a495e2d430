// SPDX-License-Identifier: GPL-2.0-only

#include "host/trusted_path.h"

#include "base/file.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/pattern.h"
#include <sys/stat.h>

struct link_search {
	const struct ruleset *rules;
	bool untrusted_link;
};

/* Harmless devices such as /dev/null are writable too, but by no rule of the policy's. */
static bool is_writable(const struct ruleset *rules, const char *path)
{
	struct decision decision = decide_file(rules, path, true);

	return decision.allowed && decision.rule >= RULE_FIRST;
}

static bool check_link(const char *link, void *context)
{
	struct link_search *search = context;

	/* /dev/stderr and its kin lead to whatever this process has open. */
	if (path_within(link, "/proc"))
		return false;
	search->untrusted_link |= !ruleset_trusts_link(link, (void *)search->rules);
	return true;
}

bool sandbox_can_change(const struct ruleset *rules, const char *path)
{
	struct link_search search = {.rules = rules};
	_cleanup_free_ char *real = path_resolve(path, check_link, &search);
	_cleanup_free_ char *child = xformat("%s/any", real);
	struct stat status;

	if (search.untrusted_link || path_within(real, "/proc"))
		return search.untrusted_link;
	if (is_writable(rules, real))
		return true;
	return stat(real, &status) == 0 && S_ISDIR(status.st_mode) && is_writable(rules, child);
}

bool any_sandbox_can_change(const struct ruleset *rules, const char *path)
{
	const struct scope *scope = rules->scope;
	_cleanup_free_ char *pattern = pattern_escape(path);
	_cleanup_free_ char *caches = path_absolute(scope->home, CACHE_DIRECTORY);
	_cleanup_(strings_clear) strings aliases = {};

	/* `run` refuses a project that holds the home, so no sandbox has written such a one. */
	bool has_project = scope->root && !path_within(scope->home, scope->root);

	pattern_resolve(pattern, NULL, NULL, &aliases);
	for_each(alias, &aliases) {
		_cleanup_free_ char *stem = pattern_stem(*alias);

		if ((has_project && path_within(stem, scope->root)) || path_within(stem, caches))
			return true;
	}
	return sandbox_can_change(rules, path);
}

bool any_sandbox_can_change_tree(const struct ruleset *rules, const char *path)
{
	_cleanup_free_ char *real = path_resolve(path, NULL, NULL);
	_cleanup_free_ char *pattern = pattern_escape(real);

	for_each(entry, &rules->policy->lists[PATH_WRITE]) {
		_cleanup_(strings_clear) strings aliases = {};

		pattern_list_aliases(entry->text, rules->scope, &aliases);
		for_each(alias, &aliases)
			if (pattern_overlaps(*alias, pattern))
				return true;
	}
	return any_sandbox_can_change(rules, path);
}

bool only_root_can_change(const char *path)
{
	_cleanup_free_ char *part = xstrdup(path);

	for (;; replace(&part, path_parent(part))) {
		struct stat status;

		if (stat(part, &status) < 0 || status.st_uid != 0 ||
		    faccessat(AT_FDCWD, part, W_OK, AT_EACCESS) == 0)
			return false;
		if (streq(part, "/"))
			return true;
	}
}
