// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/target.h"

#include "base/file.h"
#include <limits.h>
#include <sys/random.h>

#define MAX_NAME_ATTEMPTS 1000

int target_open(int root, const char *path, struct target *ret)
{
	_cleanup_free_ char *parent = path_parent(path);
	int fd = file_openat2(root, parent, O_PATH | O_DIRECTORY, 0,
	                      RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return fd;
	*ret = (struct target){.directory = fd, .path = xstrdup(path)};
	ret->name = basename(ret->path);
	return 0;
}

void target_clear(struct target *target)
{
	if (target->path)
		closep(&target->directory);
	free(target->path);
}

int target_read(const struct target *target, const char *name, struct contents *ret)
{
	struct contents contents = {};
	struct stat status;
	int r = fstatat(target->directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ? last_error()
	                                                                           : 0;

	if (r == -ENOENT) {
		*ret = contents;
		return 0;
	}
	if (r < 0)
		return r;
	r = file_read_regular(target->directory, name,
	                      streq(name, "index.lock") ? INT32_MAX : MAX_CHECKED_SIZE,
	                      &contents.bytes, &contents.size);
	if (r < 0)
		return r;
	contents.mode = status.st_mode & 0777;
	contents.modified = status.st_mtim;
	*ret = contents;
	return 0;
}

int target_read_entry(const struct target *target, struct contents *ret)
{
	char text[PATH_MAX];
	ssize_t size = readlinkat(target->directory, target->name, text, sizeof(text));

	if (size < 0)
		return target_read(target, target->name, ret);
	*ret = (struct contents){.bytes = xstrndup(text, size), .size = size, .is_link = true};
	return 0;
}

static int create(int directory, const char *name, const struct contents *contents)
{
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, contents->modified};
	_cleanup_close_ int fd = -EBADF;
	ssize_t written;

	if (contents->is_link)
		return symlinkat(contents->bytes, directory, name) < 0 ? last_error() : 0;
	fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return last_error();
	written = write(fd, contents->bytes, contents->size);
	if (written < 0 || fchmod(fd, contents->mode) < 0 ||
	    (contents->modified.tv_sec && futimens(fd, times) < 0))
		return last_error();
	return (size_t)written < contents->size ? -ENOSPC : 0;
}

char *temporary_name(void)
{
	unsigned long long random = 0;

	while (getrandom(&random, sizeof(random), 0) < 0 && errno == EINTR)
		continue;
	return xformat(CHECKED_TEMPORARY "%llx", random);
}

int target_write(const struct target *target, const struct contents *contents)
{
	_cleanup_free_ char *temporary = temporary_name();
	int r = create(target->directory, temporary, contents);

	if (r >= 0 && renameat(target->directory, temporary, target->directory, target->name) < 0)
		r = last_error();
	if (r < 0)
		unlinkat(target->directory, temporary, 0);
	return r;
}

int entry_rename_aside(const char *directory, const char *name, char **ret_name)
{
	_cleanup_free_ char *path = path_absolute(directory, name);
	struct stat status;

	if (stat(directory, &status) < 0 || directory_unlock(directory, status.st_mode) < 0)
		return last_error();
	for (int number = 1; number <= MAX_NAME_ATTEMPTS; number++) {
		_cleanup_free_ char *renamed = xformat("%s.disabled-%d", path, number);

		if (renameat2(AT_FDCWD, path, AT_FDCWD, renamed, RENAME_NOREPLACE) == 0) {
			*ret_name = xstrdup(basename(renamed));
			return 0;
		}
		if (errno != EEXIST)
			return last_error();
	}
	return -EEXIST;
}

bool contents_equal(const struct contents *a, const struct contents *b)
{
	if (!a->bytes || !b->bytes)
		return a->bytes == b->bytes;
	return a->size == b->size && a->is_link == b->is_link && !((a->mode ^ b->mode) & S_IXUSR) &&
	       memcmp(a->bytes, b->bytes, a->size) == 0;
}

struct contents contents_copy(const struct contents *contents)
{
	struct contents copy = *contents;

	if (contents->bytes)
		copy.bytes =
			memcpy(xcalloc(contents->size + 1, 1), contents->bytes, contents->size);
	return copy;
}

void contents_clear(struct contents *contents)
{
	free(contents->bytes);
	*contents = (struct contents){};
}
