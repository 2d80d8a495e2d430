// SPDX-License-Identifier: GPL-2.0-only

#include "gate/entries.h"

#include "gate/file_rule.h"
#include "gate/own_files.h"
#include "gate/report.h"
#include <fcntl.h>
#include <sys/random.h>
#include <sys/xattr.h>

/* No gate lets its sandbox put a directory or a link at such a name. See rename_in_two_steps(). */

pthread_rwlock_t names_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* The gate's own umask is 0. In a directory with a default ACL, the kernel applies none. */
mode_t apply_umask(struct call *call, const struct file *directory, mode_t mode)
{
	mode_t mask = (mode_t)call_status_number(call, "Umask:", 8);

	/* If the caller's status cannot be read, the file is at least kept private. */
	if (!*call->status)
		mask = S_IRWXG | S_IRWXO;
	if ((mode & mask) &&
	    getxattr(fd_path(directory->fd).text, "system.posix_acl_default", NULL, 0) > 0)
		return mode;
	return mode & ~mask;
}

static int read_entry(struct call *call, struct path_argument argument, struct directory_entry *ret)
{
	char path[PATH_MAX];
	int r = call_read_string(call, argument.address, path, sizeof(path));

	return r < 0 ? r : resolve_entry(call, argument.dirfd, path, false, ret);
}

static bool is_reserved(const struct directory_entry *entry)
{
	return strncasecmp(entry->name, RESERVED_PREFIX, strlen(RESERVED_PREFIX)) == 0;
}

/* Like read_entry(), for a name that is to be made. */
static int read_new_entry(struct call *call, struct path_argument argument, bool directory,
                          struct directory_entry *ret)
{
	int r = read_entry(call, argument, ret);

	if (r < 0)
		return r;
	if (is_reserved(ret))
		return -EINVAL;
	if (ret->file.fd >= 0)
		return -EEXIST;
	return ret->has_final_slash && !directory ? -ENOENT : 0;
}

/* Makes a symbolic link if there is a target. */
bool file_is_new(const struct file *file, const struct timespec *since)
{
	struct statx times;

	if (statx(file->fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &times) < 0)
		return false;
	if (!(times.stx_mask & STATX_BTIME))
		return true;
	if (times.stx_btime.tv_sec > since->tv_sec ||
	    (times.stx_btime.tv_sec == since->tv_sec && times.stx_btime.tv_nsec >= since->tv_nsec))
		return true;
	return times.stx_btime.tv_sec == times.stx_ctime.tv_sec &&
	       times.stx_btime.tv_nsec == times.stx_ctime.tv_nsec;
}

static int make_entry(struct call *call, struct path_argument path, mode_t mode, const char *target)
{
	_cleanup_(directory_entry_clear) struct directory_entry entry = DIRECTORY_ENTRY_NONE;
	struct file_request request = {
		.entry = &entry,
		.access = target ? ACCESS_SYMLINK : ACCESS_WRITE,
		.directory = S_ISDIR(mode),
	};
	int r = read_new_entry(call, path, request.directory, &entry);
	struct timespec started;

	if (r < 0)
		return r;
	HOLD_FOR_READING(&names_lock);
	r = file_check(call, &request, OP_CREATE);
	if (r < 0)
		return r;
	clock_gettime(CLOCK_REALTIME_COARSE, &started);
	if (target)
		r = symlinkat(target, entry.parent.fd, entry.name);
	else if (request.directory)
		r = mkdirat(entry.parent.fd, entry.name,
		            apply_umask(call, &entry.parent, mode & ~S_IFMT));
	else
		r = mknodat(entry.parent.fd, entry.name, apply_umask(call, &entry.parent, mode), 0);
	if (r < 0)
		return last_error();
	if (request.in_scratch && directory_entry_refresh(&entry) >= 0 && entry.file.fd >= 0 &&
	    file_is_new(&entry.file, &started))
		created_file_add(&entry.file.status);
	return 0;
}

long gate_mknod(struct call *call, struct path_argument path, mode_t mode)
{
	return S_ISCHR(mode) || S_ISBLK(mode) ? -EPERM : make_entry(call, path, mode, NULL);
}

long gate_symlink(struct call *call, uint64_t address, struct path_argument path)
{
	char target[PATH_MAX];
	int r = call_read_string(call, address, target, sizeof(target));

	if (r < 0 || !*target)
		return r < 0 ? r : -ENOENT;
	return make_entry(call, path, S_IFLNK, target);
}

/* Call this for a file that has just lost a name. */
static void forget_if_gone(const struct file *file)
{
	struct stat status;

	if (file->fd >= 0 && fstat(file->fd, &status) == 0 && !status.st_nlink)
		own_file_remove(file);
}

long gate_unlink(struct call *call, struct path_argument path, int flags)
{
	_cleanup_(directory_entry_clear) struct directory_entry entry = DIRECTORY_ENTRY_NONE;
	struct file_request request = {
		.entry = &entry, .access = ACCESS_WRITE, .directory = flags & AT_REMOVEDIR};
	HOLD_FOR_READING(&names_lock);
	int r = flags & ~AT_REMOVEDIR ? -EINVAL : read_entry(call, path, &entry);

	if (r < 0)
		return r;
	if (entry.file.fd < 0)
		return -ENOENT;
	if (request.directory && is_dot_or_dot_dot(&entry))
		return streq(entry.name, ".") ? -EINVAL : -ENOTEMPTY;
	if (file_type(&entry.file) == S_IFDIR && !request.directory)
		return -EISDIR;
	if (file_type(&entry.file) != S_IFDIR && (request.directory || entry.has_final_slash))
		return -ENOTDIR;
	r = file_check(call, &request, OP_REMOVE);
	if (r < 0)
		return r;
	if (unlinkat(entry.parent.fd, entry.name, flags) < 0)
		return last_error();
	forget_if_gone(&entry.file);
	return 0;
}

/*
 * Checks both ends of a rename or a link, as bpf/fs/rename.c does. The caller has set what each
 * request is about. Returns a negative errno, or whether the file comes to lie in a scratch
 * directory.
 */
static int check_move(struct call *call, struct file_request *from, struct file_request *to,
                      mode_t type, enum op op)
{
	struct event event = {.op = op, .path = from->path, .new_path = to->path};
	bool always;
	int r;

	from->directory = to->directory = type == S_IFDIR;
	from->access = ACCESS_WRITE;
	to->access = type == S_IFLNK ? ACCESS_SYMLINK : ACCESS_WRITE;
	file_rule(from);
	file_rule(to);
	event.rule = to->refusal;
	always = to->result.always_enforced;
	/* If both ends are refused, log the refusal that the sandbox's mode enforces. */
	if (from->refusal && !always &&
	    (from->result.always_enforced || !to->refusal || !mode_allows(from->refusal) ||
	     mode_allows(to->refusal))) {
		event.rule = from->refusal;
		always = from->result.always_enforced;
	}
	/* A directory's contents would come under other rules. After EXDEV, mv copies them one by
	 * one. */
	if (type == S_IFDIR &&
	    (from->result.subtree_hash != to->result.subtree_hash || from->result.protected_below ||
	     to->result.protected_below || from->in_scratch != to->in_scratch)) {
		if (!event.rule || (gate.setup.mode == MODE_LEARN && mode_allows(event.rule)))
			event.rule = BUILTIN_MOVE;
		always |= from->result.protected_below || to->result.protected_below;
	}
	if (!event.rule && to->in_scratch && !from->in_scratch && !created_files_have_room())
		event.rule = BUILTIN_QUOTA;
	if (!event.rule)
		return to->in_scratch;
	r = event.rule == BUILTIN_MOVE ? -EXDEV : event.rule == BUILTIN_QUOTA ? -ENOSPC : -EACCES;
	return always ? refuse_always(call, event, r) : refuse(call, event, r);
}

/* Returns as check_move() does. */
static int check_rename(struct call *call, const struct directory_entry *from,
                        const struct directory_entry *to)
{
	return check_move(call, &(struct file_request){.entry = from},
	                  &(struct file_request){.entry = to}, file_type(&from->file), OP_RENAME);
}

/* The errors that the kernel gives before it asks a security module. */
static int check_rename_arguments(const struct directory_entry *from,
                                  const struct directory_entry *to, unsigned flags)
{
	bool exchange = flags & RENAME_EXCHANGE;

	if (from->parent.status.stx_mnt_id != to->parent.status.stx_mnt_id)
		return -EXDEV;
	if (is_dot_or_dot_dot(from) || is_dot_or_dot_dot(to))
		return (flags & RENAME_NOREPLACE) && !is_dot_or_dot_dot(from) ? -EEXIST : -EBUSY;
	if (is_reserved(from) || is_reserved(to))
		return -EINVAL;
	if (from->file.fd < 0 || (exchange && to->file.fd < 0))
		return -ENOENT;
	if ((flags & RENAME_NOREPLACE) && to->file.fd >= 0)
		return -EEXIST;
	if (file_type(&from->file) != S_IFDIR &&
	    (from->has_final_slash || (!exchange && to->has_final_slash)))
		return -ENOTDIR;
	return exchange && to->has_final_slash && file_type(&to->file) != S_IFDIR ? -ENOTDIR : 0;
}

/*
 * Whether a file that is not a directory may be renamed where a directory or a symbolic link could
 * be refused. names_lock does not keep another sandbox from putting one of those in its place.
 */
static bool depends_on_type(const struct directory_entry *from, const struct directory_entry *to)
{
	struct file_request source = {.entry = from, .access = ACCESS_WRITE, .directory = true};
	struct file_request directory = {.entry = to, .access = ACCESS_WRITE, .directory = true};
	struct file_request link = {.entry = to, .access = ACCESS_SYMLINK};

	if (file_type(&from->file) == S_IFDIR)
		return false;
	file_rule(&source);
	file_rule(&directory);
	file_rule(&link);
	return directory.result.restriction || link.result.restriction ||
	       source.result.subtree_hash != directory.result.subtree_hash ||
	       source.result.protected_below != directory.result.protected_below;
}

/* With a final slash, the kernel renames nothing but a directory. */
static char *name_for_rename(const struct directory_entry *entry, bool is_moved)
{
	return xformat("%s%s", entry->name,
	               is_moved && file_type(&entry->file) == S_IFDIR ? "/" : "");
}

static int rename_at_once(const struct directory_entry *from, const struct directory_entry *to,
                          unsigned flags)
{
	_cleanup_free_ char *from_name = name_for_rename(from, true);
	_cleanup_free_ char *to_name = name_for_rename(to, flags == RENAME_EXCHANGE);
	HOLD_FOR_WRITING(&paths_lock);

	return (int)or_errno(renameat2(from->parent.fd, from_name, to->parent.fd, to_name, flags));
}

/*
 * The kernel cannot be told to rename only a plain file. So the file first gets a reserved name,
 * where no sandbox can swap it, and its type is checked there. The target is still replaced
 * atomically.
 */
static int rename_in_two_steps(const struct directory_entry *from, const struct directory_entry *to,
                               unsigned flags)
{
	_cleanup_free_ char *reserved = NULL;
	struct stat status;
	uint64_t random;
	int r = -EBUSY;
	HOLD_FOR_WRITING(&paths_lock);

	/* A rename between two names of one file does nothing. */
	if (to->file.fd >= 0 && is_same_inode(&from->file.status, &to->file.status))
		return 0;
	/* This is the answer of a file system that cannot exchange. */
	if (flags == RENAME_EXCHANGE)
		return -EINVAL;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return last_error();
	reserved = xformat(RESERVED_PREFIX "%llx", (unsigned long long)random);
	if (renameat(from->parent.fd, from->name, from->parent.fd, reserved) < 0)
		return last_error();
	if (fstatat(from->parent.fd, reserved, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (status.st_mode & S_IFMT) == file_type(&from->file))
		r = (int)or_errno(
			renameat2(from->parent.fd, reserved, to->parent.fd, to->name, flags));
	/* The way back must replace nothing that has taken the name meanwhile. NFS cannot promise
	 * that. */
	if (r < 0 &&
	    renameat2(from->parent.fd, reserved, from->parent.fd, from->name, RENAME_NOREPLACE) <
	            0 &&
	    errno == EINVAL)
		renameat(from->parent.fd, reserved, from->parent.fd, from->name);
	return r;
}

static int rename_entry(const struct directory_entry *from, const struct directory_entry *to,
                        unsigned flags)
{
	if (depends_on_type(from, to) || (flags == RENAME_EXCHANGE && depends_on_type(to, from)))
		return rename_in_two_steps(from, to, flags);
	return rename_at_once(from, to, flags);
}

/* Renames to a name that was free. A file that has appeared there since is someone else's. */
static int rename_into_scratch(struct call *call, const struct directory_entry *from,
                               struct directory_entry *to)
{
	int r = rename_entry(from, to, RENAME_NOREPLACE);

	/* Some file systems, such as NFS, lack the flag. */
	if (r == -EINVAL)
		return rename_entry(from, to, 0);
	if (r != -EEXIST)
		return r;
	r = directory_entry_refresh(to);
	if (r < 0)
		return r;
	if (to->file.fd < 0)
		return -EBUSY;
	r = check_rename(call, from, to);
	return r < 0 ? r : rename_entry(from, to, 0);
}

long gate_rename(struct call *call, struct path_argument from_path, struct path_argument to_path,
                 unsigned flags)
{
	_cleanup_(directory_entry_clear) struct directory_entry from = DIRECTORY_ENTRY_NONE,
								to = DIRECTORY_ENTRY_NONE;
	int r, into_scratch, back_into_scratch = 0;
	HOLD_FOR_WRITING(&names_lock);

	if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;
	r = read_entry(call, from_path, &from);
	if (r >= 0)
		r = read_entry(call, to_path, &to);
	if (r >= 0)
		r = check_rename_arguments(&from, &to, flags);
	if (r < 0)
		return r;
	into_scratch = check_rename(call, &from, &to);
	if (into_scratch >= 0 && flags == RENAME_EXCHANGE)
		back_into_scratch = check_rename(call, &to, &from);
	if (into_scratch < 0 || back_into_scratch < 0)
		return into_scratch < 0 ? into_scratch : back_into_scratch;
	if (into_scratch && !flags && to.file.fd < 0)
		r = rename_into_scratch(call, &from, &to);
	else
		r = rename_entry(&from, &to, flags);
	if (r < 0)
		return r;
	if (into_scratch)
		created_file_add(&from.file.status);
	if (back_into_scratch)
		created_file_add(&to.file.status);
	forget_if_gone(&to.file);
	return 0;
}

long gate_link(struct call *call, struct path_argument from_path, struct path_argument to_path,
               int flags)
{
	_cleanup_(directory_entry_clear) struct directory_entry to = DIRECTORY_ENTRY_NONE;
	int lookup =
		(flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
	_cleanup_(file_clear) struct file from = FILE_NONE;
	HOLD_FOR_READING(&names_lock);
	int r;

	if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_FOLLOW))
		return -EINVAL;
	r = resolve_argument(call, from_path.dirfd, from_path.address, lookup, &from);
	if (r >= 0)
		r = read_new_entry(call, to_path, false, &to);
	if (r < 0)
		return r;
	if (from.status.stx_mnt_id != to.parent.status.stx_mnt_id)
		return -EXDEV;
	if (file_type(&from) == S_IFDIR)
		return -EPERM;
	r = check_move(call, &(struct file_request){.file = &from},
	               &(struct file_request){.entry = &to}, file_type(&from), OP_LINK);
	if (r < 0)
		return r;
	if (linkat(AT_FDCWD, fd_path(from.fd).text, to.parent.fd, to.name, AT_SYMLINK_FOLLOW) < 0)
		return last_error();
	if (r > 0)
		created_file_add(&from.status);
	return 0;
}
