/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which policies apply to a process or a socket, and which objects belong to each. Several policies
 * can apply at once, such as a run inside a slice under a guard. Each is a layer, and every layer
 * must allow an operation.
 */
#pragma once

#include "core/cache.h"

/* The slots of the policies that apply to a cgroup: 16 bits each, the innermost first. */
struct layers {
	__u64 low, high;
};

#define LAYERS_CACHE_SIZE 4096

/* An entry of layers_cache. It is valid while host_state.generation is unchanged. */
struct layers_cache_entry {
	__u64 sequence;
	__u64 cgroup_id, generation;
	struct layers layers;
};

struct layers_cache_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, LAYERS_CACHE_SIZE);
	__type(key, __u32);
	__type(value, struct layers_cache_entry);
};

extern struct layers_cache_map layers_cache SEC(".maps");

/* Fills `layers` from the cache. Returns false on a miss, and `layers` is then garbage. */
static __always_inline bool layers_cache_lookup(struct layers *layers, __u64 cgroup_id)
{
	const struct layers_cache_entry *entry =
		array_lookup(&layers_cache, cgroup_id % LAYERS_CACHE_SIZE);
	const volatile struct host_state *state = array_lookup(&host, 0);
	__u64 sequence;

	if (!state || !entry)
		return false;
	sequence = seq_read_begin(&entry->sequence);
	*layers = entry->layers;
	return entry->cgroup_id == cgroup_id && entry->generation == state->generation &&
	       seq_read_valid(&entry->sequence, sequence);
}

/* Like layers_cache_lookup(), but also fails if the slots do not fit in one register. */
static __always_inline bool layers_cached_slots(__u64 cgroup_id, __u64 *ret)
{
	struct layers layers;

	if (!layers_cache_lookup(&layers, cgroup_id) || layers.high)
		return false;
	*ret = layers.low;
	return true;
}

/* layers.c */

/* These find the layers of the current task, or of the cgroup at a kernel address. */
int layers_of_current(struct layers *layers);
int layers_of_cgroup(struct layers *layers, __u64 cgroup);

/* Whether a sandbox is one of a cgroup's layers. */
int sandbox_has_cgroup(struct sandbox *wanted, __u64 cgroup);

/* Removes the innermost layer and returns its sandbox, or NULL if none is left. */
static __always_inline struct sandbox *layers_pop(struct layers *layers)
{
	__u32 slot = layers->low & 0xffff;

	layers->low = layers->low >> 16 | layers->high << 48;
	layers->high >>= 16;
	return slot ? array_lookup(&sandboxes, slot) : NULL;
}

/* The attached policy that is in force at an index, or NULL. */
static __always_inline struct sandbox *attached_at(__u32 index)
{
	const volatile struct host_state *state = array_lookup(&host, 0);
	struct sandbox *sandbox =
		state ? array_lookup(&sandboxes, SLOT_ATTACHED(index, state->generation & 1))
		      : NULL;

	return sandbox && sandbox->id ? sandbox : NULL;
}

/* Returns an attached policy's bit in a bitmask of policies. A reload does not change it. */
static __always_inline __u32 attached_bit(const struct sandbox *sandbox)
{
	return 1U << ATTACHED_INDEX(sandbox->slot) % MAX_ATTACHED;
}

/*
 * Evaluates `expression` for each layer, with the variable `sandbox` set to it. Returns the first
 * result that is not 0. This consumes `layers`.
 */
#define check_layers(layers, expression)                                                           \
	({                                                                                         \
		int result_ = 0;                                                                   \
		_Pragma("nounroll") for (int i_ = 0; i_ < MAX_LAYERS; i_++)                        \
		{                                                                                  \
			struct sandbox *sandbox = layers_pop(layers);                              \
			if (!sandbox || (result_ = (expression)))                                  \
				break;                                                             \
		}                                                                                  \
		result_;                                                                           \
	})

/* check_layers() over the layers of the current task's cgroup. */
#define check_current_layers(expression)                                                           \
	({                                                                                         \
		struct layers layers_ = {};                                                        \
		layers_of_current(&layers_);                                                       \
		check_layers(&layers_, expression);                                                \
	})

/*
 * check_policies() skips the layers from which the current task is exempt. check_sandboxes() also
 * skips guards.
 */
#define check_policies(expression)                                                                 \
	check_current_layers(applies_to_current(sandbox) ? (expression) : 0)
#define check_sandboxes(expression)                                                                \
	check_current_layers(!sandbox->config.guard && applies_to_current(sandbox) ? (expression)  \
	                                                                           : 0)

/* task/setup.c */

/*
 * Whether a task is exempt from an attached policy: systemd is still setting it up as a service, or
 * the policy is a guard that exempts the task's effective user.
 */
int is_exempt(struct sandbox *sandbox, __u64 task);

/* Records PID 1's namespaces in an attached policy, unless that has been done. */
int setup_find_host(struct sandbox *sandbox);

/*
 * Called on each execve(). Returns 1 if it ends systemd's set-up of a service, 0 if not, or a
 * negative errno with which execve() must fail.
 */
int setup_ends(__u64 program);

/* Refuses a task that has left a policy's cgroup while its set-up was exempt. */
int setup_check_cgroup(void);

/* Called for each new task. Copies the parent's record of the policies that it must not leave. */
int setup_inherit(__u64 child);

/* Whether one of the current task's layers is enforced on it, as opposed to exempting it. */
static __always_inline bool applies_to_current(struct sandbox *sandbox)
{
	return sandbox->attached ? !is_exempt(sandbox, (__u64)current_task())
	                         : !sandbox->setting_up;
}

/*
 * Whether a task is inside a sandbox. An exempt task counts as outside, or the sandbox could ptrace
 * it and act with its exemption.
 */
static __always_inline bool sandbox_has_task(struct sandbox *sandbox, struct task_struct *task)
{
	return sandbox_has_cgroup(sandbox, (__u64)KERNEL_READ(task, cgroups, dfl_cgrp)) &&
	       !(sandbox->attached && is_exempt(sandbox, (__u64)untyped(task)));
}

/* A socket keeps the cgroup of the process that made it, or of the listener that accepted it. */
static __always_inline __u64 cgroup_of_socket(struct sock *sk)
{
	return (__u64)KERNEL_READ(sk, sk_cgrp_data.cgroup);
}

/* Whether a socket belongs to a sandbox. */
static __always_inline bool sandbox_has_socket(struct sandbox *sandbox, struct sock *sk)
{
	return sandbox_has_cgroup(sandbox, cgroup_of_socket(sk));
}

/* owner.c: which sandboxes created a kernel object. */

/* Fills a zeroed `owner` with the current task's sandboxes. Returns false if it is in none. */
int owner_current(struct owner *owner);

/* Makes the current task's sandboxes the owner of an object. Returns 0 or a negative errno. */
int owner_set(__u64 object);

/* Removes an object's owner. Must be called when the object is freed. */
int owner_clear(__u64 object);

/* Returns an object's owner, or NULL if no sandbox created it. */
__hidden const struct owner *owner_of(const void *object);

/* Returns the owner's innermost sandbox, or NULL if that has ended. */
static __always_inline struct sandbox *owner_sandbox(const struct owner *owner)
{
	struct sandbox *sandbox = array_lookup(&sandboxes, owner->slot);

	return sandbox && sandbox->id == owner->ids[0] ? sandbox : NULL;
}

static __always_inline bool owner_includes(const struct owner *owner, const struct sandbox *sandbox)
{
	/* Keep this test out of the loop condition, or clang 19 reads an uninitialised register. */
	if (!owner || !sandbox->id)
		return false;
	for (int i = 0; i < MAX_LAYERS; i++)
		if (owner->ids[i] == sandbox->id)
			return true;
	return false;
}

/* Whether an object was created inside a sandbox, or inside one nested in it. */
static __always_inline bool owns(const struct sandbox *sandbox, const void *object)
{
	return owner_includes(owner_of(object), sandbox);
}
