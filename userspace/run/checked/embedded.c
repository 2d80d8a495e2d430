// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/embedded.h"

#include "base/file.h"
#include "host/git_index.h"
#include "host/git_locks.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"
#include "policy/resolve/pattern.h"
#include "run/checked/git_settings.h"
#include <dirent.h>

struct review {
	const struct plan *plan;
	strings roots;    /* the worktrees that git would enter; it grows as they are examined */
	strings gitlinks; /* those of them that `git status` enters unasked */
	strings *kept, *notes;
};

/* Whether the sandbox could have written a file, or put a symbolic link at its path. */
static bool is_exposed(const struct plan *plan, const char *directory, const char *name)
{
	_cleanup_free_ char *path = xformat("%s/%s", directory, name);
	struct path_match match = path_match_of(&plan->ruleset, path, ACCESS_WRITE);

	return (!match.restriction && (match.grant || match.scratch)) ||
	       decide_file(&plan->ruleset, path, true).allowed;
}

static int check_config(const struct plan *plan, const char *directory, const char *name,
                        char **reason)
{
	_cleanup_(contents_clear) struct contents contents = {};
	_cleanup_free_ char *path = xformat("%s/%s", directory, name);
	int r;

	if (!is_exposed(plan, directory, name))
		return 0;
	r = file_read_regular(AT_FDCWD, path, MAX_CHECKED_SIZE, &contents.bytes, &contents.size);
	if (r < 0)
		return r == -ENOENT ? 0 : r;
	return git_settings_check_keys(plan, &contents, reason);
}

static int check_hooks(const struct plan *plan, const char *git, char **reason)
{
	_cleanup_free_ char *path = xformat("%s/hooks", git);
	_cleanup_(closedirp) DIR *directory = opendir(path);

	if (!directory)
		return errno == ENOENT ? 0 : last_error();
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (entry->d_name[0] != '.' && !endswith(entry->d_name, ".sample") &&
		    is_exposed(plan, path, entry->d_name))
			return fail(reason, EPERM, "it has the hook %s", entry->d_name);
	return 0;
}

/* A link may lead elsewhere by tomorrow, and hides from repository_find() what git would read. */
static int check_pointer(const char *directory, const char *name, char **reason)
{
	_cleanup_free_ char *path = xformat("%s/%s", directory, name);
	struct stat status;

	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return fail(reason, EPERM, "its %s is no plain file", name);
	return 0;
}

static int check_repository(const struct plan *plan, const struct repository *repository,
                            char **reason)
{
	int r = check_pointer(repository->root, ".git", reason);

	if (r < 0)
		return r;
	r = check_pointer(repository->own, "commondir", reason);
	if (r < 0)
		return r;
	r = check_config(plan, repository->git, "config", reason);
	if (r < 0)
		return r;
	r = check_config(plan, repository->own, "config.worktree", reason);
	return r < 0 ? r : check_hooks(plan, repository->git, reason);
}

/* A relative path in the user's own settings, as in core.hooksPath, starts at each worktree. */
static int check_relative_paths(const struct plan *plan, const struct repository *repository,
                                char **reason)
{
	_cleanup_(strings_clear) strings paths = {};
	struct scope scope = plan->scope;
	int r;

	scope.directory = scope.root = repository->root;
	scope.git = repository->git;
	r = git_locks_list(plan, &scope, &paths);
	if (r < 0)
		return r;
	for_each(path, &paths) {
		const char *rest = path_within(*path, repository->root);

		if (rest && *rest && !strstr(rest, "/.git/") && !endswith(rest, "/.git") &&
		    !streq(rest, "/HEAD") && access(*path, F_OK) == 0 &&
		    is_exposed(plan, repository->root, rest + 1))
			return fail(reason, EPERM, "your settings have git run its %s", rest + 1);
	}
	return 0;
}

static void disable(struct review *review, const char *root, const char *reason)
{
	_cleanup_free_ char *renamed = NULL;
	int r = entry_rename_aside(root, ".git", &renamed);

	if (r < 0)
		vec_push(review->notes,
		         xformat("left a repository that git would enter at %s, and %s. Run no git "
		                 "here until you have removed it, which cordon could not: %s",
		                 root, reason, strerror(-r)));
	else
		vec_push(review->notes, xformat("left a repository that git would enter at %s, and "
		                                "%s. Its .git is now %s",
		                                root, reason, renamed));
}

/* Whether a worktree still has the git directories that were locked at the start. */
static bool is_as_at_start(const struct plan *plan, const char *root)
{
	_cleanup_(repository_clear) struct repository now = {};

	for_each(known, &plan->repositories)
		if (streq(known->root, root))
			return repository_find(root, &now) && streq(now.git, known->git) &&
			       streq(now.own, known->own);
	return false;
}

/* A linked worktree is examined again if it turns out to be listed as a submodule too. */
static void add_root(struct review *review, const char *root)
{
	if (!streq(root, review->plan->scope.root) && !is_as_at_start(review->plan, root))
		vec_push(&review->roots, xstrdup(root));
}

static void add_gitlinks(struct review *review, const struct repository *repository,
                         bool may_be_forged)
{
	_cleanup_(index_findings_clear) struct index_findings findings = {};
	int r = git_index_search(review->plan, repository, may_be_forged, &findings);

	if (r < 0 && may_be_forged)
		vec_push(review->notes,
		         xformat("left an index in %s that cordon cannot search for submodules: %s",
		                 repository->own, strerror(-r)));
	for_each(path, &findings.gitlinks) {
		if (strings_have(&review->gitlinks, *path))
			continue;
		vec_push(&review->gitlinks, xstrdup(*path));
		add_root(review, *path);
	}
}

static void add_linked_worktrees(struct review *review, const struct repository *repository)
{
	_cleanup_(strings_clear) strings roots = {};

	linked_worktrees_list(repository->git, &roots);
	for_each(root, &roots)
		if (!strings_have(&review->roots, *root))
			add_root(review, *root);
}

static void examine(struct review *review, const char *root)
{
	_cleanup_(repository_clear) struct repository repository = {};
	_cleanup_free_ char *entry = xformat("%s/.git", root), *reason = NULL;
	_cleanup_free_ char *real = path_resolve(root, NULL, NULL);
	struct stat status;
	int r;

	/* git does not follow a link to a submodule. */
	if (!streq(real, root) || lstat(entry, &status) < 0 ||
	    !is_exposed(review->plan, root, "file"))
		return;
	if (!repository_find(root, &repository)) {
		disable(review, root, "its .git leads nowhere that cordon can follow");
		return;
	}
	r = check_repository(review->plan, &repository, &reason);
	if (r >= 0 && strings_have(&review->gitlinks, root))
		r = check_relative_paths(review->plan, &repository, &reason);
	if (r < 0 && !reason)
		reason = xformat("it cannot be examined: %s", strerror(-r));
	if (r < 0) {
		disable(review, root, reason);
		return;
	}
	vec_push(review->kept, xstrdup(repository.own));
	add_gitlinks(review, &repository, true);
}

/* What a link leads to can change while the link does not. */
static bool may_have_changed(int directory, const char *name, const struct timespec *started)
{
	struct stat status;

	return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       (S_ISLNK(status.st_mode) ||
	        (COMPARE(status.st_ctim.tv_sec, started->tv_sec)
	                 ?: COMPARE(status.st_ctim.tv_nsec, started->tv_nsec)) >= 0);
}

static bool index_has_changed(const struct repository *repository, const struct timespec *started)
{
	_cleanup_(closedirp) DIR *directory = opendir(repository->own);

	if (!directory)
		return errno != ENOENT;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if ((streq(entry->d_name, "index") || startswith(entry->d_name, "sharedindex.")) &&
		    may_have_changed(dirfd(directory), entry->d_name, started))
			return true;
	return false;
}

/* A run in a linked worktree can write the index of the main one, which may lie around it. */
static void add_gitlinks_from_above(struct review *review, const struct timespec *started)
{
	_cleanup_free_ char *top = xstrdup(review->plan->scope.root);

	while (review->plan->scope.gitfile && !streq(top, "/")) {
		_cleanup_(repository_clear) struct repository outer = {};

		replace(&top, path_parent(top));
		if (repository_find(top, &outer) && index_has_changed(&outer, started) &&
		    is_exposed(review->plan, outer.own, "index"))
			add_gitlinks(review, &outer, true);
	}
}

void embedded_repositories_disable(const struct plan *plan, const struct timespec *started,
                                   strings *kept, strings *notes)
{
	struct review review = {.plan = plan, .kept = kept, .notes = notes};

	for_each(repository, &plan->repositories) {
		bool changed = index_has_changed(repository, started);

		if (changed || repository->has_gitlinks)
			add_gitlinks(&review, repository, changed);
		add_linked_worktrees(&review, repository);
	}
	add_gitlinks_from_above(&review, started);
	for (size_t i = 0; i < review.roots.count; i++)
		examine(&review, review.roots.items[i]);
	strings_clear(&review.roots);
	strings_clear(&review.gitlinks);
}
