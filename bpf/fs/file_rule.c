// SPDX-License-Identifier: GPL-2.0-only
/*
 * The decision behind every file hook. Built-in rules come first: some files are always usable, and
 * some never. The rest are matched against the policy by canonical path. A file that no rule grants
 * may still be allowed as the sandbox's own file: in a scratch directory, or under a hide rule.
 */

#include "fs/file.h"

#define SB_KERNMOUNT (1UL << 22)
#define SB_NOUSER (1UL << 31)
#define PROC_DEPTH 8

enum {
	UNDECIDED = RULE_FIRST - 1,
	IN_PROC = RULE_FIRST - 2,
};

static __always_inline struct task_struct *task_of_proc_entry(struct dentry *dentry)
{
	struct inode *inode = KERNEL_READ(dentry, d_inode);
	struct pid *pid = KERNEL_READ(kernel_container(inode, struct proc_inode, vfs_inode), pid);
	struct hlist_node *link = inode && pid ? KERNEL_READ(pid, tasks[0].first) : NULL;

	return link ? kernel_container(link, struct task_struct, pid_links) : NULL;
}

/* That file sets the priority of a whole session, and a sandbox shares its caller's. */
__noinline int is_autogroup(__u64 dentry)
{
	char name[sizeof("autogroup") + 1];

	return bpf_probe_read_kernel_str(name, sizeof(name),
	                                 KERNEL_READ((struct dentry *)dentry, d_name.name)) < 0 ||
	       !bpf_strncmp(name, sizeof(name), "autogroup");
}

/* Whether an entry is /proc/self, or belongs to one of the sandbox's processes. */
static __always_inline bool proc_entry_is_own(struct sandbox *sandbox, struct file_request *request)
{
	struct dentry *dentry, *root;
	struct task_struct *task;

	dentry = request->query.path.dentry;
	/*
	 * Files in /proc/PID/net belong to the namespace and have no task. For reads, check the
	 * /proc/PID directory above the file instead.
	 */
	if (request->query.access < ACCESS_WRITE) {
		root = KERNEL_READ(dentry, d_sb, s_root);
		if (KERNEL_READ(dentry, d_parent) == root && file_type(dentry) == S_IFLNK)
			return true;
		for (int i = 0; i < PROC_DEPTH && KERNEL_READ(dentry, d_parent) != root; i++)
			dentry = KERNEL_READ(dentry, d_parent);
	} else if (is_autogroup((__u64)dentry)) {
		return false;
	}
	task = task_of_proc_entry(dentry);
	return task && sandbox_has_task(sandbox, task);
}

/*
 * Whether a file is a pipe, socket or memfd. These have no path, and can be reached only through
 * the descriptors of the sandbox's own processes.
 */
static __always_inline bool is_anonymous_file(struct dentry *dentry, struct super_block *sb)
{
	return (KERNEL_READ(sb, s_flags) & (SB_KERNMOUNT | SB_NOUSER)) &&
	       KERNEL_READ(dentry, d_parent) == dentry && KERNEL_READ(sb, s_root) != dentry;
}

/* Applies the built-in rules. Returns RULE_NONE, a rule that refuses, UNDECIDED or IN_PROC. */
__noinline int builtin_file_rule(struct sandbox *sandbox, struct file_request *request)
{
	struct super_block *sb;
	struct dentry *dentry;
	struct inode *inode;
	struct mount *via;
	unsigned long magic;
	unsigned int type;
	__u32 stream;
	bool stat_only;

	if (!sandbox || !request)
		return BUILTIN_NO_PATH;
	dentry = request->query.path.dentry;
	inode = KERNEL_READ(dentry, d_inode);
	sb = KERNEL_READ(dentry, d_sb);
	magic = KERNEL_READ(sb, s_magic);
	via = request->via;
	type = file_type(dentry);
	stat_only = request->query.access == ACCESS_STAT;

	if (sandbox->config.guard)
		return is_anonymous_file(dentry, sb) ? RULE_NONE : UNDECIDED;
	stream = streams_mode(sandbox, (__u64)inode);
	if (stream && (stat_only || (request->mode && !(request->mode & ~stream))))
		return RULE_NONE;
	/*
	 * A namespace that is bind-mounted at a path belongs to someone else, and entering it would
	 * give capabilities there.
	 */
	if (magic == NSFS_MAGIC && request->opening && KERNEL_READ(via, mnt.mnt_root) == dentry)
		return BUILTIN_OUTSIDE;
	if (is_anonymous_file(dentry, sb))
		return stream && request->mode ? BUILTIN_STREAM : RULE_NONE;
	if (request->query.access == ACCESS_CONNECT)
		return UNDECIDED;

	if (magic == PROC_SUPER_MAGIC)
		return IN_PROC;
	if (request->query.access >= ACCESS_WRITE && filesystem_is_kernel_control(magic))
		return BUILTIN_KERNEL_FILES;
	if (magic == MQUEUE_MAGIC && type == S_IFREG)
		return stat_only || owns(sandbox, inode) ? RULE_NONE : BUILTIN_OUTSIDE;
	if (magic == DEVPTS_SUPER_MAGIC && (owns(sandbox, inode) || owns(sandbox, sb)))
		return RULE_NONE;

	if (type == S_IFBLK && request->opening)
		return BUILTIN_DISK;
	if (type == S_IFCHR && (request->mode || stat_only) &&
	    device_is_harmless(KERNEL_READ(inode, i_rdev)))
		return RULE_NONE;
	if (type == S_IFCHR && request->opening)
		request->query.access = ACCESS_DEVICE;
	else if ((magic == TMPFS_MAGIC || magic == RAMFS_MAGIC) && owns(sandbox, sb))
		return RULE_NONE;
	return UNDECIDED;
}

/* Decides for a file in a scratch directory that no other rule allows. */
__noinline int rule_in_scratch(struct sandbox *sandbox, struct file_request *request)
{
	struct dentry *dentry;
	struct inode *inode;

	if (!sandbox || !request)
		return BUILTIN_UNLISTED;
	dentry = request->query.path.dentry;
	inode = request->tmpfile ? NULL : KERNEL_READ(dentry, d_inode);
	if (inode)
		request->in_scratch = created_by(sandbox, (__u64)inode);
	else
		request->in_scratch =
			request->query.result.scratch_top ||
			created_by(sandbox, (__u64)KERNEL_READ(dentry, d_parent, d_inode));
	if (!request->in_scratch)
		return BUILTIN_UNLISTED;
	return inode || created_inodes_has_room(sandbox) ? RULE_NONE : BUILTIN_QUOTA;
}

/* Lifts a hide rule from a file that the sandbox has created, or is about to create. */
__noinline int unhide_if_created(struct sandbox *sandbox, struct file_request *request)
{
	struct dentry *dentry;
	struct inode *inode;

	if (!sandbox || !request)
		return 0;
	/* An overlay's layers hold other inodes than the one that has been checked. */
	if (on_overlay_credentials(sandbox)) {
		request->query.result.restriction = RULE_NONE;
		return 0;
	}
	dentry = request->query.path.dentry;
	inode = KERNEL_READ(dentry, d_inode);
	request->in_scratch =
		inode ? created_by(sandbox, (__u64)inode) : created_inodes_has_room(sandbox);
	if (request->in_scratch)
		request->query.result.restriction = RULE_NONE;
	return 0;
}

/*
 * Whether a write in an ephemeral run would change the host's files. Another mount can show the
 * same files that the run's overlays cover.
 */
static __always_inline bool reaches_host(const struct sandbox *sandbox,
                                         const struct path_query *query)
{
	struct dentry *dentry = query->path.dentry;

	return sandbox->config.ephemeral && query->access >= ACCESS_WRITE &&
	       query->access != ACCESS_DEVICE && !owns(sandbox, KERNEL_READ(dentry, d_sb));
}

/* Keep this in step with builtin_file_rule() and reaches_host(). Callers must exclude devices. */
__noinline int builtin_denied_access(struct sandbox *sandbox, __u64 directory)
{
	struct super_block *sb = KERNEL_READ((struct dentry *)directory, d_sb);
	unsigned long magic = KERNEL_READ(sb, s_magic);

	if (!sandbox || magic == MQUEUE_MAGIC)
		return WRITE_MASK;
	return filesystem_is_kernel_control(magic) ||
	                       (sandbox->config.ephemeral && !owns(sandbox, sb))
	               ? ACCESS_BIT(ACCESS_WRITE)
	               : 0;
}

static __always_inline __u32 rule_by_path(struct sandbox *sandbox, struct file_request *request)
{
	struct path_query *query = &request->query;
	int status = canonical_path_match(sandbox, query);
	__u32 refusal = BUILTIN_NO_PATH;
	bool escapes;

	if (status != CANONICAL_PATH_FOUND && status != CANONICAL_PATH_NONE)
		return BUILTIN_NO_PATH;
	if (sandbox->config.guard)
		return query->result.restriction;
	if (query->result.only_hidden)
		unhide_if_created(sandbox, request);
	if (status == CANONICAL_PATH_FOUND)
		refusal = path_result_refusal(&query->result, query->access);
	escapes = reaches_host(sandbox, query);
	if (!refusal && !escapes)
		return RULE_NONE;
	/*
	 * The path in the overlay has been checked. Its layers need no grant, but may be
	 * restricted.
	 */
	if (on_overlay_credentials(sandbox))
		return query->result.restriction;
	if (refusal == BUILTIN_UNLISTED && query->result.scratch && query->access != ACCESS_CONNECT)
		refusal = rule_in_scratch(sandbox, request);
	query->result.always_enforced |= escapes;
	return refusal ?: escapes ? BUILTIN_EPHEMERAL : RULE_NONE;
}

__noinline int file_rule(struct sandbox *sandbox, struct file_request *request)
{
	if (!sandbox || !request)
		return 0;
	request->refusal = builtin_file_rule(sandbox, request);
	if (request->refusal == IN_PROC)
		request->refusal = proc_entry_is_own(sandbox, request)     ? RULE_NONE
		                   : request->query.access >= ACCESS_WRITE ? BUILTIN_KERNEL_FILES
		                                                           : UNDECIDED;
	if (request->refusal == UNDECIDED)
		request->refusal = rule_by_path(sandbox, request);
	if (request->refusal == BUILTIN_KERNEL_FILES)
		request->query.result.always_enforced = true;
	if (!request->query.path.mount)
		request->query.path.mount = request->via;
	return 0;
}
