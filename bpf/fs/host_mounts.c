// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds where the host has mounted a file system, by walking the host's mount tree,
 * which no sandbox can change. The result is cached per superblock until namespace_version()
 * changes.
 */

#include "fs/canonical_path.h"

#define MOUNT_CACHE_SIZE 1024
#define MAX_MOUNT_STEPS (1 << 18)
#define COVER_TRIES 4

/* An entry of mount_cache. */
struct mount_cache_entry {
	__u64 sequence;
	__u64 namespace_id, version;
	struct super_block *sb;
	struct host_mounts host_mounts;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MOUNT_CACHE_SIZE);
	__type(key, __u32);
	__type(value, struct mount_cache_entry);
} mount_cache SEC(".maps");

static long climb_to_root(__u32 round, void *context)
{
	struct host_mount_search *search = *(struct host_mount_search **)context;
	struct dentry *dentry = search->ancestor;

	if (dentry == search->root)
		return LOOP_STOP;
	search->budget--;
	/* This can be the eighth frame of the stack, which leaves none for KERNEL_READ(). */
	search->ancestor = BPF_CORE_READ(dentry, d_parent);
	return search->ancestor == dentry ? LOOP_STOP : LOOP_NEXT;
}

/* Adds a mount to the result if it is of the file system that is being searched for. */
static __always_inline void consider(struct host_mount_search *search, struct mount *mount)
{
	struct host_mount_search *context = search;
	__u64 count;

	search->seen++;
	if (KERNEL_READ(mount, mnt_mountpoint) == search->dentry)
		search->cover = mount;
	if (KERNEL_READ(mount, mnt.mnt_sb) != search->sb)
		return;
	search->root = KERNEL_READ(mount, mnt.mnt_root);
	if (search->root != KERNEL_READ(mount, mnt.mnt_sb, s_root))
		bind_roots_add(&search->found.roots, search->root);
	if (search->narrow) {
		search->ancestor = search->dentry;
		repeat(MAX_DEPTH, climb_to_root, &context);
		if (search->ancestor != search->root)
			return;
	}
	count = search->found.count++;
	barrier_var(count);
	if (count < MAX_HOST_MOUNTS)
		search->found.mounts[count] = mount;
}

/* One step of a depth-first walk. Mounts are freed by RCU, so a stale pointer is safe to read. */
static long visit_mount(__u32 round, void *context)
{
	struct host_mount_search *search = *(struct host_mount_search **)context;
	struct mount *parent = search->parent, *mount;

	search->budget--;
	if (search->next == children_of(parent)) {
		search->parent = KERNEL_READ(parent, mnt_parent);
		search->next = KERNEL_READ(parent, mnt_child.next);
		search->done = search->parent == parent;
		return search->done ? LOOP_STOP : LOOP_NEXT;
	}
	mount = kernel_container(search->next, struct mount, mnt_child);
	if (KERNEL_READ(mount, mnt_parent) != parent)
		return LOOP_STOP;
	consider(search, mount);
	search->parent = mount;
	search->next = KERNEL_READ(mount, mnt_mounts.next);
	return LOOP_NEXT;
}

/*
 * Walks the whole mount tree without a lock. Returns true if it saw as many mounts as the namespace
 * has, and so missed none. With `narrow`, it keeps only the mounts whose root is an ancestor of the
 * dentry.
 */
static __always_inline bool scan(struct host_mount_search *search, bool narrow)
{
	struct host_mount_search *context = search;
	struct mnt_namespace *ns = search->ns;
	struct mount *root = KERNEL_READ(ns, root);

	search->narrow = narrow;
	search->done = false;
	search->cover = NULL;
	search->seen = 0;
	search->found.count = 0;
	search->found.roots = (struct bind_roots){};
	search->parent = root;
	search->next = KERNEL_READ(root, mnt_mounts.next);
	consider(search, root);
	repeat(MAX_MOUNT_STEPS, visit_mount, &context);
	read_barrier();
	return search->done && search->parent == root &&
	       search->seen == namespace_size(ns, false) &&
	       search->version == namespace_version(ns, false);
}

static __always_inline bool cache_lookup(struct mount_cache_entry *entry,
                                         struct host_mount_search *search, __u64 id)
{
	__u64 sequence = seq_read_begin(&entry->sequence);

	if (entry->namespace_id != id || entry->version != search->version ||
	    entry->sb != search->sb)
		return false;
	search->found = entry->host_mounts;
	return seq_read_valid(&entry->sequence, sequence);
}

static __always_inline void cache_store(struct mount_cache_entry *entry,
                                        struct host_mount_search *search, __u64 id)
{
	if (!seq_write_trylock(&entry->sequence))
		return;
	entry->namespace_id = id;
	entry->version = search->version;
	entry->sb = search->sb;
	entry->host_mounts = search->found;
	seq_write_unlock(&entry->sequence);
}

__noinline int host_mounts_find(struct host_mount_search *search, __u64 namespace_id)
{
	struct dentry *dentry;
	struct mount_cache_entry *entry;

	if (!search)
		return -EINVAL;
	dentry = search->dentry;
	search->sb = KERNEL_READ(dentry, d_sb);
	entry = array_lookup(&mount_cache,
	                     hash_pointer(search->sb, namespace_id, MOUNT_CACHE_SIZE));
	if (!entry)
		return -EINVAL;

	if (!cache_lookup(entry, search, namespace_id)) {
		if (!scan(search, false))
			return -EAGAIN;
		cache_store(entry, search, namespace_id);
	}
	/* If the file system has too many bind mounts, keep only those that contain this file. */
	if (search->found.count > MAX_HOST_MOUNTS && !scan(search, true))
		return -EAGAIN;
	return 0;
}

__noinline int host_mounts_rescan(struct host_mount_search *search)
{
	if (!search)
		return false;
	search->version = namespace_version(search->ns, false);
	read_barrier();
	return scan(search, false);
}

__noinline int host_mounts_cover(struct sandbox *sandbox, struct mount_path *path)
{
	struct host_mount_search *search;
	struct percpu_buf *buf;
	bool covered = true;

	if (!sandbox || !path ||
	    namespace_id((void *)sandbox->mount_ns, false) != sandbox->mount_ns_id)
		return true;
	buf = percpu_buf_get();
	if (!buf)
		return true;
	search = (struct host_mount_search *)buf->data;
	search->ns = (void *)sandbox->mount_ns;
	search->dentry = path->dentry;
	search->sb = NULL;
#pragma nounroll
	for (int i = 0; i < COVER_TRIES; i++) {
		if (host_mounts_rescan(search)) {
			struct mount *cover = search->cover;

			covered = cover;
			path->mount = KERNEL_READ(cover, mnt_parent);
			break;
		}
	}
	percpu_buf_put(buf);
	return covered;
}
