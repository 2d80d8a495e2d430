// SPDX-License-Identifier: GPL-2.0-only
/*
 * Most calls are passed over at once, because no name in their path is one that `run` has listed.
 * The caller can change its path after it has been read. That does no harm: `run` would have done
 * the same for any request.
 */

#include "checked/client.h"

#include "base/file.h"
#include "base/message.h"
#include "checked/caller.h"
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SMALLEST_PAGE 4096
#define USUAL_PATH 256

struct path_in_call {
	int dirfd;
	uint64_t address;
};

/* A call that changes a directory entry, whichever system call it was. */
struct entry_call {
	enum checked_op op;
	struct path_in_call path, source;
	int flags; /* of an open */
	mode_t mode;
	int listener;
	uint64_t id;
};

int checked_client_init(struct checked_client *client, int socket, int listener)
{
	ssize_t size;

	*client = (struct checked_client){
		.socket = socket, .listener = listener, .lock = PTHREAD_MUTEX_INITIALIZER};
	size = recv(socket, client->names, sizeof(client->names) - 1, MSG_DONTWAIT);
	if (size < 0)
		return last_error();
	client->names_size = size;
	return 0;
}

/* Whether these are the flags with which git creates a file. */
static bool is_plain_creation(int flags)
{
	return flags == (O_WRONLY | O_CREAT | O_EXCL) || flags == (O_WRONLY | O_CREAT | O_TRUNC);
}

#define AT(index)                                                                                  \
	{                                                                                          \
		.dirfd = (int)args[(index)-1], .address = args[index]                              \
	}
#define CWD(index)                                                                                 \
	{                                                                                          \
		.dirfd = AT_FDCWD, .address = args[index]                                          \
	}
#define CALL(...) (*ret = (struct entry_call){__VA_ARGS__}, true)

static bool decode(const struct seccomp_data *data, struct entry_call *ret)
{
	const __u64 *args = data->args;

	switch (data->nr) {
	case SYS_openat:
		return is_plain_creation((int)args[2]) &&
		       CALL(.op = CHECKED_OPEN, .path = AT(1), .flags = (int)args[2],
		            .mode = args[3]);
	case SYS_renameat2:
		return !args[4] && CALL(.op = CHECKED_RENAME, .source = AT(1), .path = AT(3));
	case SYS_renameat:
		return CALL(.op = CHECKED_RENAME, .source = AT(1), .path = AT(3));
	case SYS_linkat:
		return !args[4] && CALL(.op = CHECKED_LINK, .source = AT(1), .path = AT(3));
	case SYS_unlinkat:
		return CALL(.op = args[2] & AT_REMOVEDIR ? CHECKED_RMDIR : CHECKED_UNLINK,
		            .path = AT(1));
	case SYS_mkdirat:
		return CALL(.op = CHECKED_MKDIR, .path = AT(1), .mode = args[2]);
	case SYS_symlinkat:
		return CALL(.op = CHECKED_SYMLINK, .source = CWD(0), .path = AT(2));
	case SYS_fchmodat:
		return CALL(.op = CHECKED_CHMOD, .path = AT(1), .mode = args[2]);
#ifdef SYS_open
	case SYS_chmod:
		return CALL(.op = CHECKED_CHMOD, .path = CWD(0), .mode = args[1]);
	case SYS_open:
		return is_plain_creation((int)args[1]) &&
		       CALL(.op = CHECKED_OPEN, .path = CWD(0), .flags = (int)args[1],
		            .mode = args[2]);
	case SYS_rename:
		return CALL(.op = CHECKED_RENAME, .source = CWD(0), .path = CWD(1));
	case SYS_link:
		return CALL(.op = CHECKED_LINK, .source = CWD(0), .path = CWD(1));
	case SYS_unlink:
		return CALL(.op = CHECKED_UNLINK, .path = CWD(0));
	case SYS_rmdir:
		return CALL(.op = CHECKED_RMDIR, .path = CWD(0));
	case SYS_mkdir:
		return CALL(.op = CHECKED_MKDIR, .path = CWD(0), .mode = args[1]);
	case SYS_symlink:
		return CALL(.op = CHECKED_SYMLINK, .source = CWD(0), .path = CWD(1));
#endif
	default:
		return false;
	}
}

/* The page after the string's end may not be mapped. */
bool checked_read_text(pid_t tid, uint64_t address, char ret[PATH_MAX])
{
	for (size_t done = 0, part; done < PATH_MAX; done += part) {
		struct iovec local = {.iov_base = ret + done}, remote;

		part = MIN(done ? PATH_MAX - done : USUAL_PATH,
		           SMALLEST_PAGE - (address + done) % SMALLEST_PAGE);
		local.iov_len = remote.iov_len = part;
		// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
		remote.iov_base = (void *)(uintptr_t)(address + done);
		if (process_vm_readv(tid, &local, 1, &remote, 1, 0) != (ssize_t)part)
			return false;
		if (memchr(ret + done, 0, part))
			return true;
	}
	return false;
}

/* Reads a path, less its final slashes. */
static bool read_path(pid_t tid, uint64_t address, char ret[PATH_MAX])
{
	if (!checked_read_text(tid, address, ret))
		return false;
	for (char *end = strchr(ret, 0); end > ret + 1 && end[-1] == '/';)
		*--end = 0;
	return true;
}

/* Whether the path has this name in it. Nearly all of git's paths begin with .git, so that counts
 * only at the end. */
static bool has_name(const char *path, const char *name)
{
	size_t length = strlen(name);

	if (streq(name, ".git"))
		return streq(basename(path), name);
	for (const char *at = path; (at = strstr(at, name)); at++)
		if (!length ||
		    ((at == path || at[-1] == '/') && (!at[length] || at[length] == '/')))
			return true;
	return false;
}

bool checked_client_lists(const struct checked_client *client, enum checked_op op, const char *path)
{
	if (op == CHECKED_RENAME && client->wants_index && streq(basename(path), "index"))
		return true;
	for (const char *name = client->names; name < client->names + client->names_size;
	     name += strlen(name) + 1)
		if (has_name(path, name))
			return true;
	return false;
}

static bool is_git(pid_t tid)
{
	_cleanup_free_ char *process = xformat("/proc/%d", tid);

	return caller_is_git(AT_FDCWD, process);
}

static bool is_in_install_script(pid_t tid)
{
	_cleanup_free_ char *process = xformat("/proc/%d", tid);

	return caller_is_in_install_script(AT_FDCWD, process);
}

/* Returns the path in /proc that leads where the first `length` bytes of the caller's do. */
static char *path_in_proc(pid_t tid, int dirfd, const char *path, size_t length)
{
	_cleanup_free_ char *start = NULL;

	if (path[0] == '/')
		start = xstrdup("root");
	else
		start = dirfd == AT_FDCWD ? xstrdup("cwd") : xformat("fd/%d", dirfd);
	return xformat("/proc/%d/%s/%.*s", tid, start, (int)length, path);
}

/* Opens the directory that holds a path, as the caller sees it. Copies the last name out. */
static int open_parent(pid_t tid, int dirfd, const char *path, char ret_name[NAME_MAX + 1])
{
	const char *name = basename(path);
	_cleanup_free_ char *parent = path_in_proc(tid, dirfd, path, name - path);

	if (strlen(name) > NAME_MAX)
		return -ENAMETOOLONG;
	stpcpy(ret_name, name);
	return open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_same_file(const struct stat *status, int fd)
{
	struct stat other;

	return fstat(fd, &other) == 0 && other.st_dev == status->st_dev &&
	       other.st_ino == status->st_ino;
}

#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIF_SYNC_WAKE_UP 1

void checked_listener_share_cpu(int listener)
{
	ioctl(listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP);
}

bool checked_call_is_waiting(int listener, uint64_t id)
{
	return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

static bool is_waiting(const struct entry_call *call)
{
	return checked_call_is_waiting(call->listener, call->id);
}

/* Fills in the names and the directory. A mount that the sandbox made read-only stays so. */
static bool locate(const struct entry_call *call, const char *path, struct checked_request *request)
{
	_cleanup_close_ int directory =
		open_parent(request->pid, call->path.dirfd, path, request->name);
	_cleanup_free_ char *link = xformat("/proc/self/fd/%d", directory);
	_cleanup_close_ int other = -EBADF;
	char source[PATH_MAX];
	struct statvfs mount;
	struct stat status;

	if (directory < 0 || fstat(directory, &status) < 0 || fstatvfs(directory, &mount) < 0 ||
	    (mount.f_flag & ST_RDONLY) ||
	    readlinkat(AT_FDCWD, link, request->directory, PATH_MAX - 1) < 0)
		return false;
	request->device = status.st_dev;
	request->inode = status.st_ino;
	if (call->op == CHECKED_SYMLINK &&
	    checked_read_text(request->pid, call->source.address, source) &&
	    strlen(source) <= NAME_MAX)
		stpcpy(request->source, source);
	if (!checked_op_has_source(call->op))
		return is_waiting(call);
	if (!read_path(request->pid, call->source.address, source) || !is_waiting(call))
		return false;
	other = open_parent(request->pid, call->source.dirfd, source, request->source);
	return is_same_file(&status, other);
}

/* Call this with the lock held. */
static int ask(struct checked_client *client, const struct checked_request *request, int memfd)
{
	struct checked_reply reply;

	if (message_send(client->socket, request, sizeof(*request), &memfd, memfd >= 0, 0) < 0 ||
	    TEMP_FAILURE_RETRY(recv(client->socket, &reply, sizeof(reply), 0)) != sizeof(reply))
		return CHECKED_PASS;
	client->wants_index = reply.wants_index;
	return reply.result;
}

int checked_client_ask(struct checked_client *client, const struct checked_request *request,
                       int memfd)
{
	int r;

	pthread_mutex_lock(&client->lock);
	r = ask(client, request, memfd);
	pthread_mutex_unlock(&client->lock);
	return r;
}

void checked_client_answer(const struct checked_client *client, struct seccomp_notif_resp response)
{
	TEMP_FAILURE_RETRY(ioctl(client->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static bool stat_checked_fd(pid_t tid, struct stat *ret)
{
	char link[48];

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", tid, CHECKED_FD);
	return stat(link, ret) == 0;
}

static void staged_file_clear(struct staged_file *file)
{
	if (file->request)
		closep(&file->memfd);
	free(TAKE_PTR(file->request));
}

/* Gives the caller a memfd as CHECKED_FD. The oldest one is dropped, as its git may have died. */
static int stage(struct checked_client *client, uint64_t id, const struct checked_request *request,
                 int flags)
{
	struct staged_file *file = &client->staged[client->next_staged++ % MAX_STAGED_FILES];
	_cleanup_close_ int memfd = memfd_with("", 0);
	struct seccomp_notif_addfd add = {
		.id = id, .flags = SECCOMP_ADDFD_FLAG_SETFD, .srcfd = memfd, .newfd = CHECKED_FD};

	if (memfd < 0 || stat_checked_fd(request->pid, &(struct stat){}) ||
	    ioctl(client->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add) < 0)
		return CHECKED_PASS;
	staged_file_clear(file);
	*file = (struct staged_file){.memfd = TAKE_FD(memfd),
	                             .is_exclusive = flags & O_EXCL,
	                             .request = xcalloc(1, sizeof(*request))};
	*file->request = *request;
	file->request->op = CHECKED_WRITE;
	return 0;
}

/* Whatever `run` does about it, the call itself is left to the back end. */
static void announce_move(struct checked_client *client, pid_t tid, const struct entry_call *move)
{
	const struct path_in_call source = move->source;
	const struct entry_call call = {
		.op = CHECKED_COPY_UP, .path = source, .listener = move->listener, .id = move->id};
	_cleanup_free_ struct checked_request *request = NULL;
	_cleanup_free_ char *entry = NULL;
	char path[PATH_MAX];
	struct stat status;

	if (!is_git(tid) || !read_path(tid, source.address, path) || !is_waiting(move))
		return;
	entry = path_in_proc(tid, source.dirfd, path, strlen(path));
	if (fstatat(AT_FDCWD, entry, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISDIR(status.st_mode) || (client->serves && !client->serves(client, tid)))
		return;
	request = xcalloc(1, sizeof(*request));
	request->op = call.op;
	request->pid = tid;
	if (locate(&call, path, request))
		checked_client_ask(client, request, -EBADF);
}

static bool serve_entry_call(struct checked_client *client,
                             const struct seccomp_notif *notification,
                             const struct entry_call *call)
{
	_cleanup_free_ struct checked_request *request = NULL;
	pid_t tid = (pid_t)notification->pid;
	char path[PATH_MAX];
	bool by_git;
	int r;

	if (call->op == CHECKED_RENAME && streq(client->names, CHECKED_OVERLAYS))
		announce_move(client, tid, call);
	if (!client->names_size || !read_path(tid, call->path.address, path) ||
	    !checked_client_lists(client, call->op, path) || !is_waiting(call))
		return false;
	by_git = is_git(tid);
	if ((!by_git && !checked_op_has_source(call->op)) ||
	    (client->serves && !client->serves(client, tid)))
		return false;
	request = xcalloc(1, sizeof(*request));
	request->op = call->op;
	request->mode = call->mode;
	request->pid = tid;
	request->by_git = by_git;
	request->by_install_script =
		call->op == CHECKED_RENAME && by_git && is_in_install_script(tid);
	if (!locate(call, path, request))
		return false;

	pthread_mutex_lock(&client->lock);
	r = ask(client, request, -EBADF);
	if (r == 0 && call->op == CHECKED_OPEN)
		r = stage(client, notification->id, request, call->flags);
	pthread_mutex_unlock(&client->lock);
	if (r == CHECKED_PASS)
		return false;
	checked_client_answer(client,
	                      (struct seccomp_notif_resp){
				      .id = notification->id,
				      .val = r == 0 && call->op == CHECKED_OPEN ? CHECKED_FD : 0,
				      .error = r});
	return true;
}

/*
 * A checkout calls fstat() once it has written a file, and keeps the result in the index. If that
 * call fails, it uses the file's path instead. So the file is written then, and fstat() fails if
 * there is one. stdio calls fstat() before it writes, but never opens with O_EXCL.
 */
static bool serve_staged_call(struct checked_client *client, const struct seccomp_notif *call)
{
	struct seccomp_notif_resp response = {.id = call->id,
	                                      .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
	bool closing = call->data.nr == SYS_close;
	struct stat status;
	bool is_open = stat_checked_fd((pid_t)call->pid, &status);

	pthread_mutex_lock(&client->lock);
	for (struct staged_file *file = client->staged;
	     is_open && file < client->staged + MAX_STAGED_FILES; file++) {
		if (!file->request || !(closing || file->is_exclusive) ||
		    !is_same_file(&status, file->memfd))
			continue;
		if (ask(client, file->request, file->memfd) == 0 && !closing)
			response = (struct seccomp_notif_resp){.id = call->id, .error = -ESTALE};
		staged_file_clear(file);
	}
	pthread_mutex_unlock(&client->lock);
	if (client->leaves_stat && !closing && !response.error)
		return false;
	checked_client_answer(client, response);
	return true;
}

bool checked_client_serve(struct checked_client *client, const struct seccomp_notif *call)
{
	int number = call->data.nr;
	struct entry_call decoded;

	if (number == SYS_close || number == SYS_fstat || number == SYS_newfstatat)
		return call->data.args[0] == CHECKED_FD && serve_staged_call(client, call);
	if (!decode(&call->data, &decoded))
		return false;
	decoded.listener = client->listener;
	decoded.id = call->id;
	return serve_entry_call(client, call, &decoded);
}
