/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Path lookup on a caller's behalf. The result is held by O_PATH descriptors, so what is checked is
 * what is used, whatever happens to the names meanwhile. These return 0 or a negative errno.
 */
#pragma once

#include "gate/call.h"

struct file {
	int fd; /* mostly O_PATH; negative if there is no such file */
	struct statx status;
};

#define FILE_NONE                                                                                  \
	{                                                                                          \
		.fd = -EBADF                                                                       \
	}

/* A name in a directory, which need not exist. */
struct directory_entry {
	struct file parent;
	struct file file;
	char name[NAME_MAX + 1];
	bool has_final_slash;
};

#define DIRECTORY_ENTRY_NONE                                                                       \
	{                                                                                          \
		.parent = FILE_NONE, .file = FILE_NONE                                             \
	}

/* The gate's own name for a descriptor, for the calls that take only a path. */
struct fd_path {
	char text[32];
};

struct fd_path fd_path(int fd);

/* Takes over `fd`, which may be a negative errno, and fills in the status. */
int file_from_fd(int fd, struct file *ret);

/* Looks a path up as the caller would. `flags` may have AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
int resolve_file(struct call *call, int dirfd, const char *path, int flags, struct file *ret);

/* Opens a directory with open()'s flags, which saves a step. Fails for a path with a link. */
int resolve_and_open_directory(struct call *call, int dirfd, const char *path, int flags,
                               struct file *ret);

/* As resolve_file(), for a path in the caller's memory. */
int resolve_argument(struct call *call, int dirfd, uint64_t address, int flags, struct file *ret);

/*
 * Looks up all but the last name of a path. With `follow`, if that name is a symbolic link, the
 * entry is the one that the link leads to, unless a slash comes after it. The name may be "." or
 * "..".
 */
int resolve_entry(struct call *call, int dirfd, const char *path, bool follow,
                  struct directory_entry *ret);

/* Sets *ret to what the caller would read in a link that lies at `path`. Checks nothing. */
int link_target(struct call *call, const struct file *link, const char *path, char **ret);

/* Sets entry->file to what the name is now. Succeeds also if it is nothing. */
int directory_entry_refresh(struct directory_entry *entry);

void file_clear(struct file *file);
void directory_entry_clear(struct directory_entry *entry);

static inline mode_t file_type(const struct file *file)
{
	return file->fd < 0 ? 0 : file->status.stx_mode & S_IFMT;
}

static inline bool is_dot_or_dot_dot(const struct directory_entry *entry)
{
	return streq(entry->name, ".") || streq(entry->name, "..");
}

static inline bool is_same_inode(const struct statx *a, const struct statx *b)
{
	return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
	       a->stx_dev_minor == b->stx_dev_minor;
}
