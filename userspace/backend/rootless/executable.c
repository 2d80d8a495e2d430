// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gate checks each execve() before and after it, and kills a process that has got a denied
 * program by a race. These rules stand behind that, and keep the kernel from loading most of them.
 *
 * A Landlock rule allows a whole tree. So where a rule of the policy restricts something beneath a
 * directory, its other entries are allowed one by one, as they are now. That cannot be done where
 * the sandbox writes, as it must be able to run what it builds, nor for a rule that matches at any
 * depth.
 */

#include "backend/rootless/executable.h"

#include "base/file.h"
#include "base/landlock.h"
#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>

/* The kernel opens a program for reading. Any other open is the gate's. */
#define RIGHTS (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE)

static int allow_tree(int landlock, const struct tables *tables, int fd,
                      const struct cursor *cursor);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's rules
static int allow_entries(int landlock, const struct tables *tables, int directory,
                         const struct cursor *parent)
{
	int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), r = 0;
	_cleanup_(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; r >= 0 && listing && (entry = readdir(listing));) {
		_cleanup_close_ int child = -EBADF;
		struct cursor cursor = *parent;

		if (streq(entry->d_name, ".") || streq(entry->d_name, "..") ||
		    (entry->d_type != DT_DIR && entry->d_type != DT_REG &&
		     entry->d_type != DT_UNKNOWN))
			continue;
		stpcpy(cursor.name, entry->d_name);
		child = openat(fd, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (child < 0 || !cursor_enter(&cursor, tables, entry->d_type != DT_REG))
			continue;
		/* A pattern with ** goes on beneath any name, but nothing lies beneath a file. */
		if (entry->d_type == DT_REG)
			cursor.subtree_hash = 0;
		r = allow_tree(landlock, tables, child, &cursor);
	}
	return r;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's rules
static int allow_tree(int landlock, const struct tables *tables, int fd,
                      const struct cursor *cursor)
{
	bool readable = !cursor_restriction(cursor, ACCESS_READ) &&
	                (cursor_grant(cursor, ACCESS_READ) || cursor->rule[PATH_SCRATCH]);
	bool has_rule_beneath =
		cursor->subtree_hash && cursor->start[AUTOMATON_ROOTED] != TARGET_NODE;

	if (readable &&
	    (!has_rule_beneath || cursor->rule[PATH_WRITE] || cursor->rule[PATH_SCRATCH]))
		return landlock_allow_fd(landlock, fd, RIGHTS);
	return readable ? allow_entries(landlock, tables, fd, cursor) : 0;
}

/* Allows what a grant or an exception names. One with wildcards is taken up to the first. */
static int allow_pattern(int landlock, const struct ruleset *ruleset, const char *pattern,
                         enum path_kind kind)
{
	_cleanup_free_ char *path = pattern_stem(pattern);
	_cleanup_close_ int fd = file_openat2(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	struct cursor cursor = {};

	/* What a grant names may be made later, and then lies in the nearest directory that exists.
	 */
	while (fd == -ENOENT && kind != PATH_EXCEPT && !streq(path, "/")) {
		replace(&path, path_parent(path));
		fd = file_openat2(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
	}
	if (fd < 0 || !tables_walk(&ruleset->tables, path, true, &cursor))
		return 0;
	if (kind != PATH_EXCEPT)
		cursor.rule[PATH_READ] = RULE_FIRST;
	return allow_tree(landlock, &ruleset->tables, fd, &cursor);
}

int allow_execution(int landlock, const struct ruleset *ruleset)
{
	int r = 0;

	if (ruleset->policy->mode != MODE_ENFORCE)
		return landlock_allow_path(landlock, "/", RIGHTS);
	for_each(each, &ruleset->resolved)
		if (r >= 0 && each->kind <= PATH_EXCEPT && each->kind != PATH_SOCKET)
			r = allow_pattern(landlock, ruleset, each->pattern, each->kind);
	return r;
}
