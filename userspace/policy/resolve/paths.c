// SPDX-License-Identifier: GPL-2.0-only
/*
 * Compiles the path rules.
 *
 * Each entry is expanded into an absolute pattern, and then into one more alias for each symbolic
 * link on it. A restriction follows every link, so that its target is covered too. A grant follows
 * only links that neither a sandbox nor another user could have made. The patterns are then sorted
 * by precedence and numbered in that order, so that the matcher just takes the highest number.
 */

#include "policy/resolve/paths.h"
#include "base/file.h"
#include "policy/match/automaton.h"
#include "policy/resolve/pattern.h"
#include "policy/resolve/relocated_rules.h"
#include <sys/stat.h>

static void add_in_scope(resolved_patterns *list, const struct ruleset *ruleset,
                         const struct scope *scope, const struct entry *entry, enum path_kind kind,
                         link_filter *follow)
{
	_cleanup_free_ char *pattern = pattern_expand(entry->text, scope);
	strings found = {};
	int r = pattern ? pattern_resolve(pattern, follow, (void *)ruleset, &found) : 0;

	for_each(each, &found)
		vec_push(list, {.pattern = *each,
		                .specificity = pattern_specificity(*each),
		                .entry = entry,
		                .kind = kind,
		                .error = r});
	free(found.items);
}

static bool has_wildcard_for(const strings *homes, const char *home)
{
	_cleanup_free_ char *pattern = path_absolute(home, "../*");

	return strings_have(homes, pattern);
}

static bool is_owned_by_root(const char *link, void *context)
{
	struct stat status;

	return lstat(link, &status) == 0 && !status.st_uid;
}

/* Follows a user's links only within that user's home, or one could hide any file from everyone. */
static void add_within_home(resolved_patterns *list, const struct ruleset *ruleset,
                            const struct scope *scope, const struct entry *entry,
                            enum path_kind kind)
{
	_cleanup_free_ char *home = path_resolve(scope->home, is_owned_by_root, NULL),
			    *top = pattern_escape(home);
	size_t first = list->count, kept = first;

	add_in_scope(list, ruleset, scope, entry, kind, NULL);
	for (size_t i = first; i < list->count; i++)
		if (i > first && path_within(list->items[i].pattern, top))
			list->items[kept++] = list->items[i];
		else
			free(list->items[i].pattern);
	list->count = kept;
}

/* Resolves a ~ entry for every home. One that a wildcard covers is added only if it has links. */
static void add_for_homes(resolved_patterns *list, const struct ruleset *ruleset,
                          const struct entry *entry, enum path_kind kind, link_filter *follow)
{
	const strings *homes = ruleset->scope->homes;

	for_each(home, homes) {
		_cleanup_free_ char *text = xformat("%s%s", *home, entry->text + 1);
		struct scope scope = {.directory = "/", .home = *home};
		size_t first = list->count;
		bool wild = endswith(*home, "/*");

		add_in_scope(list, ruleset, &scope, wild ? &(struct entry){.text = text} : entry,
		             kind, follow);
		for (size_t i = first; i < list->count; i++)
			list->items[i].entry = entry;
		if (!wild && list->count == first + 1 && has_wildcard_for(homes, *home))
			free(list->items[--list->count].pattern);
		if (!wild && kind_restricts(kind))
			add_within_home(list, ruleset, &scope, entry, kind);
	}
}

static void resolve_entry(resolved_patterns *list, const struct ruleset *ruleset,
                          const struct entry *entry, enum path_kind kind, link_filter *follow)
{
	if (kind == PATH_SOCKET && entry->text[0] == '@')
		vec_push(list, {.pattern = xstrdup(entry->text),
		                .specificity = 0,
		                .entry = entry,
		                .kind = kind});
	else if (entry->anchor == ANCHOR_HOME && ruleset->scope->homes)
		add_for_homes(list, ruleset, entry, kind, follow);
	else
		add_in_scope(list, ruleset, ruleset->scope, entry, kind, follow);
	relocated_rules_add(list, ruleset, entry, kind, follow);
}

static bool is_option(const struct entry *entry)
{
	return startswith(entry->origin.file, "--");
}

/*
 * Sorts by specificity. In a tie, an option outranks a file, a file outranks what it includes, and
 * then a restriction wins.
 */
static int compare_precedence(const void *first, const void *second)
{
	const struct resolved_pattern *a = first, *b = second;

	return COMPARE(a->specificity, b->specificity)
		       ?: COMPARE(entry_rank(a->entry), entry_rank(b->entry))
				  ?: COMPARE(a->kind, b->kind) ?: COMPARE(a->entry, b->entry);
}

bool ruleset_trusts_link(const char *link, void *context)
{
	struct ruleset *ruleset = context;
	struct cursor cursor;
	struct stat status;

	if (lstat(link, &status) < 0 || (status.st_uid && status.st_uid != ruleset->scope->owner))
		return false;
	/* These tables follow every link and deny nothing, so they overstate what is writable. */
	if (!ruleset->writable.rows) {
		_cleanup_(resolved_patterns_clear) resolved_patterns list = {};
		_cleanup_(trie_clear) struct trie trie;

		trie_init(&trie);
		for (int kind = PATH_WRITE; kind <= PATH_SCRATCH; kind++)
			for_each(entry, &ruleset->policy->lists[kind])
				resolve_entry(&list, ruleset, entry, PATH_WRITE, NULL);
		for_each(resolved, &list)
			trie_add(&trie, resolved->pattern, PATH_WRITE, RULE_FIRST);
		/* An earlier compilation's links may lead elsewhere by now. */
		for_each(resolved, &ruleset->resolved)
			if (resolved->kind == PATH_WRITE || resolved->kind == PATH_SCRATCH)
				trie_add(&trie, resolved->pattern, PATH_WRITE, RULE_FIRST);
		if (automaton_build(&trie, &ruleset->writable) < 0)
			ruleset->writable.rows = xcalloc(1, sizeof(union row));
	}
	return tables_walk(&ruleset->writable, link, false, &cursor) &&
	       (cursor_restriction(&cursor, ACCESS_SYMLINK) ||
	        !cursor_grant(&cursor, ACCESS_SYMLINK));
}

/* Blames the rule with the most wildcards, or else the longest, but never a built-in one. */
static int report_size_limit(const resolved_patterns *list, char **error)
{
	const struct origin *origin = &list->items[0].entry->origin;
	size_t most = 0, longest = 0;

	for_each(resolved, list) {
		size_t wildcards = 0, length = 0;

		for (const char *byte = resolved->pattern; *byte; byte++, length++)
			wildcards += *byte == '*' || *byte == '?';
		if ((resolved->entry->origin.line || is_option(resolved->entry)) &&
		    (COMPARE(wildcards, most) ?: COMPARE(length, longest)) > 0) {
			most = wildcards;
			longest = length;
			origin = &resolved->entry->origin;
		}
	}
	return fail_at(error, origin,
	               "the path rules pass the matcher's size limit; %s, starting here",
	               most ? "use fewer wildcards" : "name folders in place of their files");
}

/*
 * Fails if a restriction's links could not be read, as their targets would stay open. The daemon is
 * exempt: a home's owner can make any lookup fail, and must not block everyone's policies.
 */
static int check_restrictions(const resolved_patterns *list, const struct scope *scope,
                              char **error)
{
	for_each(resolved, list)
		if (resolved->error && !scope->homes && kind_restricts(resolved->kind))
			return fail_at(error, &resolved->entry->origin,
			               "cannot look for links in %s: %s", resolved->pattern,
			               strerror(-resolved->error));
	return 0;
}

int ruleset_compile_paths(struct ruleset *ruleset, char **error)
{
	static const struct entry everything = {.text = "/",
	                                        .origin = {.file = "builtin:readable"}};
	link_filter *for_restrictions = ruleset->scope->homes ? is_owned_by_root : NULL;
	const entries *lists = ruleset->policy->lists;
	resolved_patterns *list = &ruleset->resolved;
	_cleanup_(trie_clear) struct trie trie;

	trie_init(&trie);
	if (!list->count && !ruleset->policy->limits_reading)
		resolve_entry(list, ruleset, &everything, PATH_READ, NULL);
	for (int kind = 0; kind < PATH_KINDS; kind++)
		while (ruleset->resolved_entries[kind] < lists[kind].count)
			resolve_entry(list, ruleset,
			              &lists[kind].items[ruleset->resolved_entries[kind]++], kind,
			              kind_restricts(kind) ? for_restrictions
			                                   : ruleset_trusts_link);
	if (check_restrictions(list, ruleset->scope, error) < 0)
		return -EINVAL;

	relocated_rules_drop_widening_exceptions(list);
	vec_sort(list, compare_precedence);
	for_each(resolved, list)
		trie_add(&trie, resolved->pattern, resolved->kind,
		         ruleset_add_rule(ruleset, resolved->entry, resolved->kind));
	return automaton_build(&trie, &ruleset->tables) < 0 ? report_size_limit(list, error) : 0;
}
