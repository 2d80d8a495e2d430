// SPDX-License-Identifier: GPL-2.0-only
/* Paths are locked whether or not the policy grants them, as `cordon grant` may do so later. */

#include "host/git_locks.h"

#include "base/file.h"
#include "host/git_paths.h"
#include "host/run_detached.h"
#include "policy/resolve/pattern.h"
#include <limits.h>

/* Returns the entry that restricts {git}/NAME or the files in it, however it is written. */
static const struct entry *find_restriction(const struct plan *plan, const char *name)
{
	static const enum path_kind kinds[] = {PATH_READONLY, PATH_DENY};
	_cleanup_free_ char *usual = path_absolute(plan->scope.root, ".git");
	_cleanup_free_ char *text = xformat("{git}/%s", name), *wanted = NULL;
	struct scope scope = plan->scope;

	/* Outside a repository, the global configuration still needs its lock. */
	if (!scope.git)
		scope.git = usual;
	wanted = pattern_expand(text, &scope);
	for (size_t i = 0; i < ELEMENTS(kinds); i++)
		for_each(entry, &plan->written.lists[kinds[i]]) {
			_cleanup_free_ char *pattern = NULL;

			if (strstr(entry->text, "git"))
				pattern = pattern_expand(entry->text, &scope);
			if (pattern && pattern_covers(pattern, wanted))
				return entry;
		}
	return NULL;
}

/*
 * The new entries are named after the rule that they extend. They get no line number of their own,
 * because `check` and `learn` would take them for entries that someone wrote.
 */
static const char *rule_name(struct plan *plan, const struct entry *entry)
{
	if (!entry->origin.line)
		return "builtin:git";
	return vec_push(&plan->labels, origin_format(&entry->origin));
}

static bool locks_git(const struct plan *plan)
{
	return find_restriction(plan, "hooks/pre-commit") || find_restriction(plan, "config");
}

static int search_as_user(void *context)
{
	_cleanup_fclose_ FILE *out = fdopen(STDOUT_FILENO, "w");

	if (!out)
		return last_error();
	/* The inherited HOME is root's. */
	unsetenv("HOME");
	git_paths_find(context, locks_git(context), out);
	return fflush(out) != 0 || ferror(out) ? -EIO : 0;
}

static int search(struct plan *plan, bool locks, char **ret, size_t *ret_size)
{
	FILE *out;

	if (geteuid() == 0 && plan->user.uid != 0)
		return run_detached_binary(&plan->user, search_as_user, plan, ret, ret_size);
	out = must(open_memstream(ret, ret_size));
	git_paths_find(plan, locks, out);
	return fclose(out) != 0 ? last_error() : 0;
}

int git_locks_list(const struct plan *plan, const struct scope *scope, strings *out)
{
	_cleanup_free_ char *records = NULL;
	struct plan other = *plan;
	size_t size;
	FILE *stream = must(open_memstream(&records, &size));

	other.scope = *scope;
	git_paths_find(&other, true, stream);
	must(fclose(stream) == 0 ? records : NULL);
	for (const char *record = records; record < records + size; record += strlen(record) + 1) {
		if (record[0] == GIT_RECORD_ERROR)
			return -EBADMSG;
		if (record[0] == GIT_RECORD_HOOK || record[0] == GIT_RECORD_HUSKY_8 ||
		    record[0] == GIT_RECORD_CONFIG || record[0] == GIT_RECORD_POINTER)
			vec_push(out, xstrdup(record + 1));
	}
	return 0;
}

/* Whether a name in the path is longer than NAME_MAX. The matcher takes no such rule. */
static bool has_overlong_name(const char *path)
{
	for (; *path; path += strcspn(path, "/")) {
		path += strspn(path, "/");
		if (strcspn(path, "/") > NAME_MAX)
			return true;
	}
	return false;
}

/* Whether another record covers this one. Its own rule would survive an --except of the outer. */
static bool is_redundant(const strings *records, char *const *record)
{
	const char *path = *record + 1;

	for_each(other, records) {
		const char *rest = path_within(path, *other + 1);
		_cleanup_free_ char *real = NULL;

		if (!rest || other == record || **other == GIT_RECORD_HUSKY_8)
			continue;
		if (!*rest && other < record)
			return true;
		if (!*rest)
			continue;
		real = path_resolve(path, NULL, NULL);
		if (streq(real, path))
			return true;
	}
	return false;
}

/* Whether files.except names just this path. A lock would outrank it, and cannot be edited out. */
static bool is_excepted(const struct plan *plan, const char *path)
{
	_cleanup_free_ char *wanted = pattern_escape(path);

	for_each(entry, &plan->written.lists[PATH_EXCEPT]) {
		_cleanup_free_ char *pattern = pattern_expand(entry->text, &plan->scope);
		const char *rest = pattern ? startswith(pattern, wanted) : NULL;

		if (rest && (!*rest || streq(rest, "/")))
			return true;
	}
	return false;
}

/*
 * `husky install` of version 8 rewrites a script that every hook sources, and fails `npm install`
 * if it cannot. HUSKY=0 makes it skip that. It would turn the hooks off too, but with
 * husky_skip_init set they never look at it.
 */
static void skip_husky_install(struct policy *policy)
{
	const struct origin origin = {.file = "builtin:git"};

	if (getenv("HUSKY"))
		return;
	for_each(entry, &policy->lists[LIST_SET])
		if (startswith(entry->text, "HUSKY="))
			return;
	policy_append(policy, LIST_SET, xstrdup("HUSKY=0"), origin);
	policy_append(policy, LIST_SET, xstrdup("husky_skip_init=1"), origin);
}

/* Takes the records that are no locks. Returns false for any other. */
static bool take_project_record(struct plan *plan, struct policy *policy, const char *record)
{
	repository_list *list = &plan->repositories;
	const char *path = record + 1;

	switch (record[0]) {
	case GIT_RECORD_ROOT:
		vec_push(list, {.root = xstrdup(path)});
		return true;
	case GIT_RECORD_GIT:
		list->items[list->count - 1].git = xstrdup(path);
		return true;
	case GIT_RECORD_OWN:
		list->items[list->count - 1].own = xstrdup(path);
		return true;
	case GIT_RECORD_HAS_GITLINKS:
		list->items[list->count - 1].has_gitlinks = true;
		return true;
	case GIT_RECORD_TRACKED:
		if (!has_overlong_name(path))
			policy_add_builtin(policy, PATH_UNHIDE, path, "builtin:git");
		return true;
	default:
		return false;
	}
}

/* Gives another repository of the project the locks on {git}, and the checked files in {root}. */
static void repeat_locks_for(struct plan *plan, struct policy *policy,
                             const struct repository *repository)
{
	bool is_part = repository_is_part_of_another(&plan->repositories, repository);
	struct scope scope = plan->scope;

	scope.root = repository->root;
	scope.git = is_part ? NULL : repository->git;
	/* A submodule is no project of its own, but a linked worktree is. */
	if (streq(scope.root, plan->scope.root) ||
	    (is_part && streq(repository->own, repository->git)))
		return;
	for_each(entry, &plan->written.lists[PATH_READONLY]) {
		char *pattern = NULL;

		if (entry->anchor == ANCHOR_GIT ||
		    (entry->anchor == ANCHOR_ROOT && entry->is_checked))
			pattern = pattern_expand(entry->text, &scope);
		if (pattern)
			policy_append(policy, list_as_written(PATH_READONLY, entry), pattern,
			              (struct origin){.file = rule_name(plan, entry)});
	}
}

static void add_locks(struct plan *plan, struct policy *policy, const strings *records,
                      const struct entry *hooks, const struct entry *config)
{
	const char *hooks_rule = rule_name(plan, hooks), *config_rule = rule_name(plan, config);

	for_each(repository, &plan->repositories)
		repeat_locks_for(plan, policy, repository);
	for_each(record, records) {
		const char *path = *record + 1;

		if (is_excepted(plan, path))
			continue;
		if (**record == GIT_RECORD_HUSKY_8)
			skip_husky_install(policy);
		else if (is_redundant(records, record))
			continue;
		else if (**record == GIT_RECORD_HOOK)
			policy_add_builtin(policy, list_as_written(PATH_READONLY, hooks), path,
			                   hooks_rule);
		else if (**record == GIT_RECORD_POINTER)
			policy_add_builtin(policy, list_as_written(PATH_READONLY, config), path,
			                   config_rule);
		else
			policy_add_builtin(policy, PATH_READONLY, path, config_rule);
	}
}

int git_locks_add(struct plan *plan, struct policy *policy)
{
	const struct entry *hooks = find_restriction(plan, "hooks/pre-commit");
	const struct entry *config = find_restriction(plan, "config");
	_cleanup_(strings_clear) strings records = {};
	_cleanup_free_ char *found = NULL;
	size_t size = 0;
	int r;

	if (!hooks && !config && !policy->lists[PATH_HIDE].count && !policy_has_checked(policy))
		return 0;
	r = search(plan, hooks || config, &found, &size);
	if (r < 0)
		return log_error(r, "cannot read git's configuration as %s: %m", plan->user.name);
	repository_list_clear(&plan->repositories);
	for (const char *record = found; record < found + size; record += strlen(record) + 1) {
		if (record[0] == GIT_RECORD_ERROR)
			return log_error(EINVAL, "cannot tell which of git's files to lock: %s",
			                 record + 1);
		if (!take_project_record(plan, policy, record) && !strings_have(&records, record) &&
		    !has_overlong_name(record))
			vec_push(&records, xstrdup(record));
	}
	plan->locks_git = hooks || config;
	if (plan->locks_git)
		add_locks(plan, policy, &records, hooks ?: config, config ?: hooks);
	return 0;
}
