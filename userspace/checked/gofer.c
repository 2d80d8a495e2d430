// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gofer's calls differ from git's in three ways.
 *
 * They do not tell which program has asked. So it is taken to be git for the files of worktrees and
 * submodules, and for any file while git has locked an index, as it does throughout a checkout.
 *
 * A file is not closed when the program closes it. But git writes in pieces of WRITE_PIECE bytes,
 * so a shorter file is complete at its first write. Any other is once the index is unlocked.
 *
 * The gofer gives each new entry its owner. That is done already, and the call would be refused.
 */

#include "checked/gofer.h"

#include "base/file.h"
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define INDEX_LOCK "index.lock"
#define MAX_INDEX_LOCKS 16
#define WRITE_PIECE 16384
#define MAX_PIECES 16

struct gofer_call {
	struct gofer *gofer;
	struct checked_client *client;
	uint64_t id;
	pid_t tid;
	const __u64 *args;
};

static bool reply(const struct gofer_call *call, int result)
{
	if (result == CHECKED_PASS)
		return false;
	checked_client_answer(call->client,
	                      (struct seccomp_notif_resp){.id = call->id, .error = result});
	return true;
}

static bool is_waiting(const struct gofer_call *call)
{
	return checked_call_is_waiting(call->client->listener, call->id);
}

static bool read_text(const struct gofer_call *call, int index, char ret[PATH_MAX])
{
	return checked_read_text(call->tid, call->args[index], ret) && is_waiting(call);
}

static bool stat_fd(const struct gofer_call *call, int fd, struct stat *ret)
{
	_cleanup_free_ char *link = xformat("/proc/%d/fd/%d", call->tid, fd);

	return stat(link, ret) == 0;
}

/* The gofer has the host's tree in a mount namespace, beneath the root that it has changed to. */
static char *path_of_fd(const struct gofer_call *call, int fd)
{
	_cleanup_free_ char *link = xformat("/proc/%d/fd/%d", call->tid, fd);
	_cleanup_free_ char *root_link = xformat("/proc/%d/root", call->tid);
	char path[PATH_MAX] = "", root[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) <= 0 ||
	    readlink(root_link, root, sizeof(root) - 1) <= 0)
		return NULL;
	return xstrdup(path_within(path, root) ?: path);
}

/* Takes the call's arguments for a directory and for a name in it, from `index` on. */
static char *path_in_call(const struct gofer_call *call, int index)
{
	_cleanup_free_ char *directory = path_of_fd(call, (int)call->args[index]);
	char name[PATH_MAX];

	return directory && read_text(call, index + 1, name) ? xformat("%s/%s", directory, name)
	                                                     : NULL;
}

static bool look_at(const struct gofer_call *call, const char *path, struct stat *ret)
{
	_cleanup_free_ char *seen = xformat("/proc/%d/root%s", call->tid, path);

	return lstat(seen, ret) == 0;
}

static bool is_repository_file(const char *path)
{
	return endswith(path, "/.git") || strstr(path, "/.git/worktrees/") ||
	       strstr(path, "/.git/modules/");
}

static bool is_written_at_once(const char *name)
{
	return streq(name, ".git") || streq(name, "commondir") || streq(name, "config.worktree") ||
	       endswith(name, ".sample");
}

static bool index_is_locked(const struct gofer_call *call)
{
	for_each(path, &call->gofer->index_locks)
		if (look_at(call, *path, &(struct stat){}))
			return true;
	return false;
}

static void remember_index_lock(strings *locks, const char *path)
{
	if (strings_have(locks, path))
		return;
	if (locks->count == MAX_INDEX_LOCKS) {
		free(locks->items[0]);
		memmove(locks->items, locks->items + 1, --locks->count * sizeof(*locks->items));
	}
	vec_push(locks, xstrdup(path));
}

/* Returns NULL unless `run` is to be asked. */
static struct checked_request *request_for(const struct gofer_call *call, enum checked_op op,
                                           const char *path)
{
	_cleanup_free_ struct checked_request *request = NULL;
	_cleanup_free_ char *directory = NULL;
	struct stat status;
	bool by_git;

	if (!path || path[0] != '/' || strlen(path) >= PATH_MAX ||
	    strlen(basename(path)) > NAME_MAX ||
	    (op != CHECKED_COPY_UP && !checked_client_lists(call->client, op, path)) ||
	    !call->client->serves(call->client, call->tid))
		return NULL;
	by_git = is_repository_file(path) || index_is_locked(call);
	directory = path_parent(path);
	if ((!by_git && !checked_op_has_source(op) && op != CHECKED_UNLINK &&
	     op != CHECKED_RMDIR) ||
	    !look_at(call, directory, &status))
		return NULL;
	request = xcalloc(1, sizeof(*request));
	*request = (struct checked_request){.op = op,
	                                    .pid = call->tid,
	                                    .by_git = by_git,
	                                    .by_unknown = true,
	                                    .device = status.st_dev,
	                                    .inode = status.st_ino};
	stpcpy(request->directory, directory);
	stpcpy(request->name, basename(path));
	return TAKE_PTR(request);
}

static void entry_clear(struct gofer_entry *entry)
{
	if (entry->request)
		closep(&entry->memfd);
	free(TAKE_PTR(entry->request));
}

static int entry_write(const struct gofer_call *call, struct gofer_entry *entry)
{
	int r = entry->request ? checked_client_ask(call->client, entry->request, entry->memfd) : 0;

	entry_clear(entry);
	return r;
}

/* git has long finished with the oldest entry, whose place this one takes. */
static struct gofer_entry *entry_add(const struct gofer_call *call, const struct stat *status)
{
	struct gofer *gofer = call->gofer;
	struct gofer_entry *entry = &gofer->entries[gofer->next_entry++ % MAX_STAGED_FILES];

	entry_write(call, entry);
	*entry = (struct gofer_entry){.device = status->st_dev, .inode = status->st_ino};
	return entry;
}

/* Returns the entry for the call's first argument, or NULL. */
static struct gofer_entry *entry_find(const struct gofer_call *call)
{
	struct gofer_entry *entries = call->gofer->entries;
	struct stat status;

	if (!call->gofer->next_entry || !stat_fd(call, (int)call->args[0], &status))
		return NULL;
	for (size_t i = 0; i < MAX_STAGED_FILES; i++)
		if (entries[i].device == status.st_dev && entries[i].inode == status.st_ino)
			return &entries[i];
	return NULL;
}

static void finish_checkout(const struct gofer_call *call, const char *removed)
{
	struct gofer_entry *entries = call->gofer->entries;

	for (size_t i = 0; streq(basename(removed), INDEX_LOCK) && i < MAX_STAGED_FILES; i++)
		if (entries[i].request && !is_written_at_once(entries[i].request->name))
			entry_write(call, &entries[i]);
}

/* Has the call return a memfd in place of the file. */
static bool stage(const struct gofer_call *call, const char *path, mode_t mode)
{
	_cleanup_free_ struct checked_request *request = request_for(call, CHECKED_OPEN, path);
	_cleanup_close_ int memfd = -EBADF;
	struct gofer_entry *entry;
	struct stat status;

	if (!request || (!is_written_at_once(request->name) && !index_is_locked(call)) ||
	    checked_client_ask(call->client, request, -EBADF) != 0)
		return false;
	memfd = memfd_with("", 0);
	if (memfd < 0 || fstat(memfd, &status) < 0 ||
	    ioctl(call->client->listener, SECCOMP_IOCTL_NOTIF_ADDFD,
	          &(struct seccomp_notif_addfd){.id = call->id,
	                                        .flags = SECCOMP_ADDFD_FLAG_SEND,
	                                        .srcfd = memfd,
	                                        .newfd_flags = O_CLOEXEC}) < 0)
		return false;
	request->op = CHECKED_WRITE;
	request->mode = mode;
	entry = entry_add(call, &status);
	entry->memfd = TAKE_FD(memfd);
	entry->request = TAKE_PTR(request);
	return true;
}

static bool on_create(const struct gofer_call *call)
{
	_cleanup_free_ char *path = path_in_call(call, 0);

	if (path && streq(basename(path), INDEX_LOCK))
		remember_index_lock(&call->gofer->index_locks, path);
	return stage(call, path, call->args[3]);
}

/* The gofer opens a file that exists by its number in /proc/self/fd. git rewrites only this one. */
static bool on_truncate(const struct gofer_call *call)
{
	_cleanup_free_ char *path = NULL;
	char number[PATH_MAX];

	if (read_text(call, 1, number))
		path = path_of_fd(call, (int)strtol(number, NULL, 10));
	return path && endswith(path, "/.git") && stage(call, path, 0666);
}

/*
 * A checkout keeps the memfd's size and time in the index, and later compares them with the file's.
 * That may be an older version, which `run` has put back. So they are copied to the memfd, and the
 * write that would change them is not made.
 */
static bool finish_small_checkout(const struct gofer_call *call, struct gofer_entry *entry,
                                  ssize_t written)
{
	_cleanup_free_ char *path =
		xformat("%s/%s", entry->request->directory, entry->request->name);
	/* The caller is gVisor's kernel, which sees no files. */
	const struct gofer_call creation = {.tid = entry->request->pid};
	struct stat status;

	if (checked_client_ask(call->client, entry->request, entry->memfd) == 0 &&
	    look_at(&creation, path, &status) && ftruncate(entry->memfd, status.st_size) == 0)
		futimens(entry->memfd, (struct timespec[]){status.st_atim, status.st_mtim});
	entry_clear(entry);
	checked_client_answer(call->client,
	                      (struct seccomp_notif_resp){.id = call->id, .val = written});
	return true;
}

/* gVisor's kernel writes to the file itself, with pwrite64() or pwritev2(). */
static bool on_first_write(const struct gofer_call *call, bool has_vector)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
	struct iovec given = {.iov_base = (void *)(uintptr_t)call->args[1],
	                      .iov_len = call->args[2]};
	struct gofer_entry *entry = entry_find(call);
	struct iovec pieces[MAX_PIECES] = {given};
	size_t count = has_vector ? given.iov_len : 1;
	char bytes[WRITE_PIECE];
	ssize_t size;

	if (!entry || !entry->request)
		return false;
	given.iov_len = count * sizeof(*pieces);
	if (count > MAX_PIECES ||
	    (has_vector && process_vm_readv(call->tid, &(struct iovec){pieces, sizeof(pieces)}, 1,
	                                    &given, 1, 0) != (ssize_t)given.iov_len))
		return is_written_at_once(entry->request->name) && reply(call, -EIO);
	size = process_vm_readv(call->tid, &(struct iovec){bytes, sizeof(bytes)}, 1, pieces, count,
	                        0);
	if (size < 0 || (size_t)size == sizeof(bytes) || !is_waiting(call) ||
	    pwrite(entry->memfd, bytes, size, 0) != size)
		return is_written_at_once(entry->request->name) && reply(call, -EIO);
	if (!is_written_at_once(entry->request->name))
		return finish_small_checkout(call, entry, size);
	return entry_write(call, entry) != 0 && reply(call, -EACCES);
}

static bool on_make(const struct gofer_call *call, enum checked_op op)
{
	_cleanup_free_ char *path = path_in_call(call, op == CHECKED_SYMLINK);
	_cleanup_free_ struct checked_request *request = request_for(call, op, path);
	char target[PATH_MAX];
	struct stat status;
	int r;

	if (!request)
		return false;
	if (op == CHECKED_MKDIR)
		request->mode = call->args[2];
	else if (read_text(call, 0, target) && strlen(target) <= NAME_MAX)
		stpcpy(request->source, target);
	r = checked_client_ask(call->client, request, -EBADF);
	if (r == 0 && look_at(call, path, &status))
		entry_add(call, &status);
	return reply(call, r);
}

static bool on_remove(const struct gofer_call *call)
{
	_cleanup_free_ char *path = path_in_call(call, 0);
	_cleanup_free_ struct checked_request *request = request_for(
		call, call->args[2] & AT_REMOVEDIR ? CHECKED_RMDIR : CHECKED_UNLINK, path);

	if (path)
		finish_checkout(call, path);
	return request && reply(call, checked_client_ask(call->client, request, -EBADF));
}

static bool on_chmod(const struct gofer_call *call)
{
	_cleanup_free_ char *path = path_of_fd(call, (int)call->args[0]);
	_cleanup_free_ struct checked_request *request = request_for(call, CHECKED_CHMOD, path);

	if (!request)
		return false;
	request->mode = S_IFREG | call->args[1];
	return reply(call, checked_client_ask(call->client, request, -EBADF));
}

static bool on_move(const struct gofer_call *call, enum checked_op op)
{
	_cleanup_free_ char *source = path_in_call(call, 0), *path = path_in_call(call, 2);
	_cleanup_free_ struct checked_request *request = NULL;
	_cleanup_free_ char *directory = NULL;
	struct stat status;

	if (!source || source[0] != '/' || strlen(basename(source)) > NAME_MAX)
		return false;
	if (streq(call->client->names, CHECKED_OVERLAYS) && look_at(call, source, &status) &&
	    S_ISDIR(status.st_mode)) {
		request = request_for(call, CHECKED_COPY_UP, source);
		if (request)
			checked_client_ask(call->client, request, -EBADF);
		return false;
	}
	finish_checkout(call, source);
	request = request_for(call, op, path);
	directory = path_parent(source);
	if (!request || !streq(request->directory, directory))
		return false;
	stpcpy(request->source, basename(source));
	return reply(call, checked_client_ask(call->client, request, -EBADF));
}

bool gofer_serve(struct gofer *gofer, struct checked_client *client,
                 const struct seccomp_notif *notification)
{
	const struct gofer_call call = {.gofer = gofer,
	                                .client = client,
	                                .id = notification->id,
	                                .tid = (pid_t)notification->pid,
	                                .args = notification->data.args};

	switch (notification->data.nr) {
	case SYS_openat:
		return call.args[2] & O_CREAT ? on_create(&call) : on_truncate(&call);
	case SYS_pwrite64:
	case SYS_pwritev2:
		return on_first_write(&call, notification->data.nr == SYS_pwritev2);
	case SYS_mkdirat:
		return on_make(&call, CHECKED_MKDIR);
	case SYS_symlinkat:
		return on_make(&call, CHECKED_SYMLINK);
	case SYS_fchownat:
		return entry_find(&call) && reply(&call, 0);
	case SYS_unlinkat:
		return on_remove(&call);
	case SYS_fchmod:
		return on_chmod(&call);
	case SYS_renameat:
	case SYS_renameat2:
		return on_move(&call, CHECKED_RENAME);
	case SYS_linkat:
		return on_move(&call, CHECKED_LINK);
	default:
		return false;
	}
}

void gofer_clear(struct gofer *gofer)
{
	for (size_t i = 0; i < MAX_STAGED_FILES; i++)
		entry_clear(&gofer->entries[i]);
	strings_clear(&gofer->index_locks);
}
