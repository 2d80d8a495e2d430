// SPDX-License-Identifier: GPL-2.0-only

#include "host/cgroup.h"

#include "base/file.h"
#include "base/process.h"
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/statfs.h>

/* A task can hang in the kernel, as on a dead NFS server. Its cgroup is then removed later. */
#define KILL_TIMEOUT_SECONDS 10

const char *host_cgroup_root(void)
{
	static const char *const mount_points[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
	static const char *found; /* kept, so that one check for NULL holds for good */
	struct statfs filesystem;

	for (size_t i = 0; !found && i < ELEMENTS(mount_points); i++)
		if (statfs(mount_points[i], &filesystem) == 0 &&
		    filesystem.f_type == CGROUP2_SUPER_MAGIC)
			found = mount_points[i];
	return found;
}

static char *directory_of(const char *path)
{
	return xformat("%s%s", host_cgroup_root(), path);
}

int cgroup_open(const char *path)
{
	_cleanup_free_ char *directory = directory_of(path);
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? last_error() : fd;
}

int cgroup_make(const char *path, uint64_t *ret_id)
{
	_cleanup_free_ char *directory = directory_of(path);
	_cleanup_close_ int fd = -EBADF;
	struct stat status;

	if (mkdir(directory, 0755) < 0)
		return last_error();
	fd = cgroup_open(path);
	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return last_error();
	/* In a tree that is delegated to a user, that user may have swapped the new cgroup. */
	if (status.st_uid != 0)
		return -EEXIST;
	*ret_id = status.st_ino;
	if (fchmod(fd, 0755) < 0 || mkdirat(fd, CGROUP_LEAF, 0755) < 0 ||
	    fchmodat(fd, CGROUP_LEAF, 0755, 0) < 0)
		return last_error();
	return TAKE_FD(fd);
}

uint64_t cgroup_number(int cgroup, const char *file, const char *key)
{
	_cleanup_free_ char *text = NULL;

	return file_read_at(cgroup, file, &text) < 0 ? 0 : number_of(text, key);
}

bool cgroup_is_populated(int cgroup)
{
	_cleanup_free_ char *text = NULL;
	int r = file_read_at(cgroup, "cgroup.events", &text);

	return r < 0 ? r != -ENOENT && r != -ENODEV : number_of(text, "populated ");
}

int cgroup_kill_and_wait(int cgroup, int kill_fd)
{
	_cleanup_close_ int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);

	/* On some kernels a child that is being forked misses the kill, so it is repeated. */
	for (int waited = 0; waited <= KILL_TIMEOUT_SECONDS;) {
		char text[128] = "";

		if (events < 0 || pread(events, text, sizeof(text) - 1, 0) < 0)
			return errno == ENOENT || errno == ENODEV ? 0 : last_error();
		if (strstr(text, "populated 0"))
			return 0;
		if (write(kill_fd, "1", 1) < 0 && errno != ENODEV)
			return last_error();
		waited += poll(&(struct pollfd){.fd = events, .events = POLLPRI}, 1, 1000) == 0;
	}
	return -EBUSY;
}

static int remove_directory(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return type == FTW_DP && rmdir(path) < 0 && errno != ENOENT ? -1 : 0;
}

int cgroup_remove(const char *path)
{
	_cleanup_free_ char *directory = directory_of(path),
			    *leaf = path_absolute(directory, CGROUP_LEAF);

	rmdir(leaf);
	if (rmdir(directory) == 0 || errno == ENOENT)
		return 0;
	return nftw(directory, remove_directory, 16, FTW_DEPTH | FTW_PHYS) < 0 ? last_error() : 0;
}
