// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/microvm/store.h"

#include "base/file.h"
#include <glob.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#define MAX_GUESTS 3
#define ZERO_CHUNK (32 << 10)

/* Copies what is no hole between two offsets of `from`, to an offset that is `shift` further on. */
static int copy_data(int from, off_t start, off_t end, int to, off_t shift)
{
	while (start < end && (start = lseek(from, start, SEEK_DATA)) >= 0 && start < end) {
		off_t hole = lseek(from, start, SEEK_HOLE);

		if (hole < 0 || lseek(to, start + shift, SEEK_SET) < 0 ||
		    sendfile(to, from, &start, (hole < end ? hole : end) - start) <= 0)
			return last_error();
	}
	return start < 0 && errno != ENXIO ? last_error() : 0;
}

static off_t size_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) < 0 ? 0 : status.st_size;
}

int guest_store_load(const char *path, const struct saved_guest *guest)
{
	_cleanup_close_ int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	off_t memory = size_of(guest->memory), whole = size_of(file);
	int r;

	if (file < 0)
		return last_error();
	if (whole <= memory)
		return -EBADMSG;
	futimens(file, NULL);
	r = copy_data(file, 0, memory, guest->memory, 0);
	if (r < 0)
		return r;
	return ftruncate(guest->state, whole - memory) < 0
	               ? last_error()
	               : copy_data(file, memory, whole, guest->state, -memory);
}

/* A kernel clears much memory as it boots, and pages of zeros need not be copied at each start. */
static void drop_zero_pages(int memory, off_t size)
{
	static const char zeros[ZERO_CHUNK];
	char bytes[ZERO_CHUNK];

	for (off_t at = 0; at < size && (at = lseek(memory, at, SEEK_DATA)) >= 0; at += ZERO_CHUNK)
		if (pread(memory, bytes, ZERO_CHUNK, at) == ZERO_CHUNK &&
		    memcmp(bytes, zeros, ZERO_CHUNK) == 0)
			fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at,
			          ZERO_CHUNK);
}

static int newest_first(const void *a, const void *b)
{
	struct stat first = {}, second = {};

	stat(*(char *const *)a, &first);
	stat(*(char *const *)b, &second);
	return COMPARE(second.st_mtime, first.st_mtime);
}

static void make_room(const char *directory)
{
	_cleanup_(globfree) glob_t found = {};

	if (chdir(directory) < 0 || glob("*", 0, NULL, &found) != 0)
		return;
	qsort(found.gl_pathv, found.gl_pathc, sizeof(*found.gl_pathv), newest_first);
	for (size_t i = MAX_GUESTS - 1; i < found.gl_pathc; i++)
		unlink(found.gl_pathv[i]);
}

int guest_store_save(const char *path, const struct saved_guest *guest)
{
	_cleanup_free_ char *directory = path_parent(path), *link = NULL;
	off_t memory = size_of(guest->memory), state = size_of(guest->state);
	_cleanup_close_ int file = -EBADF;
	int r = directories_make(directory);

	if (r < 0)
		return r;
	drop_zero_pages(guest->memory, memory);
	unlink(path);
	make_room(directory);
	file = open(directory, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
	if (file < 0 || ftruncate(file, memory + state) < 0)
		return last_error();
	r = copy_data(guest->memory, 0, memory, file, 0);
	if (r >= 0)
		r = copy_data(guest->state, 0, state, file, memory);
	if (r < 0)
		return r;
	link = xformat("/proc/self/fd/%d", file);
	return fsync(file) < 0 || linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0
	               ? last_error()
	               : 0;
}
