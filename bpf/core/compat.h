/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Differences between kernels, each with the release that brought it. Hooks whose prototypes differ
 * are listed in userspace/backend/bpf/hooks.c.
 */
#pragma once

#include "core/kernel_read.h"

#include <stdbool.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mnt_namespace___old {
	unsigned int mounts;
	__u64 seq;
};

struct ns_common___new {
	__u64 ns_id;
};

struct mnt_namespace___new {
	struct ns_common___new ns;
	unsigned int nr_mounts;
};

struct fown_struct___new {
	struct file *file;
};

struct fown_struct {
	int signum;
};

struct file___old {
	struct fown_struct f_owner;
};

struct dentry___old {
	unsigned char d_iname[32];
	union {
		struct hlist_node d_alias;
	} d_u;
};

struct pt_regs___x86 {
	unsigned long orig_ax;
};

struct pt_regs___syscallno {
	int syscallno;
};

#pragma clang attribute pop

enum dentry_flags {
	DCACHE_MOUNTED = 1 << 16,
};

/* container_of(), with the running kernel's offset. */
#define kernel_container(pointer, type, member)                                                    \
	((type *)((void *)(pointer)-bpf_core_field_offset(type, member)))

/* Returns the number of mounts in a namespace. Linux 6.8 renamed this field to nr_mounts. */
static __always_inline __u32 namespace_size(struct mnt_namespace *ns, bool typed)
{
	if (bpf_core_field_exists(struct mnt_namespace___new, nr_mounts))
		return read_field(typed, (struct mnt_namespace___new *)ns, nr_mounts);
	return read_field(typed, (struct mnt_namespace___old *)ns, mounts);
}

/* Returns a mount namespace's id, which is never reused. Linux 6.18 moved it to ns_common. */
static __always_inline __u64 namespace_id(struct mnt_namespace *ns, bool typed)
{
	if (bpf_core_field_exists(struct mnt_namespace___old, seq))
		return read_field(typed, (struct mnt_namespace___old *)ns, seq);
	return read_field(typed, (struct mnt_namespace___new *)ns, ns.ns_id);
}

/*
 * Returns the first byte of a dentry's name. A short name is stored inline in d_iname, where it can
 * be read without a helper. Linux 6.14 renamed that field.
 */
static __always_inline __u8 first_byte(struct dentry *dentry, const unsigned char *name, bool typed)
{
	struct dentry___old *old = (void *)dentry;

	if (typed && bpf_core_field_exists(old->d_iname) && name == old->d_iname) {
		__u32 within = old->d_iname[0];

		/* Keep this load separate: the verifier rejects one load for two pointer types. */
		barrier_var(within);
		return within;
	}
	return kernel_load(name, 1);
}

/*
 * Whether a dentry is a mount point in any namespace. Linux 6.15 renumbered the dentry flags and
 * made them an enum.
 */
static __always_inline bool is_mount_point(struct dentry *dentry)
{
	__u32 flag = bpf_core_enum_value_exists(enum dentry_flags, DCACHE_MOUNTED)
	                     ? bpf_core_enum_value(enum dentry_flags, DCACHE_MOUNTED)
	                     : DCACHE_MOUNTED;

	return dentry->d_flags & flag;
}

/* Returns the file that a fown_struct belongs to. Before Linux 6.12 it was embedded in the file. */
static __always_inline struct file *file_of_owner(struct fown_struct *owner)
{
	if (bpf_core_field_exists(struct fown_struct___new, file))
		return KERNEL_READ((struct fown_struct___new *)owner, file);
	return (void *)kernel_container(owner, struct file___old, f_owner);
}

/*
 * The dentry of the file that is really being opened. Before 6.5, overlayfs opened a layer's file
 * under the overlay's own path; only the inode tells which it is.
 */
static __always_inline struct dentry *opened_dentry(struct file *file)
{
	struct dentry *dentry = KERNEL_READ(file, f_path.dentry);
	struct inode *inode = KERNEL_READ(file, f_inode);
	struct hlist_node *alias;

	if (inode == KERNEL_READ(dentry, d_inode))
		return dentry;
	alias = KERNEL_READ(inode, i_dentry.first);
	if (!alias || !bpf_core_field_exists(struct dentry___old, d_u.d_alias))
		return 0;
	return (void *)kernel_container(alias, struct dentry___old, d_u.d_alias);
}

/* Whether the current task is in open_by_handle_at(), through the native or the 32-bit entry. */
static __always_inline bool in_open_by_handle(void)
{
	void *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
#if defined(__TARGET_ARCH_x86)
	const __u32 x32_bit = 1U << 30;
	__u32 number = KERNEL_READ((struct pt_regs___x86 *)registers, orig_ax) & ~x32_bit;

	return number == 304 || number == 342;
#elif defined(__TARGET_ARCH_arm64)
	int number = KERNEL_READ((struct pt_regs___syscallno *)registers, syscallno);

	return number == 265 || number == 371;
#else
#error "add this architecture's numbers for open_by_handle_at()"
#endif
}
