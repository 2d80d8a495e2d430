// SPDX-License-Identifier: GPL-2.0-only
/* The hooks on a single file: open, stat, attribute changes, creation and removal. */

#include "fs/file.h"

#include <linux/fcntl.h>

#define FMODE_EXEC 0x20 /* in f_flags, during execve() */
#define FLAG_TMPFILE 020000000

#define ATTR_SIZE (1 << 3)
#define ATTR_FORCE (1 << 9)  /* a write is clearing the set-id bits */
#define ATTR_TOUCH (1 << 17) /* the times become now, as they do with a write */

__noinline int file_refuse(struct sandbox *sandbox, struct file_request *request, __u32 op)
{
	struct event event = {.op = op};

	if (!sandbox || !request)
		return -EACCES;
	event.path = request->query.path;
	event.rule = request->refusal;
	event.always_enforced = request->query.result.always_enforced;
	/* An unreadable file appears not to exist. A device is not secret, so it gets EACCES. */
	if ((op == OP_READ || op == OP_EXEC) &&
	    (event.rule >= RULE_FIRST || event.rule == BUILTIN_UNLISTED ||
	     event.rule == BUILTIN_NO_PATH))
		return refuse(sandbox, &event, -ENOENT);
	return refuse(sandbox, &event, change_error(event.rule));
}

static __always_inline int check_request(struct sandbox *sandbox, struct file_request *request,
                                         enum op op)
{
	if (directory_cache_allows(sandbox, request))
		return 0;
	file_rule(sandbox, request);
	return request->refusal ? file_refuse(sandbox, request, op) : 0;
}

static __always_inline int check_one(struct sandbox *sandbox, struct dentry *dentry,
                                     enum access access, enum op op, __u32 mode)
{
	struct file_request request = file_request(dentry, access);

	request.mode = mode;
	return check_request(sandbox, &request, op);
}

static __always_inline int check(struct dentry *dentry, enum access access, enum op op)
{
	return check_policies(check_one(sandbox, dentry, access, op, 0));
}

static __always_inline int check_creation(struct sandbox *sandbox, struct dentry *dentry,
                                          enum access access, bool directory)
{
	struct file_request request = file_request(dentry, access);
	int result;

	request.query.directory = directory;
	result = check_request(sandbox, &request, OP_CREATE);
	if (!result && request.in_scratch)
		created_inodes_expect((__u64)request.query.path.dentry);
	return result;
}

/* Reading */

/* Access mode 3 sets neither bit, yet the descriptor serves for ioctls. */
static __always_inline __u32 open_mode_of(const struct file *file)
{
	return (file->f_mode & (FMODE_READ | FMODE_WRITE)) ?: FMODE_READ | FMODE_WRITE;
}

/*
 * gVisor's file server opens each name that it looks up with these flags. After ENOENT it gives up,
 * and with that on all exceptions beneath a denied directory. After any other error it takes an
 * O_PATH descriptor, and what the program then does is refused and logged as usual.
 */
static __always_inline bool is_lookup_by_gofer(const struct sandbox *sandbox,
                                               const struct file *file)
{
	return sandbox->config.has_gofer && sandbox->config.mode == MODE_ENFORCE &&
	       (file->f_flags & (O_ACCMODE | O_NONBLOCK | O_NOFOLLOW)) == (O_NONBLOCK | O_NOFOLLOW);
}

static __always_inline int check_open(struct sandbox *sandbox, struct file *file)
{
	__u32 mode = open_mode_of(file);
	struct file_request request =
		file_request(opened_dentry(file), mode & FMODE_WRITE ? ACCESS_WRITE : ACCESS_READ);
	int result = 0;

	request.via = mount_of(&file->f_path);
	request.mode = mode;
	request.opening = true;
	request.tmpfile = (file->f_flags & FLAG_TMPFILE) && !KERNEL_READ(file, f_inode, i_nlink);
	if (!directory_cache_allows(sandbox, &request))
		file_rule(sandbox, &request);
	if (request.refusal && is_lookup_by_gofer(sandbox, file))
		return -EACCES;
	if (request.refusal)
		result = file_refuse(sandbox, &request,
		                     mode & FMODE_WRITE           ? OP_WRITE
		                     : file->f_flags & FMODE_EXEC ? OP_EXEC
		                                                  : OP_READ);
	if (!result && request.tmpfile && request.in_scratch)
		created_inodes_add((__u64)KERNEL_READ(file, f_inode));
	return result;
}

/*
 * open() and stat() are the most frequent calls, so their hooks first try the caches, through typed
 * pointers that need no helper calls.
 */

static __always_inline bool allowed_by_cache(__u64 slots, struct dentry *dentry, enum access access)
{
#pragma nounroll
	for (int i = 0; i < MAX_LAYERS / 2; i++) {
		if (!directory_cache_allows_fast(slots & 0xffff, dentry, access))
			return false;
		slots >>= 16;
		if (!slots)
			break;
	}
	return true;
}

static __always_inline bool open_allowed_by_cache(__u64 slots, struct file *file)
{
	struct dentry *dentry = file->f_path.dentry;
	struct inode *inode = file->f_inode;

	return inode == dentry->d_inode && !is_device(inode->i_mode) &&
	       allowed_by_cache(slots, dentry,
	                        open_mode_of(file) & FMODE_WRITE ? ACCESS_WRITE : ACCESS_READ);
}

HOOK(file_open, struct file *file)
{
	__u64 slots;

	if (layers_cached_slots(bpf_get_current_cgroup_id(), &slots) &&
	    (!slots || open_allowed_by_cache(slots, file)))
		return 0;
	return check_policies(check_open(sandbox, file));
}

/*
 * systemd opens a service's program while it is still exempt. The sandbox may have chosen that
 * program, so check it here.
 */
HOOK(bprm_creds_for_exec, struct linux_binprm *program)
{
	struct dentry *dentry = KERNEL_READ(program, file, f_path.dentry);
	int result = setup_check_cgroup();

	if (result)
		return result;
	result = setup_ends((__u64)dentry);
	if (result <= 0)
		return result;
	return check_sandboxes(check_one(sandbox, dentry, ACCESS_READ, OP_EXEC, 0));
}

HOOK(inode_getattr, const struct path *path)
{
	__u64 slots;

	if (layers_cached_slots(bpf_get_current_cgroup_id(), &slots) &&
	    (!slots || allowed_by_cache(slots, path->dentry, ACCESS_STAT)))
		return 0;
	return check(path->dentry, ACCESS_STAT, OP_READ);
}

/* `ls -l` fails unless it can read each link that it can stat, so readlink counts as stat. */
HOOK(inode_readlink, struct dentry *dentry)
{
	return check(dentry, ACCESS_STAT, OP_READ);
}

/* A denied link cannot be followed, wherever it leads. */
HOOK(inode_follow_link, struct dentry *dentry)
{
	return check(dentry, ACCESS_FOLLOW, OP_READ);
}

HOOK(path_notify, const struct path *path)
{
	return check(path->dentry, ACCESS_READ, OP_READ);
}

static __always_inline bool is_overlay_xattr(const char *name)
{
	return !bpf_strncmp(name, sizeof("trusted.overlay.") - 1, "trusted.overlay.") ||
	       !bpf_strncmp(name, sizeof("user.overlay.") - 1, "user.overlay.");
}

/*
 * User xattrs count as contents. Security labels and ACLs count as stat(), as `ls -l` reads them.
 */
HOOK(inode_getxattr, struct dentry *dentry, const char *name)
{
	char prefix[sizeof(CREATED_XATTR)] = {};
	bool status;

	bpf_probe_read_kernel_str(prefix, sizeof(prefix), name);
	if (!bpf_strncmp(prefix, sizeof(prefix), CREATED_XATTR))
		return created_inodes_getxattr((__u64)KERNEL_READ(dentry, d_inode),
		                               (__u64)untyped(name) + sizeof(prefix) - 1)
		               ?: -ENODATA;
	/*
	 * overlayfs's own xattrs count as stat() too: it needs them to look up a name in a layer.
	 */
	status = prefix[0] == 's' || (on_override_credentials() && is_overlay_xattr(prefix));
	return check(dentry, status ? ACCESS_STAT : ACCESS_READ, OP_READ);
}

HOOK(inode_get_acl, void *idmap, struct dentry *dentry)
{
	return check(dentry, ACCESS_STAT, OP_READ);
}

HOOK(inode_listxattr, struct dentry *dentry)
{
	return check(dentry, ACCESS_STAT, OP_READ);
}

/* From 6.17 file_getattr() gives by name the inode flags that used to take an open file. */
HOOK(inode_file_getattr, struct dentry *dentry)
{
	return check(dentry, ACCESS_FOLLOW, OP_READ);
}

/* Changing */

/* Every chmod, chown, truncate and change of times ends here, by name or by descriptor. */
static __always_inline int check_setattr(struct dentry *dentry, const struct iattr *attr)
{
	bool contents = attr->ia_valid & (ATTR_SIZE | ATTR_FORCE);
	__u32 mode = contents || (attr->ia_valid & ATTR_TOUCH) ? FMODE_WRITE : 0;

	return check_policies(
		check_one(sandbox, dentry, ACCESS_WRITE, contents ? OP_WRITE : OP_ATTR, mode));
}

HOOK(inode_setattr, void *idmap, struct dentry *dentry, const struct iattr *attr)
{
	return check_setattr(dentry, attr);
}

HOOK_AS(inode_setattr_before_6_9, inode_setattr, struct dentry *dentry, const struct iattr *attr)
{
	return check_setattr(dentry, attr);
}

/* From 6.17 file_setattr() does by name what took an ioctl. */
HOOK(inode_file_setattr, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_ATTR);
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

/* Creating and removing. The kernel holds the directory's lock, so the name cannot change. */

HOOK(path_mknod, const struct path *directory, struct dentry *dentry)
{
	/*
	 * open(O_CREAT) can call this for an existing file, as in >/dev/stderr. Nothing can be
	 * created in /proc, so allow it.
	 */
	if (dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
		return 0;
	return check_policies(check_creation(sandbox, dentry, ACCESS_WRITE, false));
}

HOOK(path_mkdir, const struct path *directory, struct dentry *dentry)
{
	return check_policies(check_creation(sandbox, dentry, ACCESS_WRITE, true));
}

HOOK(path_symlink, const struct path *directory, struct dentry *dentry)
{
	return check_policies(check_creation(sandbox, dentry, ACCESS_SYMLINK, false));
}

/* Unlike their path hooks, these also see mq_unlink() and an overlay's layers. */
HOOK(inode_unlink, struct inode *directory, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_REMOVE) ?: check_mount_point(dentry, OP_REMOVE);
}

HOOK(inode_rmdir, struct inode *directory, struct dentry *dentry)
{
	return check(dentry, ACCESS_WRITE, OP_REMOVE) ?: check_mount_point(dentry, OP_REMOVE);
}

/* overlayfs changes its upper layer without calling the path hooks, so check the inode hooks. */

static __always_inline int check_overlay_creation(struct dentry *dentry, enum access access,
                                                  bool directory)
{
	if (!on_override_credentials())
		return 0;
	return check_policies(in_overlay_operation(sandbox)
	                              ? check_creation(sandbox, dentry, access, directory)
	                              : 0);
}

HOOK(inode_create, struct inode *directory, struct dentry *dentry)
{
	return check_overlay_creation(dentry, ACCESS_WRITE, false);
}

HOOK(inode_mknod, struct inode *directory, struct dentry *dentry)
{
	return check_overlay_creation(dentry, ACCESS_WRITE, false);
}

/*
 * Mounting an overlay creates a work directory with the caller's own credentials. That looks the
 * same as mkdir(), which path_mkdir has already checked, so skip it in audit mode to avoid a second
 * event.
 */
HOOK(inode_mkdir, struct inode *directory, struct dentry *dentry)
{
	if (on_override_credentials())
		return check_overlay_creation(dentry, ACCESS_WRITE, true);
	return check_policies(sandbox->config.guard && sandbox->config.mode == MODE_ENFORCE
	                              ? check_creation(sandbox, dentry, ACCESS_WRITE, true)
	                              : 0);
}

HOOK(inode_symlink, struct inode *directory, struct dentry *dentry)
{
	return check_overlay_creation(dentry, ACCESS_SYMLINK, false);
}

/*
 * Terminals, message queues and scratch files share file systems with the host's, so record which
 * sandbox creates each.
 */

static __always_inline bool is_shared_with_host(struct inode *inode)
{
	unsigned long magic = inode->i_sb->s_magic;

	return magic == DEVPTS_SUPER_MAGIC || magic == MQUEUE_MAGIC;
}

HOOK(d_instantiate, struct dentry *dentry, struct inode *inode)
{
	directory_cache_instantiate(dentry, inode);
	if (is_shared_with_host(inode))
		owner_set((__u64)untyped(inode));
	else if (dentry->d_hash.pprev) /* a lookup instantiates a dentry before it is hashed */
		created_inodes_instantiate((__u64)untyped(dentry), (__u64)untyped(inode));
	return 0;
}

HOOK(inode_free_security, struct inode *inode)
{
	if (is_shared_with_host(inode))
		owner_clear((__u64)untyped(inode));
	else if (!inode->i_nlink)
		created_inodes_remove((__u64)untyped(inode));
	return 0;
}
