// SPDX-License-Identifier: GPL-2.0-only

#include "base/file.h"

#include <fts.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

int file_openat2(int directory, const char *path, int flags, mode_t mode, uint64_t resolve)
{
	struct open_how how = {
		.flags = flags | O_CLOEXEC,
		.mode = flags & O_CREAT ? mode : 0,
		.resolve = resolve,
	};
	int fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));

	return fd < 0 ? last_error() : fd;
}

int fd_read(int fd, size_t limit, char **ret, size_t *ret_size)
{
	VEC(char) text = {};
	ssize_t got;

	do {
		vec_reserve(&text, text.count + 4097);
		got = read(fd, text.items + text.count, text.capacity - text.count - 1);
		if (got > 0)
			text.count += got;
	} while ((got > 0 && text.count <= limit) || (got < 0 && errno == EINTR));
	if (got) {
		int error = got < 0 ? last_error() : -EFBIG;

		free(text.items);
		return error;
	}
	*ret = text.items;
	if (ret_size)
		*ret_size = text.count;
	return 0;
}

int file_read(const char *path, size_t limit, char **ret, size_t *ret_size)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? last_error() : fd_read(fd, limit, ret, ret_size);
}

int file_read_regular(int directory, const char *path, size_t limit, char **ret, size_t *ret_size)
{
	_cleanup_close_ int fd =
		openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return last_error();
	return S_ISREG(status.st_mode) ? fd_read(fd, limit, ret, ret_size) : -EBADFD;
}

char *file_first_line(const char *path)
{
	char *text;

	if (file_read_regular(AT_FDCWD, path, 1 << 16, &text, NULL) < 0)
		return NULL;
	text[strcspn(text, "\r\n")] = 0;
	return text;
}

int file_write_at(int directory, const char *name, const char *text)
{
	_cleanup_close_ int fd = openat(directory, name, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, text, strlen(text)) < 0 ? last_error() : 0;
}

int file_read_at(int directory, const char *name, char **ret)
{
	_cleanup_close_ int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? last_error() : fd_read(fd, 1 << 24, ret, NULL);
}

int stream_read(int fd, void *bytes, size_t size)
{
	for (ssize_t part; size; bytes = (char *)bytes + part, size -= part) {
		part = TEMP_FAILURE_RETRY(read(fd, bytes, size));
		if (part <= 0)
			return part ? last_error() : -EPIPE;
	}
	return 0;
}

int stream_write(int fd, const void *bytes, size_t size)
{
	for (ssize_t part; size; bytes = (const char *)bytes + part, size -= part) {
		part = TEMP_FAILURE_RETRY(write(fd, bytes, size));
		if (part < 0)
			return last_error();
	}
	return 0;
}

/* A short write to a regular file means that the file system is full. */
static int write_whole(int fd, const void *data, size_t size)
{
	ssize_t written = pwrite(fd, data, size, 0);

	if (written < 0)
		return last_error();
	return (size_t)written < size ? -ENOSPC : 0;
}

int file_replace(const char *path, const void *data, size_t size)
{
	_cleanup_free_ char *temporary = xformat("%s~", path);
	_cleanup_close_ int fd = -EBADF;
	int r;

	/* Whatever is at that name may be a link, which would lead the data elsewhere. */
	unlink(temporary);
	fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = fd < 0 ? last_error() : write_whole(fd, data, size);
	if (!r && rename(temporary, path) < 0)
		r = last_error();
	if (r < 0)
		unlink(temporary);
	return r;
}

int directories_make(const char *path)
{
	for (const char *end = path; *end;) {
		_cleanup_free_ char *prefix = NULL;

		end = strchrnul(end + 1, '/');
		prefix = xstrndup(path, end - path);
		if (access(prefix, F_OK) < 0 && mkdir(prefix, 0700) < 0 && errno != EEXIST)
			return last_error();
	}
	return 0;
}

int file_replace_at(int directory, const char *name, const char *text, mode_t mode)
{
	_cleanup_free_ char *temporary = xformat(".cordon-%d-%lx", getpid(), (long)time(NULL));
	int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), r = 0;

	if (fd < 0)
		return last_error();
	if (dprintf(fd, "%s", text) < 0)
		r = last_error();
	if (close(fd) < 0 || (!r && renameat(directory, temporary, directory, name) < 0))
		r = last_error();
	if (r < 0)
		unlinkat(directory, temporary, 0);
	return r;
}

int memfd_with(const void *data, size_t size)
{
	_cleanup_close_ int fd = memfd_create("cordon", MFD_CLOEXEC);
	int r = fd < 0 ? last_error() : write_whole(fd, data, size);

	return r < 0 ? r : TAKE_FD(fd);
}

int directory_unlock(const char *path, mode_t mode)
{
	if ((mode & S_IRWXU) == S_IRWXU)
		return 0;
	return fchmodat(AT_FDCWD, path, (mode & 07777) | S_IRWXU, AT_SYMLINK_NOFOLLOW);
}

int tree_remove(const char *path)
{
	FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
	FTSENT *entry;
	int error = 0;

	if (!tree)
		return last_error();
	while ((entry = fts_read(tree))) {
		int r = 0;

		/* On a read-only mount, removing what is not there fails with EROFS. */
		if (entry->fts_info == FTS_NS && entry->fts_errno == ENOENT)
			continue;
		if (entry->fts_info != FTS_D)
			r = remove(entry->fts_accpath);
		else
			r = directory_unlock(entry->fts_accpath, entry->fts_statp->st_mode);
		if (r < 0 && errno != ENOENT && !error)
			error = last_error();
	}
	fts_close(tree);
	return error;
}

int fds_close_others(const int *keep, size_t count)
{
	for (unsigned first = STDERR_FILENO + 1;;) {
		unsigned next = UINT_MAX;

		for (size_t i = 0; i < count; i++)
			if (keep[i] >= (int)first && (unsigned)keep[i] < next)
				next = keep[i];
		if (next > first && close_range(first, next - 1, 0) < 0)
			return last_error();
		if (next == UINT_MAX)
			return 0;
		first = next + 1;
	}
}

int fds_detach_streams(int last)
{
	_cleanup_close_ int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = 0; fd <= last; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return last_error();
	return 0;
}

char *path_absolute(const char *base, const char *path)
{
	_cleanup_free_ char *joined = xformat("%s/%s", path[0] == '/' ? "" : base, path);
	char *result = xcalloc(strlen(joined) + 2, 1), *end = result, *rest = joined, *name;

	while ((name = strsep(&rest, "/"))) {
		if (streq(name, "..")) {
			end = strrchr(result, '/') ?: result;
			*end = 0;
		} else if (*name && !streq(name, ".")) {
			end = stpcpy(stpcpy(end, "/"), name);
		}
	}
	if (end == result)
		stpcpy(result, "/");
	return result;
}

const char *path_within(const char *path, const char *top)
{
	const char *rest = streq(top, "/") ? path + streq(path, "/") : startswith(path, top);

	return rest && (!*rest || *rest == '/') ? rest : NULL;
}

bool path_climbs_only_at_start(const char *path)
{
	while (startswith(path, "../"))
		path += strlen("../");
	return !strstr(path, "/../") && !endswith(path, "/..");
}

char *path_parent(const char *path)
{
	return path_absolute(path, "..");
}

bool path_is_descriptor(const char *path)
{
	return streq(path, "/dev/stdout") || streq(path, "/dev/stderr") ||
	       path_within(path, "/dev/fd");
}

char *program_find(const char *name)
{
	_cleanup_free_ char *search = xstrdup(getenv("PATH") ?: "/usr/bin");
	char *rest = search;

	for (const char *directory; (directory = strsep(&rest, ":"));) {
		_cleanup_free_ char *path = path_absolute(directory, name);

		if (directory[0] == '/' && access(path, X_OK) == 0)
			return TAKE_PTR(path);
	}
	return NULL;
}
