// SPDX-License-Identifier: GPL-2.0-only
/*
 * A path without symbolic links means the same to the gate as to the caller, since no sandbox can
 * change its root or mounts. The kernel looks such a path up in one call. Any other is walked name
 * by name here, because a denied link must not be followed, and because /proc/self, /dev/fd and
 * /dev/stdin must lead to the caller and not to the gate.
 */

#include "gate/resolve.h"

#include "base/file.h"
#include "gate/file_rule.h"
#include <fcntl.h>
#include <linux/openat2.h>

#define MAX_LINKS 40 /* as in the kernel */

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

void file_clear(struct file *file)
{
	closep(&file->fd);
}

void directory_entry_clear(struct directory_entry *entry)
{
	file_clear(&entry->parent);
	file_clear(&entry->file);
}

int file_from_fd(int fd, struct file *ret)
{
	const unsigned wanted =
		STATX_TYPE | STATX_MODE | STATX_UID | STATX_NLINK | STATX_MNT_ID | STATX_IDENTITY;

	file_clear(ret);
	if (fd < 0)
		return fd;
	ret->fd = fd;
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &ret->status) == 0)
		return 0;
	file_clear(ret);
	return last_error();
}

static int open_name(int directory, const char *name, int flags, struct file *ret)
{
	return file_from_fd((int)or_errno(openat(directory, name, O_PATH | O_CLOEXEC | flags)),
	                    ret);
}

/* The kernel's fs.protected_symlinks, which it cannot apply to a link that is followed here. */
static bool is_planted_link(const struct file *directory, const struct file *link)
{
	const mode_t shared = S_ISVTX | S_IWOTH;
	_cleanup_free_ char *setting = NULL;

	if ((directory->status.stx_mode & shared) != shared || link->status.stx_uid == geteuid() ||
	    link->status.stx_uid == directory->status.stx_uid)
		return false;
	/* Older kernels let only root read this. Then systemd's default is assumed. */
	setting = file_first_line("/proc/sys/fs/protected_symlinks");
	return !setting || !streq(setting, "0");
}

int link_target(struct call *call, const struct file *link, const char *path, char **ret)
{
	char target[PATH_MAX];
	ssize_t size;

	if (streq(path, "/proc/self")) {
		*ret = xformat("%d", call_pid(call));
	} else if (streq(path, "/proc/thread-self")) {
		*ret = xformat("%d/task/%d", call_pid(call), call->tid);
	} else {
		size = readlinkat(link->fd, "", target, sizeof(target));
		if (size <= 0)
			return size < 0 ? last_error() : -ENOENT;
		*ret = xstrndup(target, size);
	}
	return 0;
}

/*
 * Checks that a link may be followed, and sets *ret to what the caller would read in it. That is
 * NULL for a link such as /proc/PID/fd/N, which leads to an open file and not to a path.
 */
static int read_link(struct call *call, const struct file *link, char **ret)
{
	struct file_request request = {.file = link, .access = ACCESS_FOLLOW};
	int r = file_check(call, &request, OP_READ);

	if (r < 0)
		return r;
	if (!request.process)
		return link_target(call, link, request.path, ret);
	*ret = NULL;
	return 0;
}

struct walk {
	struct file at;
	char *path;       /* what was left to do when the last link was followed */
	const char *rest; /* within that */
	int links;
};

static void walk_clear(struct walk *walk)
{
	file_clear(&walk->at);
	free(walk->path);
}

static int follow_link(struct call *call, struct walk *walk, const char *name,
                       const struct file *link)
{
	_cleanup_free_ char *target = NULL;
	int r;

	if (++walk->links > MAX_LINKS)
		return -ELOOP;
	if (!walk->rest[strspn(walk->rest, "/")] && is_planted_link(&walk->at, link))
		return -EACCES;
	r = read_link(call, link, &target);
	if (r < 0)
		return r;
	if (!target)
		return open_name(walk->at.fd, name, 0, &walk->at);
	replace(&walk->path, xformat("%s%s", target, walk->rest));
	walk->rest = walk->path;
	return target[0] == '/' ? open_name(AT_FDCWD, "/", 0, &walk->at) : 0;
}

/* Moves on by one name. */
static int walk_step(struct call *call, struct walk *walk, bool follow_last)
{
	_cleanup_(file_clear) struct file next = FILE_NONE;
	size_t length = strcspn(walk->rest, "/");
	char name[NAME_MAX + 1];
	int r;

	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	*(char *)mempcpy(name, walk->rest, length) = 0;
	walk->rest += length;
	/* Only O_DIRECTORY makes an O_PATH lookup trigger an automount. */
	r = open_name(walk->at.fd, name, O_NOFOLLOW | (*walk->rest ? O_DIRECTORY : 0), &next);
	if (r == -ENOTDIR)
		r = open_name(walk->at.fd, name, O_NOFOLLOW, &next);
	if (r < 0)
		return r;
	if (file_type(&next) == S_IFLNK && (*walk->rest || follow_last))
		return follow_link(call, walk, name, &next);
	file_clear(&walk->at);
	walk->at = TAKE_AS(next, (struct file)FILE_NONE);
	return 0;
}

/*
 * Moves on by as many names as the kernel can look up with no link: all the rest, or all but the
 * last, which is where most links are. Otherwise walk_step() goes on. Fails only with -ENOENT.
 */
static int walk_ahead(struct walk *walk, bool follow_last)
{
	_cleanup_(file_clear) struct file next = FILE_NONE;
	const char *rest = walk->rest + strspn(walk->rest, "/"), *end = rest + strlen(rest);
	_cleanup_free_ char *directory = NULL;
	int fd = -ELOOP;

	if (!strchr(rest, '/'))
		return 0;
	/* Before the first link, the caller has tried the whole path already. */
	if (walk->links)
		fd = file_openat2(walk->at.fd, rest, O_PATH | (follow_last ? 0 : O_NOFOLLOW), 0,
		                  RESOLVE_NO_SYMLINKS);
	if (fd == -ELOOP) {
		end = strrchr(rest, '/');
		directory = xstrndup(rest, end - rest);
		fd = file_openat2(walk->at.fd, directory, O_PATH | O_DIRECTORY, 0,
		                  RESOLVE_NO_SYMLINKS);
	}
	if (file_from_fd(fd, &next) < 0)
		return fd == -ENOENT ? fd : 0;
	file_clear(&walk->at);
	walk->at = TAKE_AS(next, (struct file)FILE_NONE);
	walk->rest = end;
	return 0;
}

static int walk_path(struct call *call, int start, const char *path, bool follow, struct file *ret)
{
	_cleanup_(walk_clear) struct walk walk = {.at = FILE_NONE, .rest = path};
	int r = open_name(start, path[0] == '/' ? "/" : ".", 0, &walk.at);

	for (int links_seen = -1; r >= 0 && *walk.rest;) {
		if (TAKE_AS(links_seen, walk.links) != walk.links)
			r = walk_ahead(&walk, follow);
		else if (*walk.rest != '/')
			r = walk_step(call, &walk, follow);
		else if (file_type(&walk.at) == S_IFDIR)
			walk.rest++;
		else
			r = -ENOTDIR;
	}
	if (r < 0)
		return r;
	file_clear(ret);
	*ret = TAKE_AS(walk.at, (struct file)FILE_NONE);
	return 0;
}

/* `start` is the gate's descriptor. */
static int resolve_from(struct call *call, int start, const char *path, bool follow,
                        struct file *ret)
{
	int fd = file_openat2(start, path, O_PATH | (follow ? 0 : O_NOFOLLOW), 0,
	                      RESOLVE_NO_SYMLINKS);

	return fd == -ELOOP ? walk_path(call, start, path, follow, ret) : file_from_fd(fd, ret);
}

int resolve_file(struct call *call, int dirfd, const char *path, int flags, struct file *ret)
{
	_cleanup_close_ int start = -EBADF;

	if (!*path && !(flags & AT_EMPTY_PATH))
		return -ENOENT;
	if (*path != '/') {
		start = *path ? call_open_directory(call, dirfd) : call_open_fd(call, dirfd);
		if (start < 0 || !*path)
			return file_from_fd(TAKE_FD(start), ret);
	}
	return resolve_from(call, start, path, !(flags & AT_SYMLINK_NOFOLLOW), ret);
}

int resolve_and_open_directory(struct call *call, int dirfd, const char *path, int flags,
                               struct file *ret)
{
	_cleanup_close_ int start = *path == '/' ? -EBADF : call_open_directory(call, dirfd);

	if (*path != '/' && start < 0)
		return start;
	return file_from_fd(file_openat2(start, path, flags | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS),
	                    ret);
}

int resolve_argument(struct call *call, int dirfd, uint64_t address, int flags, struct file *ret)
{
	char path[PATH_MAX];
	int r = call_read_string(call, address, path, sizeof(path));

	return r < 0 ? r : resolve_file(call, dirfd, path, flags, ret);
}

int directory_entry_refresh(struct directory_entry *entry)
{
	int r;

	if (!*entry->name)
		return -ENAMETOOLONG;
	r = open_name(entry->parent.fd, entry->name, O_NOFOLLOW, &entry->file);
	return r == -ENOENT ? 0 : r;
}

/*
 * Sets the entry's name from the end of a path, and returns the directory that is left of that. A
 * name that is too long becomes empty, since the kernel would first report an error in the
 * directory. The directory ends in a dot, so that a link in it does not count as a path's last
 * name.
 */
static char *split_path(const char *path, struct directory_entry *entry)
{
	const char *end = path + strlen(path), *name;

	while (end > path && end[-1] == '/')
		end--;
	for (name = end; name > path && name[-1] != '/'; name--)
		;
	entry->has_final_slash |= *end == '/';
	if (end == path) {
		stpcpy(entry->name, ".");
		return xstrdup("/");
	}
	*(char *)mempcpy(entry->name, name, end - name > NAME_MAX ? 0 : end - name) = 0;
	return xformat("%.*s.", (int)(name - path), path);
}

/* Replaces an entry that is a symbolic link by the entry that it names. */
static int follow_entry(struct call *call, struct directory_entry *entry)
{
	_cleanup_free_ char *target = NULL, *directory = NULL;
	int r = is_planted_link(&entry->parent, &entry->file)
	                ? -EACCES
	                : read_link(call, &entry->file, &target);

	if (r < 0 || !target)
		return r < 0 ? r : -ENOENT;
	directory = split_path(target, entry);
	r = resolve_from(call, entry->parent.fd, directory, true, &entry->parent);
	return r < 0 ? r : directory_entry_refresh(entry);
}

int resolve_entry(struct call *call, int dirfd, const char *path, bool follow,
                  struct directory_entry *ret)
{
	_cleanup_free_ char *directory = NULL;
	int r;

	if (!*path)
		return -ENOENT;
	directory = split_path(path, ret);
	r = resolve_file(call, dirfd, directory, 0, &ret->parent);
	if (r < 0)
		return r;
	r = directory_entry_refresh(ret);
	for (int links = 0;
	     r >= 0 && follow && !ret->has_final_slash && file_type(&ret->file) == S_IFLNK; links++)
		r = links < MAX_LINKS ? follow_entry(call, ret) : -ELOOP;
	return r;
}
