// SPDX-License-Identifier: GPL-2.0-only

#include "gate/open.h"

#include "base/file.h"
#include "gate/entries.h"
#include "gate/file_rule.h"
#include "gate/own_files.h"
#include "gate/process_memory.h"
#include "gate/process_tree.h"
#include "gate/workers.h"
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/resource.h>

/* How often a name may appear and disappear between the gate's looks at it. */
#define MAX_CREATE_ATTEMPTS 64

#define DEV_TTY DEVICE(5, 0)
#define DEV_PTMX DEVICE(5, 2)

/* Held for reading while a caller may have a file that the gate has not closed yet. */
static pthread_rwlock_t handover_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* Access mode 3 gives neither reading nor writing, but takes the right to both. */
static int open_mode_of(int flags)
{
	int access = flags & O_ACCMODE;

	return (access != O_WRONLY ? R_OK : 0) |
	       (access != O_RDONLY || (flags & O_TRUNC) ? W_OK : 0);
}

/* To the kernel, /dev/tty would be the gate's controlling terminal. */
static int open_controlling_terminal(const struct call *call, const struct file *dev_tty, int flags)
{
	struct process_info caller;

	if (process_info_read(call->tid, &caller) < 0 || !caller.terminal)
		return -ENXIO;
	if (caller.session != getsid(0))
		return terminal_open(caller.terminal, flags);
	return (int)or_errno(open(fd_path(dev_tty->fd).text, flags));
}

static uint32_t device_of(const struct file *file)
{
	return DEVICE(file->status.stx_rdev_major, file->status.stx_rdev_minor);
}

static int reopen(struct call *call, const struct file *file, int flags)
{
	/* A FIFO waits for its other end, and a serial line for its carrier. */
	bool may_wait = file_type(file) == S_IFIFO ||
	                (file_type(file) == S_IFCHR && !device_is_harmless(device_of(file)));
	char name[16];
	long r;

	snprintf(name, sizeof(name), "%d", file->fd);
	if (may_wait && !(flags & O_NONBLOCK))
		workers_prepare_to_block(call);
	do
		r = or_errno(openat(gate.own_fds, name, flags));
	while (call_must_retry(call, &r));
	workers_end_blocking(call);
	return (int)r;
}

static int open_device(struct call *call, const struct file *file, int flags)
{
	uint32_t device = device_of(file);
	_cleanup_close_ int fd = -EBADF;
	int r;

	if (device == DEV_TTY)
		return open_controlling_terminal(call, file, flags);
	fd = reopen(call, file, flags);
	r = fd >= 0 && device == DEV_PTMX ? terminal_add(fd) : 0;
	return r < 0 ? r : TAKE_FD(fd);
}

int open_existing(struct call *call, const struct file *file, int flags)
{
	struct file_request request = {
		.file = file, .open_mode = open_mode_of(flags), .opening = true};
	bool writing = request.open_mode & W_OK;
	int r;

	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if ((flags & O_DIRECTORY) && file_type(file) != S_IFDIR)
		return -ENOTDIR;
	if (file_type(file) == S_IFLNK)
		return -ELOOP;
	if (file_type(file) == S_IFDIR && (writing || (flags & O_CREAT)))
		return -EISDIR;
	request.access = writing ? ACCESS_WRITE : ACCESS_READ;
	r = file_check(call, &request, writing ? OP_WRITE : OP_READ);
	if (r < 0)
		return r;
	flags &= ~(O_CREAT | O_NOFOLLOW);
	if (is_process_memory(&request))
		return process_memory_open(call, &request, flags);
	return file_type(file) == S_IFCHR ? open_device(call, file, flags)
	                                  : reopen(call, file, flags);
}

/* Checks an entry that does not exist, and makes the file: with O_TMPFILE, under no name. */
static int create_file(struct call *call, const struct directory_entry *entry, int flags,
                       mode_t mode)
{
	struct file_request request = {.entry = entry, .access = ACCESS_WRITE};
	bool nameless = (flags & O_TMPFILE) == O_TMPFILE;
	struct file made;
	HOLD_FOR_READING(&names_lock);
	int r = file_check(call, &request, nameless ? OP_WRITE : OP_CREATE);

	if (r < 0)
		return r;
	made.fd =
		openat(entry->parent.fd, nameless ? "." : entry->name,
	               nameless ? flags : flags | O_EXCL, apply_umask(call, &entry->parent, mode));
	if (made.fd < 0)
		return last_error();
	if (!request.in_scratch ||
	    statx(made.fd, "", AT_EMPTY_PATH, STATX_IDENTITY, &made.status) < 0)
		return made.fd;
	if (nameless)
		nameless_file_add(&made);
	else
		created_file_add(&made.status);
	return made.fd;
}

static int open_tmpfile(struct call *call, int dirfd, const char *path, int flags, mode_t mode)
{
	/* The kernel names such a file # and its inode number. */
	_cleanup_(directory_entry_clear) struct directory_entry entry = {
		.parent = FILE_NONE, .file = FILE_NONE, .name = "#0"};
	int r = resolve_file(call, dirfd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0,
	                     &entry.parent);

	if (r < 0)
		return r;
	return file_type(&entry.parent) == S_IFDIR ? create_file(call, &entry, flags, mode)
	                                           : -ENOTDIR;
}

/* Returns -EEXIST also if the file has appeared since it was found to be missing. */
static int open_missing(struct call *call, int dirfd, const char *path, bool follow, int flags,
                        mode_t mode)
{
	_cleanup_(directory_entry_clear) struct directory_entry entry = DIRECTORY_ENTRY_NONE;
	int r = resolve_entry(call, dirfd, path, follow, &entry);

	if (r < 0)
		return r;
	if (entry.has_final_slash && !((flags & O_EXCL) && is_dot_or_dot_dot(&entry)))
		return -EISDIR;
	return entry.file.fd >= 0 ? -EEXIST : create_file(call, &entry, flags, mode);
}

/* The value of fs.protected_regular or fs.protected_fifos, whichever is for this file. */
static long sticky_protection(const struct file *file)
{
	_cleanup_free_ char *value = NULL;

	if (file->status.stx_uid == geteuid() ||
	    (file_type(file) != S_IFREG && file_type(file) != S_IFIFO))
		return 0;
	value = file_first_line(file_type(file) == S_IFREG ? "/proc/sys/fs/protected_regular"
	                                                   : "/proc/sys/fs/protected_fifos");
	/* Older kernels let only root read these. Then systemd's default is assumed. */
	return value ? strtol(value, NULL, 10) : 1;
}

/*
 * The kernel can refuse O_CREAT on another user's file in a sticky directory, but not when the gate
 * reopens that file. Returns -EEXIST if the path no longer leads to the file.
 */
static int check_sticky_directory(struct call *call, int dirfd, const char *path,
                                  const struct file *file)
{
	_cleanup_(directory_entry_clear) struct directory_entry entry = DIRECTORY_ENTRY_NONE;
	const struct statx *directory = &entry.parent.status;
	long level = sticky_protection(file);

	if (!level)
		return 0;
	/* This stops at a link such as /proc/PID/fd/N. To the kernel too, that is the last name. */
	resolve_entry(call, dirfd, path, true, &entry);
	if (entry.parent.fd < 0 || entry.file.fd < 0 ||
	    (file_type(&entry.file) != S_IFLNK &&
	     !is_same_inode(&entry.file.status, &file->status)))
		return -EEXIST;
	if (!(directory->stx_mode & S_ISVTX) || directory->stx_uid == file->status.stx_uid)
		return 0;
	return directory->stx_mode & (level > 1 ? S_IWOTH | S_IWGRP : S_IWOTH) ? -EACCES : 0;
}

/*
 * Opening a directory has no effect on it, so that can come before the check. Returns -EAGAIN if
 * the usual way is to be taken, which gives each error in its proper order.
 */
static int open_directory(struct call *call, int dirfd, const char *path, int flags)
{
	_cleanup_(file_clear) struct file directory = FILE_NONE;
	struct file_request request = {
		.file = &directory, .access = ACCESS_READ, .open_mode = R_OK, .opening = true};
	int r = resolve_and_open_directory(call, dirfd, path, flags, &directory);

	if (r < 0)
		return r == -ENOENT ? r : -EAGAIN;
	r = file_check(call, &request, OP_READ);
	return r < 0 ? r : TAKE_FD(directory.fd);
}

static int open_path(struct call *call, int dirfd, const char *path, int flags, mode_t mode)
{
	bool exclusive = (flags & O_CREAT) && (flags & O_EXCL),
	     follow = !exclusive && !(flags & O_NOFOLLOW);
	_cleanup_(file_clear) struct file file = FILE_NONE;
	int r = -EEXIST;

	if (flags & O_TMPFILE & ~O_DIRECTORY)
		return (flags & O_DIRECTORY) && !(flags & O_CREAT) &&
		                       (flags & O_ACCMODE) != O_RDONLY
		               ? open_tmpfile(call, dirfd, path, flags, mode)
		               : -EINVAL;
	if ((flags & O_CREAT) && (flags & O_DIRECTORY))
		return -EINVAL;
	if ((flags & O_DIRECTORY) && open_mode_of(flags) == R_OK) {
		int fd = open_directory(call, dirfd, path, flags);

		if (fd != -EAGAIN)
			return fd;
	}
	if (exclusive || ((flags & O_CREAT) && endswith(path, "/")))
		return open_missing(call, dirfd, path, false, flags, mode);
	for (int attempt = 0; r == -EEXIST && attempt < MAX_CREATE_ATTEMPTS; attempt++) {
		r = resolve_file(call, dirfd, path, follow ? 0 : AT_SYMLINK_NOFOLLOW, &file);
		if (r >= 0 && (flags & O_CREAT))
			r = check_sticky_directory(call, dirfd, path, &file);
		if (r >= 0)
			return open_existing(call, &file, flags);
		/* A link's target that ends in a slash gives EISDIR, whatever it names. */
		if ((flags & O_CREAT) && (r == -ENOENT || r == -ENOTDIR || r == -ELOOP))
			r = open_missing(call, dirfd, path, follow, flags, mode);
	}
	return r;
}

long gate_open(struct call *call, int dirfd, uint64_t address, int flags, mode_t mode)
{
	char path[PATH_MAX];
	int r;

	/* Such a descriptor gives no access by itself, and the flags lie in a register. */
	if (flags & O_PATH)
		return CALL_CONTINUE;
	r = call_read_string(call, address, path, sizeof(path));
	if (r < 0)
		return r;
	r = open_path(call, dirfd, path, flags | O_CLOEXEC | O_NOCTTY, mode);
	if (r < 0)
		return r;

	HOLD_FOR_READING(&handover_lock);
	return call_return_fd(call, r, flags);
}

long gate_flock(void)
{
	HOLD_FOR_WRITING(&handover_lock);

	/* There is nothing to check. */
	return CALL_CONTINUE;
}

/* The kernel would apply the gate's RLIMIT_FSIZE, and not the caller's. */
static int check_size_limit(struct call *call, const struct file *file, off_t length)
{
	struct rlimit limit;
	struct stat status;

	if (fstat(file->fd, &status) < 0 || prlimit(call->tid, RLIMIT_FSIZE, NULL, &limit) < 0)
		return last_error();
	if (!S_ISREG(status.st_mode) || length <= status.st_size ||
	    (rlim_t)length <= limit.rlim_cur)
		return 0;
	tgkill(call_pid(call), call->tid, SIGXFSZ);
	return -EFBIG;
}

long gate_truncate(struct call *call, uint64_t path, off_t length)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	struct file_request request = {.file = &file, .access = ACCESS_WRITE, .open_mode = W_OK};
	int r = resolve_argument(call, AT_FDCWD, path, 0, &file);

	if (r < 0)
		return r;
	r = file_check(call, &request, OP_WRITE);
	if (r < 0)
		return r;
	r = check_size_limit(call, &file, length);
	return r < 0 ? r : or_errno(truncate(fd_path(file.fd).text, length));
}

long gate_inotify_add_watch(struct call *call, int fd, uint64_t path, uint32_t mask)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	struct file_request request = {.file = &file, .access = ACCESS_READ};
	_cleanup_close_ int inotify = call_dup_fd(call, fd);
	int r;

	if (inotify < 0)
		return inotify;
	r = resolve_argument(call, AT_FDCWD, path, mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0,
	                     &file);
	if (r < 0)
		return r;
	r = file_check(call, &request, OP_READ);
	if (r < 0)
		return r;
	return or_errno(inotify_add_watch(inotify, fd_path(file.fd).text, mask & ~IN_DONT_FOLLOW));
}
