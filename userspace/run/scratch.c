// SPDX-License-Identifier: GPL-2.0-only

#include "run/scratch.h"

#include "base/file.h"
#include "host/run_as_user.h"
#include <dirent.h>
#include <fts.h>
#include <sys/stat.h>

struct removal {
	const struct plan *plan;
	const struct backend_sandbox *sandbox;
};

/* A sandbox may write only its own TMPDIR, so one that is started inside it gets a part of that. */
char *tmpdir_path(const char *id)
{
	const char *outer = getenv("TMPDIR");

	if (getenv("CORDON_SANDBOX") && outer && startswith(outer, TMPDIR_PREFIX) &&
	    strlen(outer) < strlen(TMPDIR_PREFIX) + MAX_LAYERS * ID_SIZE)
		return xformat("%s/%s", outer, id);
	return xformat(TMPDIR_PREFIX "%s", id);
}

int tmpdir_make(const char *path, const struct user *user)
{
	if (mkdir(path, 0700) < 0 || chmod(path, 0700) < 0 ||
	    (!geteuid() && lchown(path, user->uid, user->gid) < 0))
		return log_error(errno, "cannot make %s: %m", path);
	return 0;
}

static int remove_tree(void *path)
{
	return chdir("/") < 0 ? last_error() : tree_remove(path);
}

void tmpdir_remove(const char *path, const struct user *user)
{
	int r = rmdir(path) == 0 ? 0 : run_as_user(user, remove_tree, (void *)path);

	if (r < 0)
		log_message(-r, "cannot remove all of %s: %m", path);
}

static int has_created(const struct removal *removal, const char *path)
{
	return removal->sandbox->backend->has_created(removal->sandbox, path);
}

static bool is_leftover(const struct removal *removal, const FTSENT *entry)
{
	struct cursor cursor;

	if (has_created(removal, entry->fts_accpath) <= 0)
		return false;
	/* The entry may have been saved under a name that the policy lets last. */
	return tables_walk(&removal->plan->ruleset.tables, entry->fts_path,
	                   S_ISDIR(entry->fts_statp->st_mode), &cursor) &&
	       !cursor.rule[PATH_WRITE];
}

static void clear_directory(const struct removal *removal, char *path)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
	FTSENT *entry;

	while (tree && (entry = fts_read(tree))) {
		if (entry->fts_level == FTS_ROOTLEVEL)
			continue;
		if (!is_leftover(removal, entry))
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_D)
			directory_unlock(entry->fts_accpath, entry->fts_statp->st_mode);
		else
			remove(entry->fts_accpath);
	}
	if (tree)
		fts_close(tree);
}

static int clear_all(void *context)
{
	const struct removal *removal = context;
	const struct plan *plan = removal->plan;

	if (chdir("/") < 0)
		return last_error();
	for_each(entry, &plan->policy->lists[PATH_SCRATCH]) {
		_cleanup_free_ char *path = plan_entry_path(plan, entry);

		if (path)
			clear_directory(removal, path);
	}
	return 0;
}

/* Whether the sandbox has certainly made nothing there. Looking needs no change of user. */
static bool is_untouched(const struct removal *removal, const char *path)
{
	_cleanup_(closedirp) DIR *directory = opendir(path);
	const struct dirent *entry;

	if (!directory)
		return errno == ENOENT;
	while (errno = 0, (entry = readdir(directory))) {
		_cleanup_free_ char *child = xformat("%s/%s", path, entry->d_name);

		if (has_created(removal, child) != 0)
			return false;
	}
	return !errno;
}

static bool are_all_untouched(const struct removal *removal)
{
	for_each(entry, &removal->plan->policy->lists[PATH_SCRATCH]) {
		_cleanup_free_ char *path = plan_entry_path(removal->plan, entry);

		if (path && !is_untouched(removal, path))
			return false;
	}
	return true;
}

void scratch_clear(const struct plan *plan, const struct backend_sandbox *sandbox)
{
	struct removal removal = {.plan = plan, .sandbox = sandbox};
	int r;

	if (plan->policy->ephemeral || are_all_untouched(&removal))
		return;
	r = run_as_user(&plan->user, clear_all, &removal);
	if (r < 0)
		log_message(-r, "cannot clear the scratch directories: %m");
}
