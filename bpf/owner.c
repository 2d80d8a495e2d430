// SPDX-License-Identifier: GPL-2.0-only
/*
 * Terminals, file systems, IPC objects and the like do not record the cgroup that made them, so
 * this map does, by kernel address. Whoever sets an owner also hooks the object's end and forgets
 * it.
 */

#include "cordon.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 18);
	__type(key, __u64);
	__type(value, __u64);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} owners SEC(".maps");

__hidden __u64 owner_of(const void *object)
{
	const __u64 *owner = bpf_map_lookup_elem(&owners, &object);

	return owner ? *owner : 0;
}

static __always_inline void uncount(__u64 owner)
{
	struct sandbox *sandbox = bpf_map_lookup_elem(&sandboxes, &owner);

	if (sandbox)
		__sync_fetch_and_add(&sandbox->owned, -1);
}

__noinline int owner_set(struct sandbox *sandbox, __u64 object)
{
	__u64 previous = owner_of((void *)object), id;

	if (!sandbox)
		return -EPERM;
	id = sandbox->cgroup;
	if (previous == id)
		return 0;
	if (sandbox->owned >= MAX_OWNED || bpf_map_update_elem(&owners, &object, &id, BPF_ANY))
		return refuse_plainly(sandbox, OP_PRIVILEGE, WALL_QUOTA, NULL, -ENOSPC);
	__sync_fetch_and_add(&sandbox->owned, 1);
	uncount(previous);
	return 0;
}

__noinline int owner_forget(__u64 object)
{
	__u64 owner = owner_of((void *)object);

	if (owner && !bpf_map_delete_elem(&owners, &object))
		uncount(owner);
	return 0;
}
