// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/change.h"

#include "base/file.h"
#include "policy/resolve/path_match.h"
#include "run/checked/claude_state.h"
#include "run/checked/git_settings.h"

#define MAX_REMEMBERED 4096

void change_clear(struct change *change)
{
	free(change->reason);
}

static void remember(strings *list, const char *text)
{
	if (list->count < MAX_REMEMBERED && !strings_have(list, text))
		vec_push(list, xstrdup(text));
}

/* Returns the innermost repository whose git directory, or else whose worktree, holds a path. */
static const struct repository *repository_of(const struct plan *plan, const char *path,
                                              bool in_git)
{
	const struct repository *found = NULL;
	const char *shortest = path;

	for_each(repository, &plan->repositories) {
		const char *rest = path_within(path, in_git ? repository->git : repository->root);

		if (rest && *rest && rest > shortest) {
			shortest = rest;
			found = repository;
		}
	}
	return found;
}

static mode_t without_umask(mode_t mode)
{
	mode_t mask = umask(0);

	umask(mask);
	return mode & 0777 & ~mask;
}

/* Reads, once, what the file is to hold. The source of a rename must be the sandbox's to take. */
static int read_new_contents(const struct change *change, struct contents *ret)
{
	const struct checked_request *request = change->request;
	_cleanup_free_ char *source = xformat("%s/%s", request->directory, request->source);
	int r;

	if (request->op == CHECKED_WRITE) {
		struct stat status;

		if (fstat(change->memfd, &status) < 0 || lseek(change->memfd, 0, SEEK_SET) < 0)
			return last_error();
		*ret = (struct contents){.mode = without_umask(request->mode)};
		/* Under gVisor, git has put the memfd's time into its index. */
		if (request->by_unknown && status.st_mtime >= change->server->started.tv_sec &&
		    status.st_mtime <= status.st_ctime)
			ret->modified = status.st_mtim;
		return fd_read(change->memfd, MAX_CHECKED_SIZE, &ret->bytes, &ret->size);
	}
	if (!path_match_allows(path_match_of(&change->server->plan->ruleset, source, ACCESS_WRITE)))
		return -EACCES;
	r = target_read(change->target, request->source, ret);
	if (r < 0)
		return r;
	ret->modified = (struct timespec){};
	return ret->bytes ? 0 : -ENOENT;
}

static void remove_source(const struct change *change)
{
	if (change->request->op == CHECKED_RENAME)
		unlinkat(change->target->directory, change->request->source, 0);
}

/* Returns 0 if the new contents are harmless, and may complete them. */
typedef int contents_check(struct change *change, const struct contents *before,
                           struct contents *after);

static int replace_if_harmless(struct change *change, contents_check *check)
{
	_cleanup_(contents_clear) struct contents before = {}, after = {};
	const struct target *target = change->target;
	int r;

	if (change->request->op == CHECKED_OPEN)
		return 0;
	if (!checked_op_has_source(change->request->op) && change->request->op != CHECKED_WRITE)
		return CHECKED_PASS;
	r = target_read(target, target->name, &before);
	if (r < 0)
		return r;
	if (before.bytes && change->request->op == CHECKED_LINK)
		return -EEXIST;
	r = read_new_contents(change, &after);
	if (r < 0)
		return r;
	r = check(change, &before, &after);
	if (r < 0)
		return r;
	after.mode = before.bytes ? before.mode : without_umask(after.mode) & ~(mode_t)S_IWOTH;
	r = target_write(target, &after);
	if (r < 0)
		return r;
	remove_source(change);
	if (!before.bytes)
		remember(&change->server->made, target->path);
	return 0;
}

/* Under gVisor the caller is unknown, so the key that such scripts set has to tell. */
static bool may_be_install_script(const struct change *change)
{
	return change->request->by_install_script ||
	       (change->request->by_unknown && startswith(change->reason ?: "", "core.hookspath "));
}

static int check_settings(struct change *change, const struct contents *before,
                          struct contents *after)
{
	struct checked_server *server = change->server;
	struct settings_change settings = {
		.plan = server->plan,
		.sandbox = server->sandbox,
		.repository = repository_of(server->plan, change->target->path, true),
		.path = change->target->path,
		.before = before,
		.after = after,
	};
	int r = git_settings_check(&settings, &server->notes, &change->reason);

	/* A package that sets up its hooks as it is installed should not fail the installation. */
	change->is_dropped = r == -EPERM && may_be_install_script(change) &&
	                     server->plan->policy->mode != MODE_AUDIT;
	if (change->is_dropped)
		remove_source(change);
	return r;
}

static int check_claude_state(struct change *change, const struct contents *before,
                              struct contents *after)
{
	return claude_state_check(before, after, &change->reason);
}

/* git runs no hook whose name ends in .sample. */
static int check_sample_hook(struct change *change, const struct contents *before,
                             struct contents *after)
{
	return before->bytes ? -EEXIST : 0;
}

static int check_commondir(struct change *change, const struct contents *before,
                           struct contents *after)
{
	_cleanup_free_ char *own = path_parent(change->target->path), *worktrees = path_parent(own);
	_cleanup_free_ char *shared = path_parent(worktrees);

	if (after->size != strlen(after->bytes) || !streq(after->bytes, "../..\n") ||
	    !streq(basename(worktrees), "worktrees") ||
	    !git_directory_is_locked(&change->server->plan->ruleset, shared))
		return fail(&change->reason, EPERM,
		            "it would lead git to another repository's hooks");
	remember(&change->server->repositories, own);
	return 0;
}

static int check_gitfile(struct change *change, const struct contents *before,
                         struct contents *after)
{
	_cleanup_free_ char *line = xstrndup(after->bytes, strcspn(after->bytes, "\r\n"));
	_cleanup_free_ char *root = path_parent(change->target->path), *git = NULL;
	const char *pointer = startswith(line, "gitdir: ");
	_cleanup_close_ int fd = -EBADF;

	if (pointer && after->size == strlen(line) + 1 && path_climbs_only_at_start(pointer)) {
		git = path_absolute(root, pointer);
		fd = file_openat2(change->server->root, git, O_PATH | O_DIRECTORY, 0,
		                  RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
	}
	/* A clone writes this file before it makes the directory. */
	if ((fd < 0 && fd != -ENOENT) ||
	    !git_directory_is_locked(&change->server->plan->ruleset, git))
		return fail(&change->reason, EPERM,
		            "it would lead git to a repository whose hooks are not locked");
	return 0;
}

static int change_entry(const struct change *change)
{
	const struct target *target = change->target;
	enum checked_op op = change->request->op;
	int r;

	if (op == CHECKED_MKDIR)
		r = mkdirat(target->directory, target->name, change->request->mode & 0777);
	else
		r = unlinkat(target->directory, target->name,
		             op == CHECKED_RMDIR ? AT_REMOVEDIR : 0);
	return r < 0 ? last_error() : 0;
}

/* `git init` flips this bit of its configuration and back, to learn whether the file system keeps
 * it. */
static int flip_executable_bit(const struct change *change)
{
	const struct target *target = change->target;
	struct stat status;

	if (fstatat(target->directory, target->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status.st_mode) || (status.st_mode ^ change->request->mode) != S_IXUSR)
		return CHECKED_PASS;
	return fchmodat(target->directory, target->name, (status.st_mode ^ S_IXUSR) & 07777, 0) < 0
	               ? last_error()
	               : 0;
}

static bool is_removal(const struct change *change)
{
	return change->request->op == CHECKED_UNLINK || change->request->op == CHECKED_RMDIR;
}

static int change_in_git_directory(struct change *change, const struct repository *repository)
{
	const struct target *target = change->target;
	const char *rest = path_within(target->path, repository->git);
	bool is_nested = path_within(rest, "/modules") || path_within(rest, "/worktrees");
	int r;

	/* git removes a linked worktree's files, and those of a clone that has failed. */
	if (is_removal(change))
		return path_within(rest, "/worktrees") ||
		                       strings_have(&change->server->made, target->path)
		               ? change_entry(change)
		               : CHECKED_PASS;
	if (streq(target->name, "config") && change->request->op == CHECKED_CHMOD)
		return flip_executable_bit(change);
	if (streq(target->name, "config") || streq(target->name, "config.worktree"))
		return replace_if_harmless(change, check_settings);
	if (streq(target->name, "commondir"))
		return replace_if_harmless(change, check_commondir);
	if (is_nested && endswith(target->name, ".sample") &&
	    endswith(change->request->directory, "/hooks"))
		return replace_if_harmless(change, check_sample_hook);
	if (!is_nested || change->request->op != CHECKED_MKDIR || !streq(target->name, "hooks"))
		return CHECKED_PASS;
	r = change_entry(change);
	if (r >= 0)
		remember(&change->server->made, target->path);
	return r;
}

static int change_tracked_file(struct change *change, const struct repository *repository)
{
	_cleanup_(contents_clear) struct contents contents = {};
	struct tracked_files *tracked = &change->server->tracked;
	int r;

	switch (change->request->op) {
	case CHECKED_MKDIR:
	case CHECKED_RMDIR:
		return change_entry(change);
	case CHECKED_UNLINK:
		return tracked_file_remove(tracked, repository, change->target, &change->reason);
	case CHECKED_OPEN:
		return 0;
	case CHECKED_WRITE:
		r = read_new_contents(change, &contents);
		return r < 0 ? r
		             : tracked_file_write(tracked, repository, change->target, &contents,
		                                  &change->reason);
	case CHECKED_SYMLINK:
		contents = (struct contents){.bytes = xstrdup(change->request->source),
		                             .size = strlen(change->request->source),
		                             .is_link = true};
		return tracked_file_write(tracked, repository, change->target, &contents,
		                          &change->reason);
	default:
		return CHECKED_PASS;
	}
}

/* Under gVisor, `git worktree remove` holds no lock that tells it from other programs. */
static bool may_be_removing_worktree(const struct change *change)
{
	const struct plan *plan = change->server->plan;
	const struct repository *repository = repository_of(plan, change->target->path, false);

	return change->request->by_unknown && is_removal(change) && repository &&
	       !streq(repository->own, repository->git) &&
	       !streq(repository->root, plan->scope.root);
}

int change_make(struct change *change)
{
	const struct plan *plan = change->server->plan;
	const struct target *target = change->target;
	const struct repository *repository = repository_of(plan, target->path, true);

	if (repository)
		return change_in_git_directory(change, repository);
	if (streq(target->name, CLAUDE_STATE))
		return replace_if_harmless(change, check_claude_state);
	if (!change->request->by_git && !may_be_removing_worktree(change))
		return CHECKED_PASS;
	/* Without its .git file, the project would be part of whichever repository lies above it.
	 */
	if (streq(target->name, ".git") && change->request->op == CHECKED_UNLINK)
		return streq(change->request->directory, plan->scope.root) ? CHECKED_PASS
		                                                           : change_entry(change);
	if (streq(target->name, ".git"))
		return replace_if_harmless(change, check_gitfile);
	repository = repository_of(plan, target->path, false);
	if (!repository || strcasestr(target->path + strlen(repository->root), "/.git/"))
		return CHECKED_PASS;
	return change_tracked_file(change, repository);
}

void change_observe(struct change *change)
{
	const struct checked_request *request = change->request;
	const struct target *target = change->target;
	struct checked_server *server = change->server;

	if (request->op != CHECKED_RENAME)
		return;
	if (streq(target->name, "config") && streq(request->source, "config.lock") &&
	    faccessat(target->directory, target->name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		remember(&server->repositories, request->directory);
	if (streq(target->name, "index") && streq(request->source, "index.lock")) {
		_cleanup_free_ char *path = xformat("%s.lock", target->path);

		if (path_match_allows(path_match_of(&server->plan->ruleset, path, ACCESS_WRITE)))
			tracked_files_update_index(&server->tracked,
			                           &(struct target){.directory = target->directory,
			                                            .name = request->source,
			                                            .path = path});
	}
}

void change_note_refusal(const struct change *change)
{
	const struct plan *plan = change->server->plan;
	const char *path = change->target->path;
	const struct repository *repository = repository_of(plan, path, false);
	enum checked_op op = change->request->op;

	if (repository && !repository_of(plan, path, true) && change->request->by_git &&
	    (op == CHECKED_UNLINK || op == CHECKED_OPEN || op == CHECKED_SYMLINK))
		tracked_file_hold(&change->server->tracked, repository, path);
}
