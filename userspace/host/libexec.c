// SPDX-License-Identifier: GPL-2.0-only

#include "host/libexec.h"

#include "base/file.h"
#include "base/log.h"
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10 /* from Linux 6.3 */
#endif

int libexec_path(const char *name, char **ret)
{
	_cleanup_free_ char *directory = NULL;
	char self[PATH_MAX] = "";

	/* Unlike realpath(), readlink() still works after an upgrade has replaced the file. */
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return last_error();
	directory = path_parent(self);
	if (endswith(directory, "/bin"))
		replace(&directory, path_absolute(directory, "../libexec/cordon"));
	*ret = path_absolute(directory, name);
	return 0;
}

int libexec_open(const char *name)
{
	_cleanup_free_ char *path = NULL;
	int r = libexec_path(name, &path), fd;

	if (r < 0)
		return log_error(r, "cannot find %s from /proc/self/exe: %m", name);
	fd = open(path, O_PATH | O_CLOEXEC);
	return fd < 0 ? log_error(errno, "cannot open %s, which is part of cordon: %m", path) : fd;
}

int libexec_unreadable(int program, const char *name)
{
	const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	_cleanup_free_ char *link = xformat("/proc/self/fd/%d", program);
	_cleanup_close_ int source = open(link, O_RDONLY | O_CLOEXEC), copy = -EBADF;
	ssize_t size;

	if (source < 0)
		return errno == EACCES ? program : last_error();
	copy = memfd_create(name, flags | MFD_EXEC);
	if (copy < 0 && errno == EINVAL)
		copy = memfd_create(name, flags);
	if (copy < 0)
		return errno == EACCES ? -ENOEXEC : last_error();
	do
		size = sendfile(copy, source, NULL, INT_MAX);
	while (size > 0);
	if (size < 0 || fchmod(copy, 0111) < 0 ||
	    fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0)
		return last_error();
	return TAKE_FD(copy);
}
