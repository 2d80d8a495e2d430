// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/new_repositories.h"

#include "base/file.h"
#include <fts.h>
#include <sys/param.h>
#include <sys/stat.h>

/* An entry takes about a microsecond, so the search adds a few percent to a run at most. */
#define FREE_ENTRIES 200
#define ENTRIES_PER_MILLISECOND 20
#define MAX_ENTRIES 5000000

DEFINE_CLEANUP(FTS *, fts_close)

static bool has_entry(const char *directory, const char *name)
{
	_cleanup_free_ char *path = path_absolute(directory, name);

	return access(path, F_OK) == 0;
}

static bool is_new(const char *path, const struct timespec *started)
{
	struct statx status;
	const struct statx_timestamp *time = &status.stx_ctime;

	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status) < 0)
		return false;
	if (status.stx_mask & STATX_BTIME)
		time = &status.stx_btime;
	return time->tv_sec > started->tv_sec ||
	       (time->tv_sec == started->tv_sec && time->tv_nsec >= started->tv_nsec);
}

/* A submodule's git directory is locked, also if it is new. */
static bool is_locked(const struct plan *plan, const char *root)
{
	_cleanup_(repository_clear) struct repository repository = {};

	return repository_find(root, &repository) && streq(repository.git, repository.own) &&
	       git_directory_is_locked(&plan->ruleset, repository.git);
}

static void add_once(strings *roots, const char *root)
{
	if (!strings_have(roots, root))
		vec_push(roots, xstrdup(root));
}

static void search_project(const struct plan *plan, const struct timespec *started, strings *roots)
{
	_cleanup_(fts_closep) FTS *tree =
		fts_open((char *[]){plan->scope.root, NULL},
	                 FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	struct timespec now;
	FTSENT *entry;
	int64_t budget;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	budget = (now.tv_sec - started->tv_sec) * 1000 + (now.tv_nsec - started->tv_nsec) / 1000000;
	budget = MIN(FREE_ENTRIES + budget * ENTRIES_PER_MILLISECOND, MAX_ENTRIES);
	while (tree && budget-- > 0 && (entry = fts_read(tree))) {
		bool is_git = streq(entry->fts_name, ".git");
		_cleanup_free_ char *parent = NULL;

		if (is_git)
			fts_set(tree, entry, FTS_SKIP);
		if ((!is_git && !streq(entry->fts_name, "HEAD")) ||
		    !is_new(entry->fts_path, started))
			continue;
		parent = path_parent(entry->fts_path);
		if (is_git ? !is_locked(plan, parent)
		           : has_entry(parent, "refs") || has_entry(parent, "commondir"))
			add_once(roots, parent);
	}
}

void new_repositories_describe(const struct plan *plan, const struct timespec *started,
                               const strings *begun, strings *notes)
{
	_cleanup_(strings_clear) strings roots = {};

	for_each(git, begun) {
		_cleanup_free_ char *root = linked_worktree_root(*git);

		if (!root)
			root = endswith(*git, "/.git") ? path_parent(*git) : xstrdup(*git);
		if (has_entry(*git, "HEAD") && has_entry(root, ".") &&
		    !(plan->scope.cache && path_within(root, plan->scope.cache)))
			add_once(&roots, root);
	}
	if (plan->locks_git && policy_find_anchor(plan->policy, PATH_WRITE, ANCHOR_ROOT))
		search_project(plan, started, &roots);
	for_each(root, &roots) {
		_cleanup_(repository_clear) struct repository repository = {};

		if (repository_find(*root, &repository) && !streq(repository.git, repository.own))
			vec_push(notes, xformat("made the worktree %s, whose files were not locked",
			                        *root));
		else if (!strstr(*root, "/.git.disabled-"))
			vec_push(notes, xformat("made the repository %s, whose hooks and settings "
			                        "were not locked",
			                        *root));
	}
}
