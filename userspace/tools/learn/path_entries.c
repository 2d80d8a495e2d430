// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reduces thousands of paths to the few entries that a person would write.
 *
 * Each path becomes a candidate: the directory of the program that it belongs to, a pattern if its
 * name will change, or else the path itself. Then, until nothing changes, candidates that others
 * cover are dropped, and siblings are merged into their directory. No step may yield a directory
 * that is too wide or that holds a sensitive file; host_layout.h decides that.
 */

#include "tools/learn/path_entries.h"

#include "audit/patterns.h"
#include "base/file.h"
#include "policy/resolve/pattern.h"
#include "tools/learn/host_layout.h"
#include <sys/stat.h>

#define SIBLINGS_FOR_DIRECTORY 3
#define SIBLINGS_FOR_PATTERN 5
#define DIGITS_THAT_VARY 4

struct candidate {
	char *pattern;
	strings users;
};

struct entry_builder {
	struct learn_state *state;
	struct draft *draft;
	struct host_layout layout;
	VEC(struct candidate) list;
	char *parent; /* the directory of the last path, as a cache */
	size_t top;   /* the length of its part that is too wide */
};

static void candidate_clear(struct candidate *candidate)
{
	free(candidate->pattern);
	strings_clear(&candidate->users);
}

static void builder_clear(struct entry_builder *builder)
{
	host_layout_clear(&builder->layout);
	for_each(candidate, &builder->list)
		candidate_clear(candidate);
	free(builder->list.items);
	free(builder->parent);
}

static void add_users(struct candidate *candidate, const strings *users)
{
	for_each(user, users)
		users_add(&candidate->users, *user);
}

/* Compares paths so that what lies beneath a directory sorts directly after it. */
static int compare_paths(const char *a, const char *b)
{
	for (; *a && *a == *b; a++)
		b++;
	return COMPARE(*a == '/' ? 1
	               : *a      ? (unsigned char)*a + 1
	                         : 0,
	               *b == '/' ? 1
	               : *b      ? (unsigned char)*b + 1
	                         : 0);
}

static int compare_needs(const void *a, const void *b)
{
	return compare_paths((*(struct need *const *)a)->what, (*(struct need *const *)b)->what);
}

static int compare_candidates(const void *a, const void *b)
{
	return compare_paths(((const struct candidate *)a)->pattern,
	                     ((const struct candidate *)b)->pattern);
}

static size_t parent_length(const char *pattern)
{
	return strrchr(pattern, '/') - pattern;
}

static int compare_parents(const void *first, const void *second)
{
	const char *a = ((const struct candidate *)first)->pattern,
		   *b = ((const struct candidate *)second)->pattern;

	return COMPARE(parent_length(b), parent_length(a)) ?: strncmp(a, b, parent_length(a));
}

static void leave_out(struct entry_builder *builder, const struct need *need, const char *why)
{
	_cleanup_free_ char *action =
		xformat("%s %s", need->type == NEED_READ ? "read" : "write", need->what);

	learn_leave_out(builder->state, action, why);
}

/* Returns the pattern's length up to the end of its first name that is not too wide. */
static size_t narrow_top(struct entry_builder *builder, const char *pattern)
{
	_cleanup_free_ char *parent = xstrndup(pattern, parent_length(pattern));

	if (!builder->parent || !streq(parent, builder->parent)) {
		builder->top = 0;
		for (size_t end = 1; *parent && end <= strlen(parent); end++) {
			_cleanup_free_ char *directory =
				strchr("/", parent[end]) ? xstrndup(parent, end) : NULL;

			if (directory && host_layout_is_too_wide(&builder->layout, directory))
				builder->top = end;
		}
		replace(&builder->parent, TAKE_PTR(parent));
	}
	return builder->top + 1 + strcspn(pattern + builder->top + 1, "/");
}

static bool is_grantable(const struct entry_builder *builder, const char *pattern)
{
	return (!host_layout_is_too_wide(&builder->layout, pattern) ||
	        host_layout_is_project(&builder->layout, pattern)) &&
	       !host_layout_has_sensitive(&builder->layout, pattern);
}

/*
 * Proposes `scratch` for a file created directly in /tmp or the like. Returns whether that is
 * enough.
 */
static bool use_scratch(struct entry_builder *builder, const struct need *need, bool exists)
{
	_cleanup_free_ char *parent = path_parent(need->what), *users = NULL;

	if (!need->created ||
	    (!streq(parent, "/tmp") && !streq(parent, "/var/tmp") && !streq(parent, "/dev/shm")))
		return false;
	users = users_format(&need->users);
	if (!path_match_of(builder->state->ruleset, need->what, ACCESS_WRITE).scratch)
		lines_add(&builder->draft->lists[PATH_SCRATCH], parent, users);
	/* A file that still exists will not count as created by the next run. */
	return !exists;
}

/* Returns a wider pattern for a path that the run created, whose name may differ next time. */
static char *generalize_created_path(struct entry_builder *builder, const struct need *need,
                                     const char *pattern, bool exists)
{
	_cleanup_free_ char *parent = path_parent(pattern), *renamed_to = NULL;

	if (exists)
		return pattern_wildcard_numbers(pattern, DIGITS_THAT_VARY);
	if (is_grantable(builder, parent))
		return TAKE_PTR(parent);
	renamed_to = need->renamed_to ? pattern_from_path(need->renamed_to) : NULL;
	return pattern_for_temporary_file(pattern, renamed_to);
}

/*
 * Returns the widest grantable directory above `pattern` that is at least `end` bytes long, or
 * NULL.
 */
static char *first_grantable(struct entry_builder *builder, const char *pattern, size_t end)
{
	for (; pattern[end]; end += 1 + strcspn(pattern + end + 1, "/")) {
		_cleanup_free_ char *directory = xstrndup(pattern, end);

		if (is_grantable(builder, directory))
			return TAKE_PTR(directory);
	}
	return NULL;
}

/* Returns the pattern to propose for a path, or NULL if it is left out. */
static char *candidate_pattern(struct entry_builder *builder, const struct need *need,
                               const struct stat *status)
{
	_cleanup_free_ char *pattern = pattern_from_path(need->what), *top = NULL, *wider = NULL;
	size_t end = narrow_top(builder, pattern);

	top = xstrndup(pattern, end);
	if (pattern[end] && host_layout_is_program_directory(&builder->layout, top))
		wider = first_grantable(builder, pattern, end);
	if (!wider && need->created)
		wider = generalize_created_path(builder, need, pattern, status);
	if (wider && !streq(wider, pattern) && is_grantable(builder, wider))
		return TAKE_PTR(wider);
	/*
	 * A regular file has nothing beneath it, and add_candidates() has checked the file itself.
	 */
	if ((status && S_ISREG(status->st_mode) && !strpbrk(pattern, "*?")) ||
	    is_grantable(builder, pattern) || host_layout_may_list(&builder->layout, pattern))
		return TAKE_PTR(pattern);
	leave_out(builder, need,
	          need->created && status && S_ISDIR(status->st_mode)
	                  ? "the run made this directory, which holds too much to grant; it has to "
	                    "exist"
	                  : "it holds too much to grant");
	return NULL;
}

static void add_candidates(struct entry_builder *builder, const needs *paths)
{
	const char *scratch = NULL;

	for_each(each, paths) {
		const struct need *need = *each;
		const char *reason = host_layout_refusal_reason(&builder->layout, need->what);
		_cleanup_free_ char *pattern = pattern_from_path(need->what);
		struct candidate *last =
			builder->list.count ? &builder->list.items[builder->list.count - 1] : NULL;
		struct stat status;
		bool exists;

		if (reason) {
			leave_out(builder, need, reason);
			continue;
		}
		if (scratch && path_within(need->what, scratch))
			continue;
		if (last && path_within(pattern, last->pattern)) {
			add_users(last, &need->users);
			continue;
		}
		exists = lstat(need->what, &status) == 0;
		if (use_scratch(builder, need, exists)) {
			scratch = need->what;
			continue;
		}
		replace(&pattern, candidate_pattern(builder, need, exists ? &status : NULL));
		if (!pattern)
			continue;
		vec_push(&builder->list, {.pattern = TAKE_PTR(pattern)});
		add_users(&builder->list.items[builder->list.count - 1], &need->users);
	}
}

/* Drops each candidate that another covers. */
static void drop_covered(struct entry_builder *builder)
{
	struct candidate *items = builder->list.items;
	VEC(size_t) wild = {};
	size_t kept = 0;

	vec_sort(&builder->list, compare_candidates);
	for_each(candidate, &builder->list) {
		if (kept && path_within(candidate->pattern, items[kept - 1].pattern)) {
			add_users(&items[kept - 1], &candidate->users);
			candidate_clear(candidate);
			continue;
		}
		if (strchr(candidate->pattern, '*') && wild.count < 64)
			vec_push(&wild, kept);
		items[kept++] = *candidate;
	}
	builder->list.count = kept;
	for_each(index, &wild) {
		for_each(candidate, &builder->list) {
			struct candidate *holder = &items[*index];

			if (candidate == holder || !candidate->pattern || !holder->pattern ||
			    !pattern_covers(holder->pattern, candidate->pattern))
				continue;
			add_users(holder, &candidate->users);
			candidate_clear(candidate);
			candidate->pattern = NULL;
		}
	}
	kept = 0;
	for_each(candidate, &builder->list)
		if (candidate->pattern)
			items[kept++] = *candidate;
	builder->list.count = kept;
	free(wild.items);
}

/* Replaces siblings with their directory or, if that is too wide, their numbers with wildcards. */
static bool merge_group(struct entry_builder *builder, struct candidate *first, size_t count)
{
	_cleanup_free_ char *parent = path_parent(first->pattern);
	bool whole = count >= SIBLINGS_FOR_DIRECTORY && is_grantable(builder, parent),
	     changed = whole;

	for (struct candidate *candidate = first; candidate < first + count; candidate++) {
		_cleanup_free_ char *pattern = NULL;

		if (whole) {
			replace(&candidate->pattern, xstrdup(parent));
		} else if (count >= SIBLINGS_FOR_PATTERN) {
			pattern = pattern_wildcard_numbers(candidate->pattern, 1);
			if (!streq(pattern, candidate->pattern) && is_grantable(builder, pattern)) {
				replace(&candidate->pattern, TAKE_PTR(pattern));
				changed = true;
			}
		}
	}
	return changed;
}

static bool merge_siblings(struct entry_builder *builder)
{
	struct candidate *items = builder->list.items;
	bool changed = false;

	vec_sort(&builder->list, compare_parents);
	for (size_t first = 0, end; first < builder->list.count; first = end) {
		for (end = first + 1;
		     end < builder->list.count && !compare_parents(&items[first], &items[end]);)
			end++;
		changed |= merge_group(builder, &items[first], end - first);
	}
	return changed;
}

int path_entries_propose(struct learn_state *state, needs *paths, struct draft *draft, char **error)
{
	_cleanup_(builder_clear) struct entry_builder builder = {.state = state, .draft = draft};
	bool writing = paths->count && paths->items[0]->type == NEED_WRITE;
	int r = paths->count ? host_layout_init(&builder.layout, state->ruleset,
	                                        writing ? ACCESS_WRITE : ACCESS_READ, error)
	                     : 0;

	if (r < 0)
		return r;
	vec_sort(paths, compare_needs); /* NOLINT(bugprone-sizeof-expression): they are pointers */
	add_candidates(&builder, paths);
	do
		drop_covered(&builder);
	while (merge_siblings(&builder));
	vec_sort(&builder.list, compare_candidates);

	for_each(candidate, &builder.list) {
		_cleanup_free_ char *entry =
			pattern_abbreviate(candidate->pattern, state->ruleset->scope);
		_cleanup_free_ char *users = users_format(&candidate->users), *cause = NULL;

		if (draft_add(draft, writing ? PATH_WRITE : PATH_READ, entry, users, &cause) < 0)
			learn_leave_out(state, entry, cause);
		host_layout_add_restrictions(&builder.layout, candidate->pattern, draft);
	}
	return 0;
}
