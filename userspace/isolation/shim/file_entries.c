// SPDX-License-Identifier: GPL-2.0-only
/*
 * The file server's operations on names and attributes. They make the calls that git makes, with
 * whole paths, so that `run` recognises those for which it has checked writes.
 */

#include "isolation/shim/file_server.h"

#include "base/file.h"
#include "checked/protocol.h"
#include "isolation/link/settings.h"
#include <fcntl.h>
#include <sys/statfs.h>

/*
 * For this long the guest believes what it was told of a name or a file. It is never told to
 * remember that a name is absent, and it asks at each open.
 */
#define CACHE_NANOSECONDS 100000000

uint64_t file_inode_number(dev_t device, uint64_t inode)
{
	return inode ^ (uint64_t)(device ^ device >> 12 ^ device >> 24) << 48;
}

bool file_is_in_lower_layer(const struct file_server *server, const char *path)
{
	const char *directory;

	if (!server->for_root)
		return false;
	settings_for_each(directory, server->settings, SET_IN_PLACE)
		if (path_within(path, directory))
			return false;
	return true;
}

bool file_appears_empty(const struct file_server *server, const char *path,
                        const struct stat *status)
{
	return status->st_uid != server->uid && !(status->st_mode & S_IROTH) &&
	       file_is_in_lower_layer(server, path) && access(path, R_OK) < 0 && errno == EACCES;
}

static struct fuse_attr describe(const struct file_call *call, struct file_node *node,
                                 const struct stat *status)
{
	const struct file_server *server = call->server;
	bool is_empty = !call->path_error && file_appears_empty(server, call->path, status);

	file_version_update(&node->told, status);
	return (struct fuse_attr){
		.ino = file_inode_number(status->st_dev, status->st_ino),
		.size = is_empty ? 0 : status->st_size,
		.blocks = is_empty ? 0 : status->st_blocks,
		.atime = status->st_atim.tv_sec,
		.mtime = status->st_mtim.tv_sec,
		.ctime = status->st_ctim.tv_sec,
		.atimensec = status->st_atim.tv_nsec,
		.mtimensec = status->st_mtim.tv_nsec,
		.ctimensec = status->st_ctim.tv_nsec,
		.mode = status->st_mode,
		.nlink = status->st_nlink,
		.uid = server->for_root && status->st_uid == server->uid ? 0 : status->st_uid,
		.gid = server->for_root && status->st_gid == server->gid ? 0 : status->st_gid,
		.rdev = status->st_rdev,
		.blksize = status->st_blksize,
	};
}

struct file_node *file_reply_entry(struct file_call *call, struct stat *status)
{
	struct file_node *node =
		node_look_up(&call->server->nodes, call->node, call->request->name, status);

	call->reply->entry = (struct fuse_entry_out){.nodeid = node->id,
	                                             .entry_valid_nsec = CACHE_NANOSECONDS,
	                                             .attr_valid_nsec = CACHE_NANOSECONDS,
	                                             .attr = describe(call, node, status)};
	return node;
}

/* Even the names in /proc would tell where the sandbox's programs lie in memory. */
static int look_at(const struct file_call *call, struct stat *ret)
{
	if (lstat(call->path, ret) < 0)
		return errno == EACCES && file_is_in_lower_layer(call->server, call->path)
		               ? -ENOENT
		               : last_error();
	return ret->st_dev == call->server->proc && !streq(call->path, "/proc") ? -ENOENT : 0;
}

ssize_t file_lookup(struct file_call *call)
{
	struct stat status;
	int r = look_at(call, &status);

	if (r < 0)
		return r;
	file_reply_entry(call, &status);
	return sizeof(call->reply->entry);
}

static ssize_t reply_attributes(struct file_call *call, const struct stat *status)
{
	call->reply->attributes = (struct fuse_attr_out){
		.attr_valid_nsec = CACHE_NANOSECONDS, .attr = describe(call, call->node, status)};
	return sizeof(call->reply->attributes);
}

/*
 * git's fstat() ends a checked write, and fails so that git looks at the path: see
 * checked/client.c. The guest's git must get the same answer, or its index would describe the
 * memfd.
 */
static ssize_t getattr_of_staged(struct file_call *call)
{
	struct stat status;

	if (call->node->fd < 0 || call->node->fd != call->server->staged_fd ||
	    fstat(CHECKED_FD, &status) < 0)
		return -ESTALE;
	call->reply->attributes =
		(struct fuse_attr_out){.attr = describe(call, call->node, &status)};
	return sizeof(call->reply->attributes);
}

/* ESTALE has the guest's kernel look the name up again. */
ssize_t file_getattr(struct file_call *call)
{
	struct stat status;
	int r;

	if (call->node->is_staged)
		return getattr_of_staged(call);
	r = call->path_error ?: look_at(call, &status);
	if (r >= 0 && !node_is_file(call->node, &status))
		r = -ESTALE;
	if (r < 0 && (call->node->fd < 0 || fstat(call->node->fd, &status) < 0))
		return r;
	return reply_attributes(call, &status);
}

static struct timespec time_to_set(uint32_t valid, uint32_t given, uint32_t now, uint64_t seconds,
                                   uint32_t nanoseconds)
{
	if (valid & now)
		return (struct timespec){.tv_nsec = UTIME_NOW};
	if (valid & given)
		return (struct timespec){.tv_sec = (time_t)seconds, .tv_nsec = nanoseconds};
	return (struct timespec){.tv_nsec = UTIME_OMIT};
}

/*
 * `fd` is negative unless the file has lost its name. These calls return as system calls do. Root's
 * tar and cp expect to give a file any owner, and it stays the user's.
 */
static int set_owner(const struct file_call *call, int fd)
{
	const struct fuse_setattr_in *in = &call->request->setattr;
	const struct file_server *server = call->server;
	uid_t uid = server->for_root ? server->uid : in->uid;
	gid_t gid = server->for_root ? server->gid : in->gid;

	if (!(in->valid & FATTR_UID))
		uid = -1;
	if (!(in->valid & FATTR_GID))
		gid = -1;
	return fd < 0 ? lchown(call->path, uid, gid) : fchown(fd, uid, gid);
}

static int set_size(const struct file_call *call)
{
	const struct fuse_setattr_in *in = &call->request->setattr;

	if ((in->valid & FATTR_FH) && node_by_fd(&call->server->nodes, in->fh))
		return ftruncate((int)in->fh, (off_t)in->size);
	return call->path_error ? ftruncate(call->node->fd, (off_t)in->size)
	                        : truncate(call->path, (off_t)in->size);
}

static int set_times(const struct file_call *call, int fd)
{
	const struct fuse_setattr_in *in = &call->request->setattr;
	const struct timespec times[] = {
		time_to_set(in->valid, FATTR_ATIME, FATTR_ATIME_NOW, in->atime, in->atimensec),
		time_to_set(in->valid, FATTR_MTIME, FATTR_MTIME_NOW, in->mtime, in->mtimensec)};

	return fd < 0 ? utimensat(AT_FDCWD, call->path, times, AT_SYMLINK_NOFOLLOW)
	              : futimens(fd, times);
}

ssize_t file_setattr(struct file_call *call)
{
	const struct fuse_setattr_in *in = &call->request->setattr;
	struct stat status;
	int r = call->path_error ?: look_at(call, &status), fd = -EBADF;

	if (r >= 0 && !node_is_file(call->node, &status))
		r = -ESTALE;
	if (r < 0) {
		call->path_error = r;
		fd = call->node->fd;
		if (fd < 0)
			return r;
	}
	if (((in->valid & (FATTR_UID | FATTR_GID)) && set_owner(call, fd) < 0) ||
	    ((in->valid & FATTR_MODE) &&
	     (fd < 0 ? chmod(call->path, in->mode) : fchmod(fd, in->mode)) < 0) ||
	    ((in->valid & FATTR_SIZE) && set_size(call) < 0) ||
	    ((in->valid & (FATTR_ATIME | FATTR_MTIME)) && set_times(call, fd) < 0) ||
	    (fd < 0 ? lstat(call->path, &status) : fstat(fd, &status)) < 0)
		return last_error();
	return reply_attributes(call, &status);
}

ssize_t file_readlink(struct file_call *call)
{
	struct stat status;
	ssize_t r = look_at(call, &status);

	if (r < 0)
		return r;
	r = readlink(call->path, call->reply->bytes, PATH_MAX - 1);
	return r < 0 ? last_error() : r;
}

ssize_t file_make(struct file_call *call)
{
	const struct file_request *request = call->request;
	int r;

	if (request->header.opcode == FUSE_SYMLINK) {
		r = symlink(request->target, call->path);
	} else if (request->header.opcode == FUSE_MKDIR) {
		umask(request->mkdir.umask);
		r = mkdir(call->path, request->mkdir.mode);
	} else {
		umask(request->mknod.umask);
		r = mknod(call->path, request->mknod.mode, request->mknod.rdev);
	}
	return r < 0 ? last_error() : file_lookup(call);
}

ssize_t file_link(struct file_call *call)
{
	const struct file_node *source =
		node_by_id(&call->server->nodes, call->request->link.oldnodeid);
	char path[PATH_MAX];
	int r = source ? node_path(source, NULL, path) : -ESTALE;

	if (r < 0)
		return r;
	if (link(path, call->path) < 0)
		return last_error();
	file_server_invalidate(call->server, source);
	return file_lookup(call);
}

ssize_t file_remove(struct file_call *call)
{
	if (call->request->header.opcode == FUSE_RMDIR ? rmdir(call->path) < 0
	                                               : unlink(call->path) < 0)
		return last_error();
	node_remove(&call->server->nodes, call->node, call->request->name);
	return 0;
}

ssize_t file_rename(struct file_call *call)
{
	const struct file_request *request = call->request;
	struct file_node *new_parent = node_by_id(&call->server->nodes, request->rename.newdir);
	char path[PATH_MAX];
	int r = new_parent ? node_path(new_parent, request->new_name, path) : -ESTALE;

	if (r < 0)
		return r;
	if (renameat2(AT_FDCWD, call->path, AT_FDCWD, path, request->rename.flags) < 0)
		return last_error();
	node_rename(&call->server->nodes, call->node, request->name, new_parent, request->new_name,
	            request->rename.flags & RENAME_EXCHANGE);
	return 0;
}

ssize_t file_access(struct file_call *call)
{
	struct stat status;
	int r = look_at(call, &status);

	if (r < 0)
		return r;
	return access(call->path, (int)call->request->access.mask) < 0 ? last_error() : 0;
}

ssize_t file_statfs(struct file_call *call)
{
	struct statfs status;

	if (call->path_error ? fstatfs(call->node->fd, &status) < 0
	                     : statfs(call->path, &status) < 0)
		return last_error();
	call->reply->statfs = (struct fuse_statfs_out){.st = {.blocks = status.f_blocks,
	                                                      .bfree = status.f_bfree,
	                                                      .bavail = status.f_bavail,
	                                                      .files = status.f_files,
	                                                      .ffree = status.f_ffree,
	                                                      .bsize = status.f_bsize,
	                                                      .namelen = status.f_namelen,
	                                                      .frsize = status.f_frsize}};
	return sizeof(call->reply->statfs);
}
