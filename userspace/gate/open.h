/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that read or write a file's contents by its name. Each gate_*() returns as a handler
 * does. */
#pragma once

#include "gate/resolve.h"

/* Checks a file and opens it. Returns the gate's descriptor, or a negative errno. */
int open_existing(struct call *call, const struct file *file, int flags);

long gate_open(struct call *call, int dirfd, uint64_t path, int flags, mode_t mode);

/*
 * A lock lasts until the last descriptor of the open file is closed. This waits until the gate has
 * closed its own, so that the caller's close() releases the lock at once.
 */
long gate_flock(void);

long gate_truncate(struct call *call, uint64_t path, off_t length);
long gate_inotify_add_watch(struct call *call, int fd, uint64_t path, uint32_t mask);
