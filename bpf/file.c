// SPDX-License-Identifier: GPL-2.0-only
/* Hooks on one file: opening it, looking at it, changing it, making and removing it. */

#include "file.h"

#define FMODE_EXEC 0x20 /* in f_flags, during execve() */

#define ATTR_SIZE (1 << 3)
#define ATTR_FORCE (1 << 9) /* a write is clearing the set-id bits */

__noinline int file_refuse(struct sandbox *sandbox, struct file_request *request, __u32 op)
{
	struct note note = {.op = op};

	if (!sandbox || !request)
		return -EACCES;
	note.path = request->inquiry.spot;
	note.rule = request->refusal;
	note.binding = request->inquiry.ruling.binding;
	/* What may not be read seems not to exist. A device is no secret, only out of reach. */
	if ((op == OP_READ || op == OP_EXEC) &&
	    (note.rule >= RULE_FIRST || note.rule == WALL_UNLISTED || note.rule == WALL_UNPLACED))
		return refuse(sandbox, &note, -ENOENT);
	return refuse(sandbox, &note, -EACCES);
}

static __always_inline int check_request(struct sandbox *sandbox, struct file_request *request,
                                         enum op op)
{
	file_rule(sandbox, request);
	return request->refusal ? file_refuse(sandbox, request, op) : 0;
}

static __always_inline int check(struct dentry *dentry, enum access access, enum op op)
{
	struct sandbox *sandbox = current_sandbox();
	struct file_request request;

	if (!sandbox)
		return 0;
	request = file_request(dentry, access);
	return check_request(sandbox, &request, op);
}

static __always_inline int check_creation(struct dentry *dentry, enum access access, bool directory)
{
	struct sandbox *sandbox = current_sandbox();
	struct file_request request;

	if (!sandbox)
		return 0;
	request = file_request(dentry, access);
	request.inquiry.directory = directory;
	return check_request(sandbox, &request, OP_CREATE);
}

/* Reading */

HOOK(file_open, struct file *file)
{
	struct sandbox *sandbox = current_sandbox();
	struct file_request request;
	__u32 mode;

	if (!sandbox)
		return 0;
	/* Access mode 3 sets neither bit, yet the descriptor serves for ioctls. */
	mode = (file->f_mode & (FMODE_READ | FMODE_WRITE)) ?: FMODE_READ | FMODE_WRITE;
	request =
		file_request(opened_dentry(file), mode & FMODE_WRITE ? ACCESS_WRITE : ACCESS_READ);
	request.via = mount_of(&file->f_path);
	request.mode = mode;
	request.opening = true;
	if (mode & FMODE_WRITE)
		return check_request(sandbox, &request, OP_WRITE);
	return check_request(sandbox, &request, file->f_flags & FMODE_EXEC ? OP_EXEC : OP_READ);
}

HOOK(inode_getattr, const struct path *path)
{
	return check(path->dentry, ACCESS_STAT, OP_READ);
}

HOOK(inode_readlink, struct dentry *dentry)
{
	return check(dentry, ACCESS_PEEK, OP_READ);
}

/* Where a link leads gives its target away just as well. */
HOOK(inode_follow_link, struct dentry *dentry)
{
	return check(dentry, ACCESS_PEEK, OP_READ);
}

HOOK(path_notify, const struct path *path)
{
	return check(path->dentry, ACCESS_READ, OP_READ);
}

/* User attributes are contents. Labels and ACLs go with stat(), for `ls -l` asks for them. */
HOOK(inode_getxattr, struct dentry *dentry, const char *name)
{
	char prefix[4] = {};

	bpf_probe_read_kernel(prefix, sizeof(prefix), name);
	return check(dentry, prefix[0] == 's' ? ACCESS_STAT : ACCESS_READ, OP_READ);
}

HOOK(inode_get_acl, void *idmap, struct dentry *dentry)
{
	return check(dentry, ACCESS_STAT, OP_READ);
}

HOOK(inode_listxattr, struct dentry *dentry)
{
	return check(dentry, ACCESS_STAT, OP_READ);
}

/* Changing */

/* Every chmod, chown, truncate and change of times ends here, by name or by descriptor. */
static __always_inline int check_setattr(struct dentry *dentry, const struct iattr *attr)
{
	struct sandbox *sandbox = current_sandbox();
	struct file_request request;

	if (!sandbox)
		return 0;
	request = file_request(dentry, ACCESS_WRITE);
	if (attr->ia_valid & (ATTR_SIZE | ATTR_FORCE))
		request.mode = FMODE_WRITE;
	return check_request(sandbox, &request, request.mode ? OP_WRITE : OP_ATTR);
}

HOOK(inode_setattr, void *idmap, struct dentry *dentry, const struct iattr *attr)
{
	return check_setattr(dentry, attr);
}

HOOK_AS(inode_setattr_before_6_9, inode_setattr, struct dentry *dentry, const struct iattr *attr)
{
	return check_setattr(dentry, attr);
}

HOOK(inode_setxattr, void *idmap, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_ATTR);
}

HOOK(inode_removexattr, void *idmap, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_ATTR);
}

HOOK(inode_set_acl, void *idmap, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_ATTR);
}

HOOK(inode_remove_acl, void *idmap, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_ATTR);
}

/* Making and removing. The directory is locked, so the name cannot change hands meanwhile. */

HOOK(path_mknod, const struct path *directory, struct dentry *dentry)
{
	/* open(O_CREAT) asks before it looks, as for >/dev/stderr. Nothing can be made in /proc. */
	if (dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
		return 0;
	return check_creation(dentry, ACCESS_WRITE, false);
}

HOOK(path_mkdir, const struct path *directory, struct dentry *dentry)
{
	return check_creation(dentry, ACCESS_WRITE, true);
}

HOOK(path_symlink, const struct path *directory, struct dentry *dentry)
{
	return check_creation(dentry, ACCESS_SYMLINK, false);
}

/* Unlike path_unlink, this also sees mq_unlink() and an overlay's layers. */
HOOK(inode_unlink, struct inode *directory, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_REMOVE);
}

HOOK(path_rmdir, const struct path *directory, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_REMOVE);
}

/* Terminals and message queues live among the host's. Note who makes each. */

static __always_inline bool is_shared_with_host(struct inode *inode)
{
	unsigned long magic = BPF_CORE_READ(inode, i_sb, s_magic);

	return magic == DEVPTS_SUPER_MAGIC || magic == MQUEUE_MAGIC;
}

HOOK(d_instantiate, struct dentry *dentry, struct inode *inode)
{
	struct sandbox *sandbox;

	if (!is_shared_with_host(inode))
		return 0;
	sandbox = current_sandbox();
	if (sandbox)
		owner_set(sandbox, (__u64)untyped(inode));
	return 0;
}

HOOK(inode_free_security, struct inode *inode)
{
	if (is_shared_with_host(inode))
		owner_forget((__u64)untyped(inode));
	return 0;
}
