/* SPDX-License-Identifier: GPL-2.0-only */
/* Helpers for files, descriptors and paths. None of them logs. */
#pragma once

#include "base/util.h"
#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>

DEFINE_CLEANUP(DIR *, closedir)

/*
 * Calls openat2(2) with `resolve`, a set of RESOLVE_* flags, and always with O_CLOEXEC. `mode`
 * counts only with O_CREAT. Returns the descriptor, or a negative errno.
 */
int file_openat2(int directory, const char *path, int flags, mode_t mode, uint64_t resolve);

/*
 * Reads a whole file, and adds a NUL. Fails with -EFBIG if it has more than `limit` bytes.
 * `ret_size` may be NULL.
 */
int file_read(const char *path, size_t limit, char **ret, size_t *ret_size);

/* Does the same as file_read() for an open descriptor. */
int fd_read(int fd, size_t limit, char **ret, size_t *ret_size);

/* Does the same for a file that an adversary may have put there: no link, FIFO or device is read.
 */
int file_read_regular(int directory, const char *path, size_t limit, char **ret, size_t *ret_size);

/* Returns the first line of a small regular file, or NULL. Never blocks, even on a FIFO. */
char *file_first_line(const char *path);

/* Writes to an existing file in one write(2), as the kernel's control files require. */
int file_write_at(int directory, const char *name, const char *text);

/* Reads a file of at most 16 MiB in `directory`, and adds a NUL. */
int file_read_at(int directory, const char *name, char **ret);

/* These move exactly `size` bytes. The end of the stream is -EPIPE. */
int stream_read(int fd, void *bytes, size_t size);
int stream_write(int fd, const void *bytes, size_t size);

/* Replaces a file atomically with one that only its owner can read. */
int file_replace(const char *path, const void *data, size_t size);

/* Creates a directory and its missing parents, with mode 0700. */
int directories_make(const char *path);

/* Replaces a file atomically in a directory that others may write. Follows no symbolic link. */
int file_replace_at(int directory, const char *name, const char *text, mode_t mode);

/* Returns a memfd that holds a copy of the data, with its offset at 0. */
int memfd_with(const void *data, size_t size);

/*
 * Gives the owner full access to a directory whose mode is `mode`. Follows no symbolic link.
 * Returns -1 and sets errno on failure, as chmod(2) does.
 */
int directory_unlock(const char *path, mode_t mode);

/* Removes a tree. Follows no symbolic link, and enters no other file system. */
int tree_remove(const char *path);

/* Closes all but the listed descriptors and the standard streams. */
int fds_close_others(const int *keep, size_t count);

/* Points the standard streams up to `last` at /dev/null. */
int fds_detach_streams(int last);

/*
 * Returns `path` resolved against `base`, with no ".", ".." or repeated slash. Works on the text
 * alone, and so ignores symbolic links.
 */
char *path_absolute(const char *base, const char *path);

/* Returns the rest of `path` ("" or "/...") if it is `top` or lies beneath it, or else NULL. */
const char *path_within(const char *path, const char *top);

/* Whether ".." comes only at the start of a path. Later on, a link could change its meaning. */
bool path_climbs_only_at_start(const char *path);

/* Returns the directory that holds an absolute path. */
char *path_parent(const char *path);

/* Returns whether `path` is /dev/stdout, /dev/stderr or lies in /dev/fd, by its text alone. */
bool path_is_descriptor(const char *path);

/* Returns the first program of this name in the absolute directories of PATH, or NULL. */
char *program_find(const char *name);
