// SPDX-License-Identifier: GPL-2.0-only
/*
 * A guard allows files that no host mount shows, since containers and services have file systems of
 * their own. But a user can keep a file system after the host has unmounted it, in a mount
 * namespace or through an open directory. So just before an unmount, we record each file system
 * that a guard's rules cover any part of. That guard then refuses the files in it that have no
 * canonical path.
 */

#include "fs/file.h"

#define MAX_UNMOUNT_STEPS (1 << 18)

/*
 * Maps a superblock's address to the attached_bit() of each guard whose rules covered part of it.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 17);
	__type(key, __u64);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} guarded_supers SEC(".maps");

/* A depth-first walk over the mount that is being unmounted and those beneath it. */
struct unmount_walk {
	__u32 index; /* of the guard */
	struct mount *top, *parent;
	struct list_head *next; /* among the children of `parent`; NULL before the first step */
	int result;
};

/* These file systems make mounts that the kernel itself expires, which no hook sees. */
static __always_inline bool may_expire(unsigned long magic)
{
	return magic == NFS_SUPER_MAGIC || magic == CIFS_SUPER_MAGIC || magic == SMB2_SUPER_MAGIC ||
	       magic == AFS_FS_MAGIC;
}

__noinline int unmount_was_guarded(struct sandbox *guard, __u64 sb)
{
	const __u32 *guards = bpf_map_lookup_elem(&guarded_supers, &sb);

	return !guard || (guards && (*guards & attached_bit(guard))) ||
	       may_expire(KERNEL_READ((struct super_block *)sb, s_magic));
}

__noinline int unmount_forget(__u64 sb)
{
	bpf_map_delete_elem(&guarded_supers, &sb);
	return 0;
}

static __always_inline int unmount_record(__u32 index, __u64 mount)
{
	struct path_query query = {.path.dentry = KERNEL_READ((struct mount *)mount, mnt.mnt_root),
	                           .access = ACCESS_WRITE,
	                           .directory = true};
	__u64 sb = (__u64)KERNEL_READ((struct mount *)mount, mnt.mnt_sb);
	struct sandbox *guard = attached_at(index);
	__u32 none = 0, *guards;
	int status;

	if (!guard)
		return 0;
	setup_find_host(guard);
	status = canonical_path_match(guard, &query);
	if (status == CANONICAL_PATH_NONE ||
	    (status == CANONICAL_PATH_FOUND && !query.result.restriction &&
	     !query.result.subtree_hash))
		return 0;
	bpf_map_update_elem(&guarded_supers, &sb, &none, BPF_NOEXIST);
	guards = bpf_map_lookup_elem(&guarded_supers, &sb);
	if (!guards)
		return -ENOMEM;
	__sync_fetch_and_or(guards, 1U << index % MAX_ATTACHED);
	return 0;
}

/* The walk takes no lock. It starts over when a mount turns out to have another parent. */
static long visit_unmounted(__u32 round, void *context)
{
	struct unmount_walk *walk = *(struct unmount_walk **)context;
	struct mount *parent = walk->parent, *mount = walk->top;

	if (walk->next == children_of(parent)) {
		if (parent == walk->top) {
			walk->result = 0;
			return LOOP_STOP;
		}
		walk->parent = KERNEL_READ(parent, mnt_parent);
		walk->next = walk->parent == parent ? NULL : KERNEL_READ(parent, mnt_child.next);
		return LOOP_NEXT;
	}
	if (walk->next) {
		mount = kernel_container(walk->next, struct mount, mnt_child);
		if (KERNEL_READ(mount, mnt_parent) != parent) {
			walk->next = NULL;
			return LOOP_NEXT;
		}
	}
	walk->parent = mount;
	walk->next = KERNEL_READ(mount, mnt_mounts.next);
	return stop_if(unmount_record(walk->index, (__u64)mount));
}

__noinline int unmount_record_tree(struct unmount_walk *walk)
{
	if (!walk)
		return -EBUSY;
	walk->next = NULL;
	walk->result = -EBUSY;
	repeat(MAX_UNMOUNT_STEPS, visit_unmounted, &walk);
	return walk->result;
}

/* Before the host drops a mount, each guard records it, so that its rules hold on a user's copy. */
HOOK(sb_umount, struct vfsmount *target)
{
	struct mount *top = kernel_container(untyped(target), struct mount, mnt);
	struct unmount_walk walk = {.top = top, .parent = top};

	/* Nothing propagates from a user's mount namespace to the host's, whose level is 0. */
	if (KERNEL_READ(top, mnt_ns, user_ns, level))
		return 0;
#pragma nounroll
	for (__u32 index = 0; index < MAX_ATTACHED; index++) {
		const struct sandbox *sandbox = attached_at(index);

		if (!sandbox || !sandbox->config.guard)
			continue;
		walk.index = index;
		if (unmount_record_tree(&walk))
			return -EBUSY;
	}
	return 0;
}
