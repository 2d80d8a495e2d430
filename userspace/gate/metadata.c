// SPDX-License-Identifier: GPL-2.0-only

#include "gate/metadata.h"

#include "gate/file_rule.h"
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/param.h>
#include <sys/xattr.h>

#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)

static int find_file(struct call *call, struct file_argument argument, struct file *ret)
{
	if (argument.flags & ~STAT_FLAGS)
		return -EINVAL;
	if (argument.by_fd && argument.dirfd < 0)
		return -EBADF;
	if (argument.by_fd || (!argument.path && (argument.flags & AT_EMPTY_PATH)))
		return resolve_file(call, argument.dirfd, "", AT_EMPTY_PATH, ret);
	return resolve_argument(call, argument.dirfd, argument.path, argument.flags, ret);
}

/* The rules on other processes and on the kernel's own files are about contents alone. */
static int find_visible_file(struct call *call, struct file_argument argument, struct file *ret)
{
	struct file_request request = {.file = ret, .access = ACCESS_STAT};
	int r = find_file(call, argument, ret);

	if (r < 0 || file_is_stream(&ret->status))
		return r;
	file_rule(&request);
	if (request.refusal < RULE_FIRST && request.refusal != BUILTIN_NO_PATH)
		return 0;
	return file_refuse(call, &request, OP_READ);
}

/* On 64-bit machines, the C library's struct stat is the kernel's. */
long gate_stat(struct call *call, struct file_argument argument, uint64_t buffer)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	struct stat status;
	int r = find_visible_file(call, argument, &file);

	if (r < 0)
		return r;
	if (fstat(file.fd, &status) < 0)
		return last_error();
	return call_write(call, buffer, &status, sizeof(status));
}

long gate_statx(struct call *call, struct file_argument argument, unsigned mask, uint64_t buffer)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	struct statx status;
	int r = find_visible_file(call, argument, &file);

	if (r < 0)
		return r;
	if (statx(file.fd, "", AT_EMPTY_PATH | (argument.flags & AT_STATX_SYNC_TYPE), mask,
	          &status) < 0)
		return last_error();
	return call_write(call, buffer, &status, sizeof(status));
}

long gate_readlink(struct call *call, int dirfd, uint64_t path, uint64_t buffer, int size)
{
	_cleanup_(file_clear) struct file link = FILE_NONE;
	struct file_request request = {.file = &link, .access = ACCESS_STAT};
	_cleanup_free_ char *target = NULL;
	char name[PATH_MAX];
	int r = size <= 0 ? -EINVAL : call_read_string(call, path, name, sizeof(name));

	if (r < 0)
		return r;
	r = resolve_file(call, dirfd, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, &link);
	if (r < 0)
		return r;
	if (file_type(&link) != S_IFLNK)
		return *name ? -EINVAL : -ENOENT;
	r = file_check(call, &request, OP_READ);
	if (r < 0)
		return r;
	r = link_target(call, &link, request.path, &target);
	if (r < 0)
		return r;
	size = (int)MIN((size_t)size, strlen(target));
	r = call_write(call, buffer, target, size);
	return r < 0 ? r : size;
}

long gate_listxattr(struct call *call, struct file_argument argument, uint64_t buffer, size_t size)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	char names[XATTR_LIST_MAX];
	long got;
	int r = find_visible_file(call, argument, &file);

	if (r < 0)
		return r;
	got = or_errno(listxattr(fd_path(file.fd).text, names, MIN(size, sizeof(names))));
	r = got > 0 && size ? call_write(call, buffer, names, got) : 0;
	return r < 0 ? r : got;
}
