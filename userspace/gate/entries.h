/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that make, remove and move names. Each gate_*() returns as a handler does. */
#pragma once

#include "gate/resolve.h"

/*
 * A check of a name holds only while nothing is renamed. Whoever checks a name and then acts on it
 * holds this for reading, and rename() holds it for writing.
 */
extern pthread_rwlock_t names_lock;

/* A path argument, and the directory that it starts from. */
struct path_argument {
	int dirfd;
	uint64_t address;
};

/* The mode that the kernel would give the caller's new file in this directory. */
mode_t apply_umask(struct call *call, const struct file *directory, mode_t mode);

/*
 * Whether the file at a name is the one that the gate has just made there. Another process may have
 * renamed its own to that name. Such a file is older, and the rename has set its ctime. The
 * latter shows even if a file server's clock is wrong.
 */
bool file_is_new(const struct file *file, const struct timespec *since);

/* Makes a directory if `mode` has S_IFDIR, or else what mknod() does. */
long gate_mknod(struct call *call, struct path_argument path, mode_t mode);
long gate_symlink(struct call *call, uint64_t target, struct path_argument path);
long gate_unlink(struct call *call, struct path_argument path, int flags);
long gate_rename(struct call *call, struct path_argument from, struct path_argument to,
                 unsigned flags);
long gate_link(struct call *call, struct path_argument from, struct path_argument to, int flags);
