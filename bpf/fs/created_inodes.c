// SPDX-License-Identifier: GPL-2.0-only
/*
 * In a scratch directory a sandbox may change only the files that it created, and a hide rule
 * spares those. BPF inode storage is
 * lost when an inode is evicted from the cache, so files are recorded in a hash map, by device,
 * inode number and generation.
 *
 * The hook that allows a creation runs before the inode exists. So it stores the dentry in
 * pending_creates, and the d_instantiate hook records the inode.
 */

#include "fs/file.h"

#define ROOM_TRIES 8

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4 * MAX_CREATED_INODES);
	__type(key, struct inode_key);
	__type(value, struct owner);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} created_inodes SEC(".maps");

/* Maps a thread to the dentry that it may now create. Evicting one can only cause a refusal. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, __u64);
} pending_creates SEC(".maps");

static __always_inline struct inode_key key_of(__u64 address)
{
	struct inode *inode = (void *)address;

	return (struct inode_key){
		.number = KERNEL_READ(inode, i_ino),
		.device = KERNEL_READ(inode, i_sb, s_dev),
		.generation = KERNEL_READ(inode, i_generation),
	};
}

__noinline int created_by(struct sandbox *sandbox, __u64 inode)
{
	struct inode_key key = key_of(inode);

	return sandbox && inode &&
	       owner_includes(bpf_map_lookup_elem(&created_inodes, &key), sandbox);
}

/* The only way to learn whether the map is full is to insert a key. No file has device 0. */
__noinline int created_inodes_has_room(struct sandbox *sandbox)
{
	struct inode_key key = {};
	struct owner nobody = {};

	if (!sandbox || sandbox->created_inodes >= MAX_CREATED_INODES)
		return false;
	/* The allocator's cache can be empty for a moment, until an interrupt refills it. */
	for (int i = 0; i < ROOM_TRIES; i++) {
		/* Before 6.4 only the low half of the result is set. */
		int result = (int)bpf_map_update_elem(&created_inodes, &key, &nobody, BPF_NOEXIST);

		/* With EEXIST, another task's probe has just found room. */
		if (!result || result == -EEXIST) {
			bpf_map_delete_elem(&created_inodes, &key);
			return true;
		}
	}
	return false;
}

__noinline int created_inodes_remove(__u64 inode)
{
	struct inode_key key = key_of(inode);
	const struct owner *owner = bpf_map_lookup_elem(&created_inodes, &key);
	struct sandbox *sandbox = owner ? owner_sandbox(owner) : NULL;

	if (owner && !bpf_map_delete_elem(&created_inodes, &key) && sandbox)
		__sync_fetch_and_add(&sandbox->created_inodes, -1);
	return 0;
}

__noinline int created_inodes_add(__u64 inode)
{
	struct inode_key key = key_of(inode);
	struct owner owner = {};
	struct sandbox *sandbox = owner_current(&owner) ? owner_sandbox(&owner) : NULL;

	if (!sandbox || created_by(sandbox, inode))
		return 0;
	created_inodes_remove(inode);
	if (!bpf_map_update_elem(&created_inodes, &key, &owner, BPF_NOEXIST))
		__sync_fetch_and_add(&sandbox->created_inodes, 1);
	return 0;
}

__noinline int created_inodes_expect(__u64 dentry)
{
	__u64 thread = bpf_get_current_pid_tgid();

	bpf_map_update_elem(&pending_creates, &thread, &dentry, BPF_ANY);
	return 0;
}

/*
 * A pending entry outlives a failed creation, and the dentry's memory may since have been reused
 * for someone else's file. So call this only for hashed dentries, which only a creation
 * instantiates.
 */
__noinline int created_inodes_instantiate(__u64 dentry, __u64 inode)
{
	__u64 thread = bpf_get_current_pid_tgid();
	const __u64 *pending = bpf_map_lookup_elem(&pending_creates, &thread);

	if (!pending || *pending != dentry)
		return 0;
	bpf_map_delete_elem(&pending_creates, &thread);
	return created_inodes_add(inode);
}

__noinline int created_inodes_getxattr(__u64 inode, __u64 digits)
{
	char text[4] = {};
	__u32 slot = 0;

	bpf_probe_read_kernel(text, sizeof(text), (void *)digits);
	for (unsigned i = 0; i < sizeof(text); i++)
		slot = 10 * slot + (text[i] - '0');
	return created_by(array_lookup(&sandboxes, slot), inode) ? -CREATED_ERRNO : 0;
}
