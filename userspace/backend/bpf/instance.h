/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The privileged side of a sandbox: its cgroup, and its slot in the kernel. This code parses no
 * policy and runs no program. The daemon calls it for its clients, and root's `run` calls it
 * directly if there is no daemon. These functions log their failures unless they say otherwise.
 */
#pragma once

#include "backend/bpf/instance_record.h"
#include "backend/bpf/kernel.h"
#include "policy/model/limits.h"

/* Checks the host, loads the programs if need be, and removes stale sandboxes. */
int instances_open_kernel(struct kernel *ret);

struct create_params {
	struct sandbox_config config;
	struct limits limits;
	const struct tables *tables;
	const struct rule_names *rule_names;
	int child; /* a pidfd of the process that will execute the command */
	uid_t caller;
	const char *origin; /* the caller's cgroup */
	uint32_t max_owned; /* how many terminals, mounts and IPC objects the sandbox may own */
	bool trusted;       /* the caller is root, outside every sandbox */
};

/* Makes the cgroup, puts the policy in force, and moves the child in. */
int instance_start(const struct kernel *kernel, struct instance *instance,
                   const struct create_params *params);

/* Replaces the rules of a running sandbox. */
int instance_update(const struct kernel *kernel, const struct instance *instance,
                    const struct tables *tables, const struct rule_names *rule_names);

/* Changes who may reach the servers of a running sandbox. */
void instance_set_listen(const struct kernel *kernel, const struct instance *instance,
                         enum listen_mode listen);

/* Returns the instance's entry in the `sandboxes` map, or NULL if it has none. */
struct sandbox *instance_sandbox(const struct kernel *kernel, const struct instance *instance);

/* Opens the instance's cgroup, or returns -ENOENT if it has none. Does not log. */
int instance_open_cgroup(const struct instance *instance);

/* Opens that cgroup's cgroup.kill likewise. */
int instance_open_kill_file(const struct instance *instance);

/*
 * Kills the sandbox's processes, and removes every trace of it. Returns false if some survive; they
 * stay confined. With `in_background`, it does not wait for the TMPDIR to be removed.
 */
bool instance_destroy(const struct kernel *kernel, const struct instance *instance,
                      bool in_background);

/* Removes everything from the kernel, unless a sandbox exists. `force` is for detach_prepare(). */
int instances_unload(bool force);
