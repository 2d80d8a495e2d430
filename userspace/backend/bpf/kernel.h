/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The BPF programs and maps are loaded once for the whole host, and pinned, so that enforcement
 * depends on no process. A `struct kernel` is one process's handle on those maps.
 */
#pragma once

#include "abi.h"
#include "base/log.h"

#define VMLINUX_BTF "/sys/kernel/btf/vmlinux"
#define BPFFS "/sys/fs/bpf"
#define PIN_ROOT BPFFS "/cordon"

struct kernel {
	int policies, rings, runs, names, proxy_listeners, created_inodes;
	int ring_shares; /* negative until a build that has this map is loaded */
	/* These two maps are shared with the kernel by mmap(). A child does not inherit them. */
	struct sandbox *sandboxes;
	struct host_state *state;
};

#define KERNEL_CLOSED                                                                              \
	{                                                                                          \
		.policies = -EBADF, .rings = -EBADF, .runs = -EBADF, .names = -EBADF,              \
		.proxy_listeners = -EBADF, .created_inodes = -EBADF, .ring_shares = -EBADF         \
	}
