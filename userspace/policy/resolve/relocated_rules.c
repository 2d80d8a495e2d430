// SPDX-License-Identifier: GPL-2.0-only
/*
 * Applies the rules that start with ~ to the paths in scope->relocations.
 *
 * Restrictions always follow. An exception follows so that it lifts what followed with it, but
 * never a rule that would hold there without the variable. Of the grants, only those for an
 * agent's state follow.
 */

#include "policy/resolve/relocated_rules.h"
#include "base/file.h"
#include "policy/match/automaton.h"
#include "policy/resolve/pattern.h"
#include <sys/param.h>

/* Returns the length of the text before a pattern's first wildcard or backslash. */
static size_t plain_length(const char *pattern)
{
	return strcspn(pattern, "*?\\");
}

/*
 * A quick test that rules most pairs of patterns out. `other` is plain text for `length` bytes. If
 * the two differ before either's plain text ends, neither matches a path at or beneath the other.
 */
static bool starts_alike(const char *pattern, const char *other, size_t length)
{
	return strncmp(pattern, other, MIN(plain_length(pattern), length)) == 0;
}

/* Whether pattern_expand() may take names or slashes out of an entry. */
static bool needs_normalizing(const char *text)
{
	return strstr(text, "//") || strstr(text, "/./") || strstr(text, "/..") ||
	       endswith(text, "/.");
}

static bool covers_path(const struct entry *entry, const struct scope *scope, const char *path)
{
	_cleanup_free_ char *pattern = pattern_expand(entry->text, scope);
	_cleanup_free_ char *escaped = pattern_escape(path), *directory = xformat("%s/", escaped);

	return pattern && pattern_covers(pattern, directory);
}

static size_t depth_of(const char *pattern)
{
	size_t depth = 0;

	for (; *pattern; pattern++)
		depth += pattern[0] == '/' && pattern[1];
	return depth;
}

/* Whether an exception lifts a restriction. It mirrors cursor_apply_nodes() and
 * compare_precedence(). */
static bool lifts(const struct entry *exception, const struct entry *restriction,
                  const struct scope *scope)
{
	_cleanup_free_ char *lifting = pattern_expand(exception->text, scope);
	_cleanup_free_ char *lifted = pattern_expand(restriction->text, scope);

	if (depth_of(lifting) != depth_of(lifted))
		return depth_of(lifting) > depth_of(lifted);
	if (pattern_specificity(lifting) != pattern_specificity(lifted))
		return pattern_specificity(lifting) > pattern_specificity(lifted);
	return entry_rank(exception) > entry_rank(restriction);
}

/* Whether the entry applies to the usual path as a whole, and so to the relocated one. */
static bool applies_to_whole(const struct ruleset *ruleset, const struct relocation *relocation,
                             const struct entry *entry, enum path_kind kind)
{
	const struct scope *scope = ruleset->scope;
	_cleanup_free_ char *usual = NULL;

	if (kind == PATH_WRITE)
		return streq(entry->text, relocation->usual);
	if (kind == PATH_EXCEPT || kind == PATH_UNHIDE)
		return false;
	usual = xformat("%s%s", scope->home, relocation->usual + 1);
	if (!covers_path(entry, scope, usual) || covers_path(entry, scope, relocation->path))
		return false;
	for_each(exception, &ruleset->policy->lists[PATH_EXCEPT])
		if (kind != PATH_PROTECT && exception->text[0] == '~' &&
		    covers_path(exception, scope, usual) && lifts(exception, entry, scope))
			return false;
	return true;
}

static bool applies_after_relocation(const struct ruleset *ruleset,
                                     const struct relocation *relocation, const struct entry *entry,
                                     enum path_kind kind)
{
	if (entry->text[0] != '~')
		return false;
	if (!starts_alike(entry->text, relocation->usual, strlen(relocation->usual)) &&
	    !needs_normalizing(entry->text))
		return false;
	/* An ephemeral run has overlays only for the paths that its entries spell out. */
	if (kind == PATH_WRITE)
		return relocation->may_hold_state && entry_is_agent_state(entry->text) &&
		       !ruleset->policy->ephemeral;
	return kind >= PATH_EXCEPT;
}

void relocated_rules_add(resolved_patterns *list, const struct ruleset *ruleset,
                         const struct entry *entry, enum path_kind kind, link_filter *follow)
{
	for_each(relocation, &ruleset->scope->relocations) {
		_cleanup_free_ char *pattern = NULL;
		strings found = {};
		bool whole;
		int r;

		if (!applies_after_relocation(ruleset, relocation, entry, kind))
			continue;
		pattern = relocation_move(relocation, entry->text);
		whole = !pattern && !relocation->too_wide &&
		        applies_to_whole(ruleset, relocation, entry, kind);
		if (whole)
			pattern = pattern_escape(relocation->path);
		if (!pattern)
			continue;
		r = pattern_resolve(pattern, follow, (void *)ruleset, &found);
		/* The policy did not name a whole path, so any exception that does outranks it. */
		for_each(each, &found)
			vec_push(list, {.pattern = *each,
			                .specificity = whole ? 0 : pattern_specificity(*each),
			                .entry = entry,
			                .kind = kind,
			                .error = r,
			                .relocated = true});
		free(found.items);
	}
}

static bool is_relocated_exception(const struct resolved_pattern *resolved)
{
	return resolved->relocated && resolved->kind == PATH_EXCEPT;
}

/* Whether a restriction matches the pattern, whose wildcards are taken as plain characters. */
static bool is_restricted(const struct tables *tables, const char *pattern)
{
	_cleanup_free_ char *path = pattern_unescape(pattern, strlen(pattern));
	struct cursor cursor;

	if (!tables->rows || !tables_walk(tables, path, true, &cursor))
		return true;
	return cursor.rule[PATH_DENY] || cursor.rule[PATH_READONLY];
}

/* Returns the plain text that all relocated exceptions start with, or NULL if there are none. */
static char *common_start_of_exceptions(const resolved_patterns *list)
{
	char *common = NULL;

	for_each(resolved, list) {
		size_t length = 0;

		if (!is_relocated_exception(resolved))
			continue;
		if (!common)
			common = xstrndup(resolved->pattern, plain_length(resolved->pattern));
		while (common[length] && common[length] == resolved->pattern[length])
			length++;
		common[length] = 0;
	}
	return common;
}

void relocated_rules_drop_widening_exceptions(resolved_patterns *list)
{
	_cleanup_free_ char *common = common_start_of_exceptions(list);
	_cleanup_(trie_clear) struct trie trie = {};
	struct tables restrictions = {};
	size_t kept = 0;

	if (!common)
		return;
	trie_init(&trie);
	for_each(resolved, list)
		if (!resolved->relocated &&
		    (resolved->kind == PATH_DENY || resolved->kind == PATH_READONLY) &&
		    starts_alike(resolved->pattern, common, strlen(common)))
			trie_add(&trie, resolved->pattern, resolved->kind, RULE_FIRST);
	/* If this fails, there are no rows and every such exception is dropped. */
	(void)automaton_build(&trie, &restrictions);
	for_each(resolved, list) {
		if (is_relocated_exception(resolved) &&
		    is_restricted(&restrictions, resolved->pattern))
			free(resolved->pattern);
		else
			list->items[kept++] = *resolved;
	}
	list->count = kept;
	free(restrictions.rows);
}

bool ruleset_misses_relocation(const struct ruleset *ruleset, const struct relocation *relocation)
{
	if (!relocation->too_wide)
		return false;
	for_each(entry, &ruleset->policy->lists[PATH_DENY])
		if (entry->text[0] == '~' &&
		    applies_to_whole(ruleset, relocation, entry, PATH_DENY))
			return true;
	return false;
}
