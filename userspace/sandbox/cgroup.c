// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/cgroup.h"

#include "base/file.h"
#include "kernel/kernel.h"
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>

/* A task can hang in the kernel, on a dead NFS server say. Its sandbox then stays for a later
 * sweep. */
#define KILL_PATIENCE_MS 10000

static char *directory_of(const char *path)
{
	return xformat("%s%s", host_cgroup_root(), path);
}

int cgroup_of_self(char **ret)
{
	_cleanup_free_ char *text = NULL;
	int r = file_read("/proc/self/cgroup", 1 << 16, &text, NULL);
	char *rest, *line;

	for (rest = text; (line = strsep(&rest, "\n"));) {
		if (startswith(line, "0::")) {
			*ret = xstrdup(line + strlen("0::"));
			return 0;
		}
	}
	return r ?: -ENODATA;
}

int cgroup_make(const char *path, uint64_t *ret_id)
{
	_cleanup_free_ char *directory = directory_of(path);
	struct stat status;

	if (mkdir(directory, 0755) < 0 || stat(directory, &status) < 0)
		return last_error();
	*ret_id = status.st_ino;
	return 0;
}

int cgroup_admit(const char *path, pid_t pid)
{
	_cleanup_free_ char *directory = directory_of(path), *text = xformat("%d", pid);
	_cleanup_close_ int fd = open(directory, O_PATH | O_CLOEXEC);

	return fd < 0 ? last_error() : file_write_at(fd, "cgroup.procs", text);
}

int cgroup_empty(const char *path)
{
	_cleanup_free_ char *directory = directory_of(path);
	_cleanup_close_ int fd = open(directory, O_PATH | O_CLOEXEC), events = -EBADF;

	if (fd < 0)
		return errno == ENOENT ? 0 : last_error();
	events = openat(fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
	for (;;) {
		char text[128] = "";
		int r;

		if (events < 0 || pread(events, text, sizeof(text) - 1, 0) < 0)
			return errno == ENOENT || errno == ENODEV ? 0 : last_error();
		if (strstr(text, "populated 0"))
			return 0;
		r = file_write_at(fd, "cgroup.kill", "1");
		if (r < 0 && r != -ENOENT && r != -ENODEV)
			return r;
		if (poll(&(struct pollfd){events, POLLPRI}, 1, KILL_PATIENCE_MS) == 0)
			return -EBUSY;
	}
}

static int remove_directory(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return type == FTW_DP ? rmdir(path) : 0;
}

int cgroup_remove(const char *path)
{
	_cleanup_free_ char *directory = directory_of(path);

	if (rmdir(directory) == 0 || errno == ENOENT)
		return 0;
	return nftw(directory, remove_directory, 16, FTW_DEPTH | FTW_PHYS) < 0 ? last_error() : 0;
}
