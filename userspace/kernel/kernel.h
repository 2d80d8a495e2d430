/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The kernel's side of cordon: one set of programs and maps for the whole host, pinned, so that
 * enforcement depends on no process. Functions in kernel/ log their own failures.
 */
#pragma once

#include "base/log.h"
#include "tables.h"

#define VMLINUX_BTF "/sys/kernel/btf/vmlinux"
#define BPFFS "/sys/fs/bpf"
#define PIN_ROOT BPFFS "/cordon"

struct kernel {
	int sandboxes, policies, rings, doors;
};

#define KERNEL_CLOSED                                                                              \
	{                                                                                          \
		-EBADF, -EBADF, -EBADF, -EBADF                                                     \
	}

/* host.c: what can be told without loading anything. Each failure says how to mend it. */
int host_check(void);

/* Where the cgroup v2 hierarchy is mounted, or NULL. */
const char *host_cgroup_root(void);

/* load.c. The caller keeps other loaders out. */

/* Loads and pins this build's programs unless they are there. */
int kernel_open(struct kernel *ret);

/* Opens the maps if they are there. Loads nothing and logs nothing. */
int kernel_peek(struct kernel *ret);
void kernel_close(struct kernel *kernel);
int kernel_unload(void);

/* publish.c */

/* Binds sandbox->cgroup from now on. Returns the descriptor of the sandbox's ring. */
int kernel_publish(const struct kernel *kernel, const struct sandbox *sandbox,
                   const struct tables *tables);

/* Only for a cgroup that is empty. Does nothing for one that was never published. */
void kernel_withdraw(const struct kernel *kernel, uint64_t cgroup);

/* How many of a sandbox's events have found no room so far. */
uint64_t kernel_lost(const struct kernel *kernel, uint64_t cgroup);

/* reader.c: the ring buffer */

struct reader;

/* `size` covers the record's texts. */
typedef void record_fn(const struct record *record, size_t size, void *context);

int reader_open(int fd, struct reader **ret);
void reader_close(struct reader *reader);

/* Hands over a bounded number of records, so that a flood starves nothing. True if more may wait.
 */
bool reader_drain(struct reader *reader, record_fn *handle, void *context);
