// SPDX-License-Identifier: GPL-2.0-only

#include "host/git_repositories.h"

#include "base/file.h"
#include "policy/resolve/pattern.h"
#include <dirent.h>
#include <sys/stat.h>

/* This many entries are read two levels down, so that a large tree starts as fast as a small one.
 */
#define MAX_SECOND_LEVEL 1000

static bool add_repository(const struct plan *plan, const char *root, repository_list *list)
{
	struct repository repository;
	struct stat status;

	for_each(known, list)
		if (streq(known->root, root))
			return true;
	if (!repository_find(root, &repository))
		return false;
	/* git refuses to use another user's. */
	if (stat(repository.own, &status) == 0 &&
	    (status.st_uid == plan->user.uid || !plan->user.uid))
		vec_push(list, repository);
	else
		repository_clear(&repository);
	return true;
}

/* Adds the repositories in a directory, and appends its other directories to `others`. */
static void add_children(const struct plan *plan, const char *path, size_t *budget,
                         repository_list *list, strings *others)
{
	_cleanup_(closedirp) DIR *directory = *budget ? opendir(path) : NULL;

	for (const struct dirent *entry; directory && *budget && (entry = readdir(directory));
	     --*budget) {
		_cleanup_free_ char *child = NULL;

		if ((entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
		    streq(entry->d_name, ".") || streq(entry->d_name, "..") ||
		    streq(entry->d_name, "node_modules"))
			continue;
		child = path_absolute(path, entry->d_name);
		if (!add_repository(plan, child, list) && others)
			vec_push(others, TAKE_PTR(child));
	}
}

static void add_top_repositories(const struct plan *plan, repository_list *list)
{
	const struct scope *scope = &plan->scope;
	_cleanup_(strings_clear) strings others = {};
	size_t budget = MAX_SECOND_LEVEL;
	struct repository own;

	if (scope->git) {
		if (!repository_find(scope->root, &own))
			own = (struct repository){.root = xstrdup(scope->root),
			                          .own = xstrdup(scope->git)};
		replace(&own.git, xstrdup(scope->git));
		vec_push(list, own);
	} else if (policy_find_anchor(&plan->written, PATH_WRITE, ANCHOR_ROOT)) {
		add_children(plan, scope->root, &(size_t){SIZE_MAX}, list, &others);
		for_each(other, &others)
			add_children(plan, *other, &budget, list, NULL);
	}
}

/* Those elsewhere are other projects. */
static void add_linked_worktrees(const struct plan *plan, const char *git, repository_list *list)
{
	_cleanup_(strings_clear) strings roots = {};

	linked_worktrees_list(git, &roots);
	for_each(root, &roots)
		if (path_within(*root, plan->scope.root))
			add_repository(plan, *root, list);
}

void project_repositories_find(const struct plan *plan, struct project_repositories *ret)
{
	*ret = (struct project_repositories){};
	add_top_repositories(plan, &ret->list);
	for (size_t i = 0; i < ret->list.count; i++) {
		_cleanup_(index_findings_clear) struct index_findings findings = {};

		add_linked_worktrees(plan, ret->list.items[i].git, &ret->list);
		git_index_search(plan, &ret->list.items[i], false, &findings);
		ret->list.items[i].has_gitlinks = findings.gitlinks.count;
		for_each(path, &findings.tracked_hidden)
			vec_push(&ret->findings.tracked_hidden, TAKE_PTR(*path));
		for_each(path, &findings.gitlinks) {
			_cleanup_free_ char *real = path_resolve(*path, NULL, NULL);

			/* git does not follow a link to a submodule. */
			if (!streq(real, *path))
				continue;
			add_repository(plan, *path, &ret->list);
			vec_push(&ret->findings.gitlinks, TAKE_PTR(*path));
		}
	}
}

void project_repositories_clear(struct project_repositories *project)
{
	repository_list_clear(&project->list);
	index_findings_clear(&project->findings);
}
