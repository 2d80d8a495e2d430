/* SPDX-License-Identifier: GPL-2.0-only */
/* What the file hooks share. */
#pragma once

#include "fs/directory_cache.h"

#include <linux/stat.h>

#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define MQUEUE_MAGIC 0x19800202

/* The arguments and results of file_rule(). */
struct file_request {
	struct path_query query;
	struct mount
		*via; /* the caller's mount, for events about a file that no host mount shows */
	__u8 mode;    /* FMODE_* of a descriptor that could do the same */
	bool opening;
	bool tmpfile; /* O_TMPFILE has just created the file */

	bool in_scratch; /* out: it is allowed only as a file that the sandbox creates */
	__u32 refusal;   /* out: the rule that refuses, or RULE_NONE */
};

/* Decides a request and sets request->refusal. Reports nothing. */
int file_rule(struct sandbox *sandbox, struct file_request *request);

/* Returns the ACCESS_BIT()s that built-in rules may refuse in a directory, under any policy. */
int builtin_denied_access(struct sandbox *sandbox, __u64 directory);

static __always_inline unsigned int file_type(struct dentry *dentry)
{
	return KERNEL_READ(dentry, d_inode, i_mode) & S_IFMT;
}

static __always_inline struct file_request file_request(struct dentry *dentry, enum access access)
{
	return (struct file_request){
		.query = {.path.dentry = dentry,
	                  .access = access,
	                  .directory = file_type(dentry) == S_IFDIR},
	};
}

static __always_inline struct mount *mount_of(const struct path *path)
{
	return kernel_container(KERNEL_READ(path, mnt), struct mount, mnt);
}

/* Whether kernel code has called override_creds() for the current task. */
static __always_inline bool on_override_credentials(void)
{
	struct task_struct *task = current_task();

	return KERNEL_READ(task, cred) != KERNEL_READ(task, real_cred);
}

static __always_inline __u32 low_capabilities(const kernel_cap_t *set)
{
	return kernel_load(set, sizeof(__u32));
}

/*
 * Whether capabilities look like those that overlayfs works with: its mounter's, less
 * CAP_SYS_RESOURCE. The capset hook keeps a task from imitating them.
 */
static __always_inline bool has_overlay_capabilities(const kernel_cap_t *effective,
                                                     const kernel_cap_t *permitted)
{
	const __u32 sys_admin = 1U << 21, sys_resource = 1U << 24;

	return (low_capabilities(effective) & (sys_admin | sys_resource)) == sys_admin &&
	       (low_capabilities(permitted) & sys_resource);
}

/*
 * Whether the current task is inside overlayfs, working on the layers of an overlay that the host
 * or the run's child process mounted.
 */
static __always_inline bool on_overlay_credentials(const struct sandbox *sandbox)
{
	const struct cred *cred = KERNEL_READ(current_task(), cred);
	struct user_namespace *users = KERNEL_READ(cred, user_ns);

	return on_override_credentials() &&
	       ((__u64)users == sandbox->user_ns || !KERNEL_READ(users, level)) &&
	       has_overlay_capabilities(&cred->cap_effective, &cred->cap_permitted);
}

/*
 * Given on_override_credentials(), whether the task is working on an overlay's layers. Under a
 * guard any user may mount an overlay, so all overridden credentials count.
 */
static __always_inline bool in_overlay_operation(const struct sandbox *sandbox)
{
	return sandbox->config.guard || on_overlay_credentials(sandbox);
}

/* Returns the errno for a modification that `rule` refuses. */
static __always_inline int change_error(__u32 rule)
{
	return rule == BUILTIN_QUOTA ? -ENOSPC : -EACCES;
}

static __always_inline bool is_device(unsigned int mode)
{
	return S_ISCHR(mode) || S_ISBLK(mode);
}

/* directory_cache.c. A result of false is not a refusal: file_rule() must then decide. */

/* Whether the cache allows a request. Fills the directory's entry on a miss. */
int directory_cache_allows(struct sandbox *sandbox, struct file_request *request);

/*
 * Like directory_cache_allows(), but never does a full walk. The dentry must be a typed pointer,
 * and must not be a device that is being opened.
 */
__hidden bool directory_cache_allows_fast(__u32 slot, struct dentry *dentry, enum access access);

/* Must be called for each dentry that gets an inode. */
__hidden void directory_cache_instantiate(struct dentry *dentry, struct inode *inode);

/* mount.c */

/* Refuses with EBUSY if the dentry is one of the host's mount points. */
int refuse_host_mount_point(__u64 dentry, __u32 op);

/* Checks a dentry that is about to be removed, renamed or replaced. It must be a typed pointer. */
static __always_inline int check_mount_point(struct dentry *dentry, enum op op)
{
	return is_mount_point(dentry) ? refuse_host_mount_point((__u64)untyped(dentry), op) : 0;
}

/* streams.c */

/* The FMODE_* bits with which this file is a standard stream, or 0. */
int streams_mode(struct sandbox *sandbox, __u64 inode);

/* Must be called for each struct file that is freed. */
__hidden void streams_file_freed(struct file *file);

/* created_inodes.c: the files that a sandbox has created in its scratch directories. */

/* Whether the sandbox, or one nested in it, created an inode. */
int created_by(struct sandbox *sandbox, __u64 inode);

/* Whether one more inode can be recorded for the sandbox. */
int created_inodes_has_room(struct sandbox *sandbox);

/* Records an inode as created by the current task's sandboxes. */
int created_inodes_add(__u64 inode);

/* Notes that the current task is about to create a file at this dentry. */
int created_inodes_expect(__u64 dentry);

/* Records the inode if the dentry is the one passed to created_inodes_expect(). */
int created_inodes_instantiate(__u64 dentry, __u64 inode);

/* Removes the record of an inode that has been deleted. */
int created_inodes_remove(__u64 inode);

/* Answers a CREATED_XATTR query with -CREATED_ERRNO or 0. `digits` points after the prefix. */
int created_inodes_getxattr(__u64 inode, __u64 digits);

/* Reports request->refusal. Returns its negative errno, or 0 if the mode allows the access. */
int file_refuse(struct sandbox *sandbox, struct file_request *request, __u32 op);
