// SPDX-License-Identifier: GPL-2.0-only

#include "tools/lint/warnings.h"

#include "base/file.h"
#include "policy/parse/attach_lint.h"
#include "policy/resolve/exposure.h"
#include "policy/resolve/pattern.h"
#include "tools/lint/unreachable_rules.h"
#include "tools/lint/unsafe_grants.h"

static void check_sockets(const struct ruleset *ruleset, strings *out)
{
	_cleanup_(lines_clear) lines unsafe_sockets = {};

	unsafe_sockets_list(ruleset->scope, &unsafe_sockets);
	for_each(entry, &ruleset->policy->lists[PATH_SOCKET]) {
		_cleanup_(strings_clear) strings aliases = {};
		const char *what = NULL;

		if (entry->text[0] == '@')
			what = unsafe_socket_service(&unsafe_sockets, entry->text);
		else
			pattern_list_aliases(entry->text, ruleset->scope, &aliases);
		for_each(alias, &aliases) {
			_cleanup_free_ char *stem = pattern_stem(*alias);

			if (!what && !path_match_of(ruleset, stem, ACCESS_CONNECT).restriction)
				what = unsafe_socket_service(&unsafe_sockets, *alias);
		}
		if (what)
			warn_at(out, &entry->origin,
			        "%s reaches %s, which will act outside the sandbox for whoever "
			        "asks",
			        entry->text, what);
	}
}

static void check_destinations(const struct policy *policy, strings *out)
{
	for_each(entry, &policy->lists[LIST_ALLOW]) {
		_cleanup_free_ char *cause = NULL;
		struct destination where;
		const char *what = destination_parse(entry->text, false, &where, &cause) < 0
		                           ? NULL
		                           : unsafe_destination_reason(&where);

		if (what)
			warn_at(out, &entry->origin, "%s is %s", entry->text, what);
	}
}

static void check_startup_files(const struct ruleset *ruleset, strings *out)
{
	VEC(const struct entry *) blamed = {};

	for (const struct unsafe_path *unsafe = startup_files; unsafe->entry; unsafe++) {
		_cleanup_(strings_clear) strings aliases = {};
		const struct entry *culprit = NULL;

		pattern_list_aliases(unsafe->entry, ruleset->scope, &aliases);
		for_each(alias, &aliases) {
			_cleanup_free_ char *path = pattern_stem(*alias);
			struct path_match match = path_match_of(ruleset, path, ACCESS_WRITE);
			const struct rule *rule = ruleset_rule(ruleset, match.grant);

			if (rule && rule->list == PATH_WRITE && !match.restriction)
				culprit = rule->entry;
		}
		for_each(entry, &blamed)
			if (*entry == culprit)
				culprit = NULL;
		/* `run` refuses to make the home writable that way. */
		if (!culprit || (culprit->anchor == ANCHOR_ROOT &&
		                 path_within(ruleset->scope->home, ruleset->scope->root)))
			continue;
		vec_push(&blamed, culprit);
		warn_at(out, &culprit->origin,
		        "%s lets the sandbox write %s (%s), and so run code outside; narrow it, or "
		        "add "
		        "files.readonly",
		        culprit->text, unsafe->entry, unsafe->what);
	}
	free(blamed.items);
}

void warnings_find(const struct ruleset *ruleset, const char *label, strings *out)
{
	for_each(warning, &ruleset->policy->warnings)
		vec_push(out, xstrdup(*warning));
	attach_lint(ruleset->policy, out);
	check_sockets(ruleset, out);
	check_destinations(ruleset->policy, out);
	if (!ruleset->policy->guard) {
		check_startup_files(ruleset, out);
		if (!ruleset_hides_a_credential(ruleset))
			warn_at(out, &((struct origin){.file = label, .line = 1, .column = 1}),
			        "reading is open and no credential is denied, not even ~/.ssh; %s",
			        ruleset->policy->lists[LIST_ATTACH].count
			                ? "deny them, as the example agents.yaml does"
			                : "include default or credentials");
	}
	unreachable_rules_find(ruleset, out);
}
