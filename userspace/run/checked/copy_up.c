// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/copy_up.h"

#include "base/file.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/path_match.h"
#include "run/ephemeral/layers.h"

struct entry_at {
	int directory;
	const char *name;
};

static int open_directory(struct entry_at entry)
{
	return file_openat2(entry.directory, entry.name, O_RDONLY | O_DIRECTORY, 0,
	                    RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

/* The sandbox can read a file at its temporary path, so no rule may restrict the real one. */
static bool may_move(const struct ruleset *ruleset, const char *path, mode_t type)
{
	_cleanup_free_ char *typed = xformat("%s%s", path, S_ISDIR(type) ? "/" : "");

	return path_match_allows(path_match_of(ruleset, typed, ACCESS_WRITE)) &&
	       (S_ISLNK(type) || decide_file(ruleset, typed, true).allowed);
}

/* Moves a tree one file at a time, into what is there of it. With no ruleset it checks nothing. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_TREE_DEPTH
static int move_tree(const struct ruleset *ruleset, const char *path, struct entry_at from,
                     struct entry_at to, unsigned depth)
{
	_cleanup_close_ int source = -EBADF, copy = -EBADF;
	_cleanup_(strings_clear) strings names = {};
	struct stat status;
	int r;

	if (fstatat(from.directory, from.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return last_error();
	if (depth > MAX_TREE_DEPTH || (ruleset && !may_move(ruleset, path, status.st_mode)))
		return -EXDEV;
	if (!S_ISDIR(status.st_mode))
		return renameat(from.directory, from.name, to.directory, to.name) < 0 ? last_error()
		                                                                      : 0;
	source = open_directory(from);
	r = source < 0 ? source : directory_list(source, &names);
	if (r < 0)
		return r;
	mkdirat(to.directory, to.name, 0700);
	copy = open_directory(to);
	if (copy < 0)
		return copy;
	fchmod(copy, status.st_mode);
	for_each(name, &names) {
		_cleanup_free_ char *inner = path_join(path, *name);

		r = move_tree(ruleset, inner, (struct entry_at){.directory = source, .name = *name},
		              (struct entry_at){.directory = copy, .name = *name}, depth + 1);
		if (r < 0)
			return r;
	}
	return unlinkat(from.directory, from.name, AT_REMOVEDIR) < 0 ? last_error() : 0;
}

int directory_copy_up(const struct ruleset *ruleset, const struct target *target)
{
	_cleanup_free_ char *name = temporary_name();
	struct entry_at real = {.directory = target->directory, .name = target->name},
			temporary = {.directory = target->directory, .name = name};
	struct stat host;
	int r;

	/* The lower layer is the host's tree. */
	if (lstat(target->path, &host) < 0 || !S_ISDIR(host.st_mode))
		return 0;
	r = move_tree(ruleset, target->path, real, temporary, 0);
	if (r >= 0 && renameat(temporary.directory, name, real.directory, real.name) < 0)
		r = last_error();
	if (r < 0)
		move_tree(NULL, target->path, temporary, real, 0);
	return r;
}
