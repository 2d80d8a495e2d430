/* SPDX-License-Identifier: GPL-2.0-only */
/* Matching a file against a policy by its canonical paths: see canonical_path.c. */
#pragma once

#include "core/layers.h"
#include "fold.h"

enum canonical_path_status {
	CANONICAL_PATH_ERROR, /* too deep, too many mounts, no memory, or too many races */
	CANONICAL_PATH_NONE,  /* none of the host's mounts shows it */
	CANONICAL_PATH_FOUND,
};

/* The arguments and results of canonical_path_match(). */
struct path_query {
	struct mount_path path;    /* in: the dentry. out: the host mount to name in an event */
	struct path_result result; /* out */
	__u32 cache_index; /* 1 + the index of a locked directory cache entry to fill, or 0 */
	__u8 access;
	bool directory;
};

/*
 * Applies the sandbox's rules to every path at which the host can see a dentry. Returns an enum
 * canonical_path_status.
 */
int canonical_path_match(struct sandbox *sandbox, struct path_query *query);

/* Returns the rule that lists the name of an abstract socket, or RULE_NONE. */
int abstract_name_match(struct sandbox *sandbox, __u64 name, __u32 length);

/* Returns a dentry's d_seq, which the kernel advances when its name or parent changes. */
static __always_inline __u32 sequence_of(struct dentry *dentry, bool typed)
{
	return read_field(typed, dentry, d_seq.seqcount.sequence);
}

#define DCACHE_OP_COMPARE (1 << 1)
#define S_CASEFOLD (1 << 15)

/* False for a directory in which the kernel compares names byte by byte. */
static __always_inline bool has_d_compare(struct dentry *directory, bool typed)
{
	return read_field(typed, directory, d_flags) & DCACHE_OP_COMPARE;
}

/* Returns the way in which a directory ignores case, if it does. */
static __always_inline enum folding folding_of(struct dentry *directory)
{
	unsigned long magic = KERNEL_READ(directory, d_sb, s_magic);

	/* An SMB server ignores case, whether or not the mount was told so. */
	if (magic == CIFS_SUPER_MAGIC || magic == SMB2_SUPER_MAGIC)
		return FOLD_DOS;
	if (!has_d_compare(directory, false))
		return FOLD_NONE;
	if (KERNEL_READ(directory, d_inode, i_flags) & S_CASEFOLD)
		return FOLD_UNICODE;
	/* These file systems set d_compare on case-sensitive directories too. */
	return magic == EXT4_SUPER_MAGIC || magic == F2FS_SUPER_MAGIC || magic == TMPFS_MAGIC ||
	                       magic == OVERLAYFS_SUPER_MAGIC || magic == PROC_SUPER_MAGIC
	               ? FOLD_NONE
	               : FOLD_DOS;
}

/*
 * Returns a value that changes whenever a namespace's mounts do. ns->event alone is not enough,
 * because the kernel advances it before some unmounts take effect. The size is read second, or it
 * could date from before the mount that such an unmount undoes.
 */
static __always_inline __u64 namespace_version(struct mnt_namespace *ns, bool typed)
{
	__u64 event = read_field(typed, ns, event);

	read_barrier();
	return (event << 24) - namespace_size(ns, typed);
}

/* Returns the head of the list of a mount's children. */
static __always_inline struct list_head *children_of(struct mount *mount)
{
	return (void *)mount + bpf_core_field_offset(struct mount, mnt_mounts);
}

/* unmount.c */

/* Whether the guard's rules covered part of a file system that the host may have unmounted. */
int unmount_was_guarded(struct sandbox *guard, __u64 sb);

/* Removes the record of a superblock that is being freed. */
int unmount_forget(__u64 sb);

/* host_mounts.c */

/* A Bloom filter of the dentries in one file system that are roots of the host's bind mounts. */
struct bind_roots {
	__u64 words[4];
};

static __always_inline __u64 root_bits(__u32 hash)
{
	return 1ULL << (hash >> 2) % 64 | 1ULL << (hash >> 8) % 64;
}

static __always_inline void bind_roots_add(struct bind_roots *roots, const struct dentry *dentry)
{
	__u32 hash = hash_pointer(dentry, 0, 1 << 14);

	roots->words[hash % 4] |= root_bits(hash);
}

static __always_inline bool bind_roots_may_contain(const struct bind_roots *roots,
                                                   const struct dentry *dentry)
{
	__u32 hash = hash_pointer(dentry, 0, 1 << 14);

	return !(~roots->words[hash % 4] & root_bits(hash));
}

/* The host's mounts of one file system. */
struct host_mounts {
	struct bind_roots roots;
	__u32 count; /* more than MAX_HOST_MOUNTS if they do not fit */
	struct mount *mounts[MAX_HOST_MOUNTS];
};

/* The arguments and results of host_mounts_find(), followed by its private state. */
struct host_mount_search {
	struct mnt_namespace *ns;
	__u64 version;
	struct dentry *dentry;
	struct host_mounts found;
	__s64 budget; /* steps left */

	struct super_block *sb;
	struct mount *parent;
	struct mount *cover; /* a mount whose mount point is the dentry */
	struct list_head *next;
	struct dentry *ancestor, *root;
	__u32 seen;
	bool narrow, done;
};

/*
 * Finds the host's mounts that may show search->dentry. Returns 0, or a negative errno if the
 * mounts changed during the search.
 */
int host_mounts_find(struct host_mount_search *search, __u64 namespace_id);

/*
 * Whether the host has mounted something on path->dentry. Sets path->mount. Returns true if it
 * cannot tell.
 */
int host_mounts_cover(struct sandbox *sandbox, struct mount_path *path);
