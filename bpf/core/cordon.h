/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What every file in bpf/ needs: the main maps, the HOOK macro, and how to refuse and report.
 *
 * The programs run for every task on the host. A hook finds the policies that apply to the task's
 * cgroup (core/layers.h), and checks the operation against each, the innermost first. If a check
 * cannot be completed, it refuses.
 *
 * Functions declared __noinline are BPF global functions. The verifier checks each once per
 * program, however many callers it has. In return, their arguments must be scalars or plain memory
 * that may be NULL. A kernel pointer is therefore passed as a __u64 or inside a structure, and is
 * read with KERNEL_READ(). The deepest call chains use nearly all of the 512 bytes of BPF stack.
 */
#pragma once

#include "abi.h"
#include "tables.h"

#include "core/compat.h"

#include <bpf/bpf_tracing.h>
#include <linux/errno.h>

#define MAX_ERRNO 4095

/* A full memory barrier. BPF has no barrier instruction, so this uses an atomic exchange. */
#define memory_barrier(word) ((void)__sync_lock_test_and_set(word, 0))

/*
 * These order loads, and stores. x86 reorders neither, so there a compiler barrier is enough. On
 * arm64 an exchange orders all, but an atomic addition whose result is unused orders nothing.
 */
#ifdef __TARGET_ARCH_x86
#define read_barrier() barrier()
#else
#define read_barrier()                                                                             \
	({                                                                                         \
		barrier();                                                                         \
		memory_barrier(&(__u64){0});                                                       \
		barrier();                                                                         \
	})
#endif
#define write_barrier() read_barrier()

struct sandboxes_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__type(value, struct sandbox);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
};

struct state_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct host_state);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
};

struct rows_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_INNER_MAP | BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(union row));
};

struct policies_map {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
	__array(values, struct rows_map);
};

extern struct sandboxes_map sandboxes SEC(".maps");
extern struct state_map host SEC(".maps");
extern struct policies_map policies SEC(".maps");

/*
 * Looks up an index in an array map. Linux 6.1 accepts no map key or value that lies behind a
 * global function's argument, so the key is copied to the stack.
 */
static __always_inline void *array_lookup(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* Returns the address of the current task's cgroup. */
static __always_inline __u64 current_cgroup(void)
{
	return (__u64)KERNEL_READ(current_task(), cgroups, dfl_cgrp);
}

/* Returns PID 1 of the initial PID namespace. */
static __always_inline struct task_struct *pid1_task(void)
{
	return KERNEL_READ(current_task(), thread_pid, numbers[0].ns, child_reaper);
}

/* Returns the file behind one of the current task's descriptors. No reference is taken. */
static __always_inline struct file *current_file(int fd)
{
	struct file **files = KERNEL_READ(current_task(), files, fdt, fd);

	return (struct file *)kernel_load(files + fd, sizeof(void *));
}

/* Returns a cgroup's ancestor at `level`, where 0 is the root, or NULL if it is not that deep. */
static __always_inline struct cgroup *cgroup_ancestor(struct cgroup *cgroup, __u32 level)
{
	struct cgroup **ancestors =
		(void *)cgroup + bpf_core_field_offset(struct cgroup, ancestors);

	if (level > (__u32)KERNEL_READ(cgroup, level))
		return NULL;
	return (struct cgroup *)kernel_load(ancestors + level, sizeof(void *));
}

/* Proves to the verifier that a hook returns 0 or a negative errno. */
static __always_inline int lsm_result(long result)
{
	barrier_var(result);
	if (result < -MAX_ERRNO)
		return -EPERM;
	barrier_var(result);
	if (result > 0)
		return -EPERM;
	return (int)result;
}

/* Defines an LSM program. Its prototype belongs in userspace/backend/bpf/hooks.c too. */
#define HOOK_AS(program, hook, ...)                                                                \
	static __always_inline int on_##program(unsigned long long *ctx);                          \
	SEC("lsm/" #hook) int program(unsigned long long *ctx)                                     \
	{                                                                                          \
		return lsm_result(on_##program(ctx));                                              \
	}                                                                                          \
	static __always_inline int BPF_PROG(on_##program, ##__VA_ARGS__)

#define HOOK(hook, ...) HOOK_AS(hook, hook, ##__VA_ARGS__)

/* percpu_buf.c: working memory for data that does not fit on the BPF stack. */

#define PERCPU_BUF_SIZE 4000

struct percpu_buf {
	__u64 busy;
	__u64 spare_key; /* the key in spare_bufs, or 0 for a CPU's own buffer */
	__u64 data[(PERCPU_BUF_SIZE - 16) / 8];
};

/* Returns a buffer for the caller's exclusive use, or NULL. It is not cleared. */
__hidden struct percpu_buf *percpu_buf_get(void);

/* Releases a buffer from percpu_buf_get(). */
__hidden void percpu_buf_put(struct percpu_buf *buf);

/* report.c */

/* Like the kernel's struct path, but with the whole struct mount. */
struct mount_path {
	struct mount *mount; /* may be NULL */
	struct dentry *dentry;
};

/* What a hook knows about an event. report() adds the task, and turns it into a struct record. */
struct event {
	struct mount_path path, other_path;
	struct endpoint endpoint;
	const char *detail;
	__u32 detail_length; /* set if `detail` is not NUL-terminated */
	__u32 rule;
	__u32 target_pid;
	__u8 op, protocol;
	bool always_enforced; /* refused in audit mode too */
	bool no_task;         /* the current task did not cause the event */
};

/* Counts an event and writes it to the sandbox's ring buffer. Always returns 0. */
int report(struct sandbox *sandbox, struct event *event, __u64 verdict);

/* Whether audit or learn mode allows what `rule` refuses. */
static __always_inline bool mode_allows(const struct sandbox *sandbox, __u32 rule)
{
	return sandbox->config.mode == MODE_AUDIT ||
	       (sandbox->config.mode == MODE_LEARN && is_unlisted_rule(rule));
}

/* Reports a refusal. Returns `error`, or 0 if the sandbox's mode allows the operation. */
static __always_inline int refuse(struct sandbox *sandbox, struct event *event, int error)
{
	if (!event->always_enforced && mode_allows(sandbox, event->rule)) {
		report(sandbox, event, VERDICT_WOULD_DENY);
		return 0;
	}
	report(sandbox, event, VERDICT_DENY);
	return error;
}

/* Like refuse(), for a built-in rule and an event with no path or address. */
static __always_inline int refuse_builtin(struct sandbox *sandbox, enum op op,
                                          enum builtin_rule builtin, const char *detail, int error)
{
	struct event event = {.op = op, .rule = builtin, .detail = detail};

	return refuse(sandbox, &event, error);
}
