// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/layers.h"

#include "base/file.h"
#include <dirent.h>
#include <limits.h>
#include <sys/sendfile.h>

char *path_join(const char *directory, const char *name)
{
	return xformat("%s/%s", streq(directory, "/") ? "" : directory, name);
}

int fd_chmod(int fd, mode_t mode)
{
	_cleanup_free_ char *path = xformat("/proc/self/fd/%d", fd);

	return chmod(path, mode & 07777) < 0 ? last_error() : 0;
}

static bool is_absent(int error)
{
	return error == -ENOENT || error == -ENOTDIR || error == -ELOOP;
}

static int open_in_layer(const struct overlays *overlays, enum layer layer, const char *path,
                         int flags)
{
	const struct overlay *overlay = layer == LAYER_HOST ? NULL : overlay_of(overlays, path);
	const char *inside = overlay ? path_within(path, overlay->path) : NULL;

	flags |= O_NOFOLLOW | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY);
	if (!overlay || overlay->merged < 0)
		return layer == LAYER_UPPER
		               ? -ENOENT
		               : file_openat2(AT_FDCWD, path, flags, 0, RESOLVE_NO_SYMLINKS);
	return file_openat2(layer == LAYER_UPPER ? overlay->upper : overlay->merged,
	                    *inside ? inside + 1 : ".", flags, 0,
	                    RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH | RESOLVE_NO_XDEV);
}

/* A file gets its mode back. A directory stays readable, as the paths beneath it are needed next.
 */
static int open_unreadable(const struct overlays *overlays, enum layer layer, const char *path,
                           int flags)
{
	_cleanup_close_ int in_upper = open_in_layer(overlays, LAYER_UPPER, path, O_PATH);
	_cleanup_close_ int entry = open_in_layer(overlays, LAYER_SANDBOX, path, O_PATH);
	struct stat status;
	int fd;

	if (in_upper < 0 || entry < 0 || fstat(entry, &status) < 0 || S_ISLNK(status.st_mode) ||
	    fd_chmod(entry, status.st_mode | S_IRUSR | (S_ISDIR(status.st_mode) ? S_IXUSR : 0)) < 0)
		return -EACCES;
	fd = open_in_layer(overlays, layer, path, flags);
	if (!S_ISDIR(status.st_mode))
		fd_chmod(entry, status.st_mode);
	return fd;
}

int layer_open(const struct overlays *overlays, enum layer layer, const char *path, int flags)
{
	int fd = open_in_layer(overlays, layer, path, flags);

	if (fd >= 0 && (flags & O_DIRECTORY) && faccessat(fd, ".", X_OK, 0) < 0) {
		closep(&fd);
		fd = -EACCES;
	}
	return fd == -EACCES && layer != LAYER_HOST ? open_unreadable(overlays, layer, path, flags)
	                                            : fd;
}

int layer_stat(const struct overlays *overlays, enum layer layer, const char *path,
               struct stat *ret)
{
	_cleanup_close_ int fd = open_in_layer(overlays, layer, path, O_PATH);

	*ret = (struct stat){};
	if (fd < 0)
		return is_absent(fd) ? 0 : fd;
	return fstat(fd, ret) < 0 ? last_error() : 0;
}

bool layer_has(const struct overlays *overlays, enum layer layer, const char *path)
{
	struct stat status;

	return layer_stat(overlays, layer, path, &status) >= 0 && status.st_mode;
}

int layer_open_source(const struct overlays *overlays, enum layer layer, const char *path,
                      mode_t type)
{
	_cleanup_close_ int fd =
		layer_open(overlays, layer, path, S_ISLNK(type) ? O_PATH : O_RDONLY);
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return last_error();
	return (status.st_mode ^ type) & S_IFMT ? -ESTALE : TAKE_FD(fd);
}

int layer_read(const struct overlays *overlays, enum layer layer, const char *path, size_t limit,
               char **ret, size_t *ret_size)
{
	_cleanup_close_ int fd = -EBADF;
	char target[PATH_MAX] = "";
	struct stat status;
	int r = layer_stat(overlays, layer, path, &status);

	if (r < 0)
		return r;
	if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
		return -ENOENT;
	fd = layer_open_source(overlays, layer, path, status.st_mode);
	if (fd < 0)
		return fd;
	if (S_ISREG(status.st_mode))
		return fd_read(fd, limit, ret, ret_size);
	if (readlinkat(fd, "", target, sizeof(target) - 1) < 0)
		return last_error();
	*ret = xstrdup(target);
	if (ret_size)
		*ret_size = strlen(target);
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(strings *names)
{
	size_t kept = 0;

	vec_sort(names, compare_names);
	for_each(name, names)
		if (kept && streq(names->items[kept - 1], *name))
			free(*name);
		else
			names->items[kept++] = *name;
	names->count = kept;
}

size_t names_search(const strings *sorted, const char *name)
{
	size_t low = 0, high = sorted->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(sorted->items[middle], name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool names_have(const strings *sorted, const char *name)
{
	size_t at = names_search(sorted, name);

	return at < sorted->count && streq(sorted->items[at], name);
}

int directory_list(int directory, strings *out)
{
	struct dirent **listing;
	int count;

	if (directory < 0)
		return 0;
	count = scandirat(directory, ".", &listing, NULL, NULL);
	if (count < 0)
		return last_error();
	for (int i = 0; i < count; i++) {
		if (!streq(listing[i]->d_name, ".") && !streq(listing[i]->d_name, ".."))
			vec_push(out, xstrdup(listing[i]->d_name));
		free(listing[i]);
	}
	free(listing);
	names_sort(out);
	return 0;
}

int layer_list(const struct overlays *overlays, enum layer layer, const char *path, strings *out)
{
	_cleanup_close_ int fd = layer_open(overlays, layer, path, O_RDONLY | O_DIRECTORY);

	return fd < 0 && !is_absent(fd) ? fd : directory_list(fd, out);
}

static int copy_link(int from, int directory, const char *name)
{
	char target[PATH_MAX] = "";

	if (readlinkat(from, "", target, sizeof(target) - 1) < 0 ||
	    symlinkat(target, directory, name) < 0)
		return last_error();
	return 0;
}

int entry_copy(int from, int directory, const char *name, mode_t mode)
{
	_cleanup_close_ int to = -EBADF;
	struct stat status;

	if (fstat(from, &status) < 0)
		return last_error();
	if (S_ISLNK(status.st_mode))
		return copy_link(from, directory, name);
	to = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);
	if (to < 0)
		return last_error();
	/* The copy ends at the size that the file had, however fast a process adds to it. */
	for (off_t at = 0; at < status.st_size;) {
		ssize_t size = sendfile(to, from, &at, status.st_size - at);

		if (size < 0)
			return last_error();
		if (!size)
			break;
	}
	return close(TAKE_FD(to)) < 0 ? last_error() : 0;
}
