/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The privileged side of a sandbox: its cgroup, and its tables in the kernel. It parses no policy
 * and runs nothing. Each lease has a record on disk that its holder keeps locked, so whatever a
 * killed holder leaves is found and cleared by the next. These functions log their own failures.
 */
#pragma once

#include "base/user.h"
#include "kernel/kernel.h"

#define ID_SIZE sizeof("4f2a9c")
#define TMPDIR_PREFIX "/tmp/.cordon-"

struct lease {
	char id[ID_SIZE];
	char *cgroup, *tmpdir;
	uint64_t cgroup_id;
	uid_t uid;
	gid_t gid;
	int record, ring;
	struct kernel kernel;
};

#define LEASE_NONE                                                                                 \
	{                                                                                          \
		.record = -EBADF, .ring = -EBADF, .kernel = KERNEL_CLOSED                          \
	}

/* Readies the kernel, and makes an empty cgroup and a private temporary directory. */
int lease_acquire(const struct user *user, struct lease *lease);

/* Puts the policy in force. Of `sandbox`, only what the policy decides need be set. */
int lease_publish(struct lease *lease, struct sandbox sandbox, const struct tables *tables);

int lease_admit(const struct lease *lease, pid_t pid);

/* Kills all in the sandbox. Its policy stays in force. */
int lease_kill(const struct lease *lease);

/* Kills, and then removes every trace. What cannot be killed stays confined. */
void lease_release(struct lease *lease);

/* Removes everything from the kernel, unless a sandbox exists. */
int leases_unload(void);
