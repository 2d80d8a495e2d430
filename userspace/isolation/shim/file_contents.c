// SPDX-License-Identifier: GPL-2.0-only
/* The file server's operations on open files. A guest's handle is the number of a descriptor. */

#include "isolation/shim/file_server.h"

#include "checked/protocol.h"
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#define PASSED_FLAGS (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_DIRECTORY)

/*
 * A guest can have any path lead anywhere, by a symbolic link that it takes for a directory. So
 * what counts is the file that was opened. Devices and FIFOs are the guest's own affair.
 */
static int check_opened(int fd, struct stat *ret)
{
	struct statfs filesystem;

	if (fstat(fd, ret) < 0 || fstatfs(fd, &filesystem) < 0)
		return last_error();
	return filesystem.f_type == PROC_SUPER_MAGIC ||
	                       !(S_ISREG(ret->st_mode) || S_ISDIR(ret->st_mode))
	               ? -EACCES
	               : 0;
}

static int open_checked(const char *path, int flags, mode_t mode, struct stat *ret)
{
	_cleanup_close_ int fd = TEMP_FAILURE_RETRY(open(path, flags, mode));
	int r = fd < 0 ? last_error() : check_opened(fd, ret);

	if (r < 0 || fd != CHECKED_FD)
		return r < 0 ? r : TAKE_FD(fd);
	/* CHECKED_FD must stay free for checked writes. */
	r = fcntl(fd, F_DUPFD_CLOEXEC, CHECKED_FD + 1);
	return r < 0 ? last_error() : r;
}

static int safe_flags(uint32_t flags)
{
	return (int)(flags & PASSED_FLAGS) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
}

/*
 * git's flags would follow a link, so the name must be free or a regular file's. If only a checked
 * write may make the file, the call returns CHECKED_FD, and the file is written when that is
 * closed. fstat() on it would end the writing early, so a copy is used.
 */
static int open_as_git(const struct file_call *call, uint32_t flags, mode_t mode, struct stat *ret)
{
	int opened =
		TEMP_FAILURE_RETRY(open(call->path, (int)(flags & PASSED_FLAGS) | O_CREAT, mode));
	_cleanup_close_ int fd =
		opened == CHECKED_FD ? fcntl(opened, F_DUPFD_CLOEXEC, CHECKED_FD + 1) : opened;
	int r = fd < 0 ? last_error() : check_opened(fd, ret);

	/* With many files open, an ordinary one gets that number too. A memfd has no link. */
	if (opened == CHECKED_FD && r >= 0 && !ret->st_nlink)
		call->server->staged_fd = fd;
	else if (opened == CHECKED_FD)
		close(CHECKED_FD);
	return r < 0 ? r : TAKE_FD(fd);
}

/* Returns a descriptor. A file that has lost its name can still be opened by way of /proc/PID/fd.
 */
static int open_node(const struct file_call *call, struct stat *ret)
{
	int flags = safe_flags(call->request->open.flags & ~(O_CREAT | O_EXCL)), fd;
	_cleanup_free_ char *link = NULL;

	if (call->path_error && call->node->fd < 0)
		return call->path_error;
	if (call->path_error) {
		link = xformat("/proc/self/fd/%d", call->node->fd);
		return open_checked(link, flags & ~O_NOFOLLOW, 0, ret);
	}
	if (call->request->header.pid == FILE_CALLER_GIT && (flags & O_TRUNC) &&
	    lstat(call->path, ret) == 0 && S_ISREG(ret->st_mode))
		return open_as_git(call, flags, 0666, ret);
	fd = open_checked(call->path, flags, 0, ret);
	if (fd != -EACCES || (flags & O_ACCMODE) != O_RDONLY || lstat(call->path, ret) < 0 ||
	    !file_appears_empty(call->server, call->path, ret))
		return fd;
	fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	return fd < 0 ? last_error() : fd;
}

ssize_t file_open(struct file_call *call)
{
	struct stat status = {};
	_cleanup_close_ int fd = open_node(call, &status);
	bool keeps_pages;

	/* The host may have removed or replaced the name since the guest looked it up. */
	if (fd == -ELOOP || (fd == -ENOENT && lstat(call->path, &status) < 0))
		return -ESTALE;
	if (fd < 0)
		return fd;
	call->node->is_staged |= fd == call->server->staged_fd;
	if (fd != call->server->staged_fd && !node_is_file(call->node, &status))
		return -ESTALE;
	if (file_version_update(&call->node->told, &status))
		file_server_invalidate(call->server, call->node);
	keeps_pages = !file_version_update(&call->node->opened, &status) && S_ISREG(status.st_mode);
	call->reply->opened =
		(struct fuse_open_out){.fh = fd,
	                               .open_flags = (call->node->is_staged ? 0 : FOPEN_NOFLUSH) |
	                                             (keeps_pages ? FOPEN_KEEP_CACHE : 0)};
	node_add_fd(&call->server->nodes, call->node, TAKE_FD(fd));
	return sizeof(call->reply->opened);
}

ssize_t file_create(struct file_call *call)
{
	const struct fuse_create_in *in = &call->request->create;
	struct file_server *server = call->server;
	struct stat status = {};
	struct file_node *node;
	int fd;

	umask(in->umask);
	if (call->request->header.pid == FILE_CALLER_GIT && lstat(call->path, &status) < 0)
		fd = open_as_git(call, in->flags, in->mode, &status);
	else
		fd = open_checked(call->path, safe_flags(in->flags) | O_CREAT, in->mode, &status);
	if (fd < 0)
		return fd;
	node = file_reply_entry(call, &status);
	node_add_fd(&server->nodes, node, fd);
	node->is_staged = fd == server->staged_fd;
	if (node->is_staged)
		call->reply->entry.attr_valid_nsec = 0;
	call->reply->created =
		(struct fuse_open_out){.fh = fd, .open_flags = node->is_staged ? 0 : FOPEN_NOFLUSH};
	return sizeof(call->reply->entry) + sizeof(call->reply->created);
}

ssize_t file_flush(struct file_call *call)
{
	if (call->fd != call->server->staged_fd)
		return 0;
	call->server->staged_fd = -EBADF;
	close(CHECKED_FD);
	return 0;
}

ssize_t file_release(struct file_call *call)
{
	file_flush(call);
	node_close_fd(&call->server->nodes, call->fd);
	return 0;
}

ssize_t file_read_data(struct file_call *call)
{
	ssize_t size = pread(call->fd, call->reply->bytes, call->request->read.size,
	                     (off_t)call->request->read.offset);

	return size < 0 ? last_error() : size;
}

/* The guest may not know where the file ends by now. The pages of a mapping never append. */
ssize_t file_write_data(struct file_call *call)
{
	const struct fuse_write_in *in = &call->request->write;
	bool appends = (in->flags & O_APPEND) && !(in->write_flags & FUSE_WRITE_CACHE);
	ssize_t size = pwritev2(
		call->fd,
		&(struct iovec){.iov_base = (void *)call->request->data, .iov_len = in->size}, 1,
		(off_t)in->offset, appends ? RWF_APPEND : 0);

	if (size < 0)
		return last_error();
	call->reply->written = (struct fuse_write_out){.size = size};
	return sizeof(call->reply->written);
}

ssize_t file_readdir(struct file_call *call)
{
	static _Alignas(struct dirent64) char found[MAX_FILE_DATA];
	const struct fuse_read_in *in = &call->request->read;
	const struct dirent64 *entry;
	size_t used = 0;
	ssize_t size;

	if (lseek(call->fd, (off_t)in->offset, SEEK_SET) < 0)
		return last_error();
	size = getdents64(call->fd, found, in->size);
	if (size < 0)
		return errno == ENOTDIR && call->server->for_root ? 0 : last_error();
	for (ssize_t at = 0; at < size; at += entry->d_reclen) {
		struct fuse_dirent out;

		entry = (const struct dirent64 *)(found + at);
		out = (struct fuse_dirent){
			.ino = file_inode_number(call->node->told.device, entry->d_ino),
			.off = entry->d_off,
			.namelen = strlen(entry->d_name),
			.type = entry->d_type};
		if (used + FUSE_DIRENT_SIZE(&out) > in->size)
			break;
		memset(call->reply->bytes + used, 0, FUSE_DIRENT_SIZE(&out));
		memcpy(mempcpy(call->reply->bytes + used, &out, FUSE_NAME_OFFSET), entry->d_name,
		       out.namelen);
		used += FUSE_DIRENT_SIZE(&out);
	}
	return (ssize_t)used;
}

ssize_t file_sync(struct file_call *call)
{
	bool data_only = call->request->fsync.fsync_flags & FUSE_FSYNC_FDATASYNC;

	return (data_only ? fdatasync(call->fd) : fsync(call->fd)) < 0 ? last_error() : 0;
}

ssize_t file_allocate(struct file_call *call)
{
	const struct fuse_fallocate_in *in = &call->request->fallocate;

	return fallocate(call->fd, (int)in->mode, (off_t)in->offset, (off_t)in->length) < 0
	               ? last_error()
	               : 0;
}
