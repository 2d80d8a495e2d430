// SPDX-License-Identifier: GPL-2.0-only

#include "gate/attributes.h"

#include "gate/file_rule.h"
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/param.h>
#include <sys/xattr.h>

/* The calls that take a descriptor alone do not take one that was opened with O_PATH. */
static int find_open_file(struct call *call, int fd, struct file *ret)
{
	_cleanup_close_ int copy = call_dup_fd(call, fd);

	/* Before Linux 6.9 there is no copy if the process's first thread has ended. */
	if (copy < 0)
		return file_from_fd(call_open_fd(call, fd), ret);
	return fcntl(copy, F_GETFL) & O_PATH ? -EBADF : file_from_fd(TAKE_FD(copy), ret);
}

static int find_file(struct call *call, struct file_argument argument, struct file *ret)
{
	if (argument.flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (!argument.by_fd)
		return resolve_argument(call, argument.dirfd, argument.path, argument.flags, ret);
	return argument.dirfd < 0 ? -EBADF : find_open_file(call, argument.dirfd, ret);
}

/* `open_mode` is W_OK if writing to the file would have the same effect, and otherwise 0. */
static int find_file_to_change(struct call *call, struct file_argument argument, int open_mode,
                               struct file *ret)
{
	struct file_request request = {.file = ret, .access = ACCESS_WRITE, .open_mode = open_mode};
	int r = find_file(call, argument, ret);

	return r < 0 ? r : file_check(call, &request, OP_ATTR);
}

long gate_chmod(struct call *call, struct file_argument argument, mode_t mode)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	int r = find_file_to_change(call, argument, 0, &file);

	if (r < 0)
		return r;
	return file_type(&file) == S_IFLNK ? -EOPNOTSUPP
	                                   : or_errno(chmod(fd_path(file.fd).text, mode));
}

long gate_chown(struct call *call, struct file_argument argument, uid_t uid, gid_t gid)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	int r = find_file_to_change(call, argument, 0, &file);

	return r < 0 ? r : or_errno(fchownat(file.fd, "", uid, gid, AT_EMPTY_PATH));
}

static int read_times(const struct call *call, uint64_t address, enum time_format format,
                      struct timespec ret[2])
{
	long numbers[4];
	int r = call_read(call, address, numbers, (format == TIME_SECONDS ? 2 : 4) * sizeof(long));

	for (size_t i = 0; r >= 0 && i < 2; i++) {
		if (format == TIME_SECONDS)
			ret[i] = (struct timespec){.tv_sec = numbers[i]};
		else
			ret[i] = (struct timespec){.tv_sec = numbers[2 * i],
			                           .tv_nsec = numbers[2 * i + 1]};
		if (format != TIME_MICROSECONDS)
			continue;
		if (ret[i].tv_nsec < 0 || ret[i].tv_nsec >= (long)MICROSECONDS)
			return -EINVAL;
		ret[i].tv_nsec *= 1000;
	}
	return r;
}

long gate_utimes(struct call *call, struct file_argument argument, uint64_t address,
                 enum time_format format)
{
	struct timespec times[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};
	_cleanup_(file_clear) struct file file = FILE_NONE;
	int r = address ? read_times(call, address, format, times) : 0;

	if (r < 0)
		return r;
	r = find_file_to_change(
		call, argument,
		times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW ? W_OK : 0, &file);
	return r < 0 ? r : or_errno(utimensat(AT_FDCWD, fd_path(file.fd).text, times, 0));
}

static int read_attribute_name(const struct call *call, char ret[XATTR_NAME_MAX + 1])
{
	int r = call_read_string(call, call->args[1], ret, XATTR_NAME_MAX + 1);

	return r == -ENAMETOOLONG ? -ERANGE : r;
}

long gate_getxattr(struct call *call, struct file_argument argument)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	size_t size = MIN(call->args[3], XATTR_SIZE_MAX);
	struct file_request request = {.file = &file};
	_cleanup_free_ char *value = NULL;
	char name[XATTR_NAME_MAX + 1];
	long got;
	int r = read_attribute_name(call, name);

	if (r >= 0)
		r = find_file(call, argument, &file);
	if (r < 0)
		return r;
	/* User attributes count as contents. Labels and ACLs count as stat(), as `ls -l` reads
	 * them. */
	request.access = name[0] == 's' ? ACCESS_STAT : ACCESS_READ;
	file_rule(&request);
	if (request.refusal && (request.access == ACCESS_READ || request.refusal >= RULE_FIRST))
		r = file_refuse(call, &request, OP_READ);
	if (r < 0)
		return r;
	value = xcalloc(size, 1);
	got = or_errno(getxattr(fd_path(file.fd).text, name, value, size));
	r = got > 0 && size ? call_write(call, call->args[2], value, got) : 0;
	return r < 0 ? r : got;
}

long gate_setxattr(struct call *call, struct file_argument argument)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	_cleanup_free_ char *value = NULL;
	char name[XATTR_NAME_MAX + 1];
	size_t size = call->args[3];
	int r = size > XATTR_SIZE_MAX ? -E2BIG : read_attribute_name(call, name);

	if (r < 0)
		return r;
	value = xcalloc(size, 1);
	r = call_read(call, call->args[2], value, size);
	if (r < 0)
		return r;
	r = find_file_to_change(call, argument, 0, &file);
	return r < 0 ? r
	             : or_errno(setxattr(fd_path(file.fd).text, name, value, size,
	                                 (int)call->args[4]));
}

long gate_removexattr(struct call *call, struct file_argument argument)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	char name[XATTR_NAME_MAX + 1];
	int r = read_attribute_name(call, name);

	if (r < 0)
		return r;
	r = find_file_to_change(call, argument, 0, &file);
	return r < 0 ? r : or_errno(removexattr(fd_path(file.fd).text, name));
}
