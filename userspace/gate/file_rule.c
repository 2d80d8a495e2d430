// SPDX-License-Identifier: GPL-2.0-only

#include "gate/file_rule.h"

#include "base/file.h"
#include "base/text.h"
#include "gate/host_mounts.h"
#include "gate/own_files.h"
#include "gate/process_tree.h"
#include "gate/report.h"
#include "policy/resolve/folding.h"
#include <fcntl.h>
#include <sys/statfs.h>

#define DELETED " (deleted)"
#define MQUEUE_MAGIC 0x19800202
#define MAX_MOUNT_ATTEMPTS 64

/* builtin_rule() returns this if only the policy can say. */
#define UNDECIDED (RULE_FIRST - 1)

pthread_rwlock_t paths_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static struct stream {
	struct statx status;
	int mode; /* R_OK and W_OK; 0 if the stream is closed */
} streams[3];

/* What `ps` reads of a process outside. All else there takes the right to trace that process. */
static const char *const public_proc_files[] = {
	"",          "attr",          "cgroup",    "cmdline",   "comm",      "cpuset",
	"limits",    "loginuid",      "mountinfo", "mounts",    "net",       "oom_adj",
	"oom_score", "oom_score_adj", "sched",     "schedstat", "sessionid", "stat",
	"statm",     "status",        "task",      "wchan",     NULL,
};

void file_rule_record_streams(void)
{
	for (int fd = 0; fd < (int)ELEMENTS(streams); fd++) {
		int flags = fcntl(fd, F_GETFL), access = flags & O_ACCMODE;

		if (flags >= 0 && !(flags & O_PATH) &&
		    statx(fd, "", AT_EMPTY_PATH, STATX_INO, &streams[fd].status) == 0)
			streams[fd].mode = (access == O_RDONLY || access == O_RDWR ? R_OK : 0) |
			                   (access == O_WRONLY || access == O_RDWR ? W_OK : 0);
	}
	/* The number of a closed stream must not go to a file of the gate's. */
	for (int fd = 0; fd < (int)ELEMENTS(streams); fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR | O_CLOEXEC);
}

static int stream_mode(const struct statx *status)
{
	int mode = 0;

	for (size_t i = 0; i < ELEMENTS(streams); i++)
		if (is_same_inode(status, &streams[i].status))
			mode |= streams[i].mode;
	return mode;
}

bool file_is_stream(const struct statx *status)
{
	return stream_mode(status) != 0;
}

/* The file if it exists, or else NULL. */
static const struct file *existing_file(const struct file_request *request)
{
	const struct file *file = request->entry ? &request->entry->file : request->file;

	return file->fd >= 0 ? file : NULL;
}

/* The file whose descriptor gives the path. */
static const struct file *held_file(const struct file_request *request)
{
	return request->entry ? &request->entry->parent : request->file;
}

/* Asks the kernel for the path. It gives none that is longer than PATH_MAX. */
static bool find_path(struct file_request *request)
{
	const struct file *file = held_file(request);
	char *path = request->path, name[16];
	ssize_t size;

	snprintf(name, sizeof(name), "%d", file->fd);
	size = readlinkat(gate.own_fds, name, path, PATH_MAX);
	if (size <= 0 || size >= PATH_MAX) {
		stpcpy(path, "...");
		return false;
	}
	path[size] = 0;
	/* The kernel marks a removed name so. A file that really has such a name is still there. */
	if (endswith(path, DELETED)) {
		struct statx status;

		if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO, &status) < 0 ||
		    !is_same_inode(&status, &file->status) || !file->status.stx_nlink)
			path[size -= (ssize_t)strlen(DELETED)] = 0;
	}
	if (request->entry)
		stpcpy(stpcpy(path + size, size > 1 ? "/" : ""), request->entry->name);
	return true;
}

/* Whether a file on no mount of the host's is a pipe, socket, memfd or the like. */
static bool is_anonymous(const struct file_request *request)
{
	struct statfs filesystem;
	struct statx memfd;
	_cleanup_close_ int fd = -EBADF;

	if (request->entry || fstatfs(request->file->fd, &filesystem) < 0)
		return false;
	if (request->path[0] != '/')
		return true;
	/* All memfds lie on one mount of the kernel's own. */
	fd = memfd_with("", 0);
	return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &memfd) == 0 &&
	       memfd.stx_mnt_id == request->file->status.stx_mnt_id;
}

static bool is_public_proc_file(const char *name)
{
	_cleanup_free_ char *first = NULL;
	const char *thread = startswith(name, "task/");

	if (thread) {
		name = strchrnul(thread, '/');
		name += *name == '/';
	}
	first = xstrndup(name, strcspn(name, "/"));
	return text_index(first, public_proc_files) >= 0;
}

/* These belong to the process's network namespace and to its session, and so to the host too. */
static bool is_shared_proc_file(const char *name)
{
	return path_within(name, "net") || strstr(name, "/net/") || streq(name, "autogroup");
}

/* The kernel lets a process do anything in its own /proc directory, so the gate's must be refused.
 */
static uint32_t rule_in_proc(struct file_request *request)
{
	const char *name = startswith(request->path, "/proc/"), *thread;
	bool writing = request->access >= ACCESS_WRITE;
	char *rest;

	/* On another mount of proc there is no telling whose directory a file lies in. */
	if (!name && !streq(request->path, "/proc"))
		return BUILTIN_KERNEL_FILES;
	if (!name || *name < '1' || *name > '9') {
		if (writing)
			return BUILTIN_KERNEL_FILES;
		return name && !strchr(name, '/') && file_type(held_file(request)) == S_IFLNK
		               ? RULE_NONE
		               : UNDECIDED;
	}
	request->process = (pid_t)strtol(name, &rest, 10);
	rest += *rest == '/';
	/*
	 * /proc/A/task/B stays B's after thread A has ended, and a process of the sandbox may then
	 * get the number A. So B decides.
	 */
	thread = startswith(rest, "task/");
	if (process_descends_from(thread ? (pid_t)strtol(thread, NULL, 10) : request->process,
	                          gate.pid) > 0)
		return writing && is_shared_proc_file(rest) ? BUILTIN_KERNEL_FILES : RULE_NONE;
	if (!is_public_proc_file(rest))
		return BUILTIN_OUTSIDE;
	return writing ? BUILTIN_KERNEL_FILES : UNDECIDED;
}

static uint32_t builtin_rule(struct file_request *request, unsigned long magic)
{
	const struct file *file = existing_file(request);
	mode_t type = file ? file_type(file) : 0;

	/* A namespace that is bind-mounted at a path belongs to someone else. */
	if (magic == NSFS_MAGIC || (magic == MQUEUE_MAGIC && type != S_IFDIR))
		return BUILTIN_OUTSIDE;
	if (magic == PROC_SUPER_MAGIC)
		return rule_in_proc(request);
	if (request->access == ACCESS_CONNECT)
		return UNDECIDED;
	if (request->access >= ACCESS_WRITE && filesystem_is_kernel_control(magic))
		return BUILTIN_KERNEL_FILES;
	if (magic == DEVPTS_SUPER_MAGIC && file && terminal_is_own(&file->status))
		return RULE_NONE;
	if (type == S_IFBLK && request->opening)
		return BUILTIN_DISK;
	if (type != S_IFCHR)
		return UNDECIDED;
	if (request->open_mode &&
	    device_is_harmless(DEVICE(file->status.stx_rdev_major, file->status.stx_rdev_minor)))
		return RULE_NONE;
	if (request->opening)
		request->access = ACCESS_DEVICE;
	return UNDECIDED;
}

/* Decides for a file in a scratch directory that no other rule allows. */
static uint32_t rule_in_scratch(struct file_request *request)
{
	const struct file *file = existing_file(request);

	if (file)
		request->in_scratch = created_file_is_own(file);
	else
		request->in_scratch =
			request->result.scratch_top || created_file_is_own(held_file(request));
	if (!request->in_scratch)
		return BUILTIN_UNLISTED;
	return file || created_files_have_room() ? RULE_NONE : BUILTIN_QUOTA;
}

/* Lifts a hide rule from a file that the sandbox has created, or is about to create. */
static void unhide_if_created(struct file_request *request)
{
	const struct file *file = existing_file(request);

	request->in_scratch = file ? created_file_is_own(file) : created_files_have_room();
	if (request->in_scratch)
		request->result.restriction = RULE_NONE;
}

static bool is_too_deep(const char *path)
{
	size_t depth = 0;

	for (; *path; path++)
		depth += *path == '/';
	return depth >= MAX_DEPTH;
}

/* Another sandbox's gate may have moved a directory there, from under its rules, and will move it
 * back. */
static bool is_beneath_reserved_name(const char *path)
{
	const char *name = strcasestr(path, "/" RESERVED_PREFIX);

	return name && strchr(name + 1, '/');
}

/* Matches each of the file's paths. If one is restricted, that is the one for the event. */
static bool match_paths(struct file_request *request, const strings *aliases)
{
	bool directory = request->entry ? request->directory : file_type(request->file) == S_IFDIR;
	struct path_result *result = &request->result;
	HOLD_FOR_READING(&gate.tables_lock);

	if (is_too_deep(request->path) || is_beneath_reserved_name(request->path) ||
	    !path_result_add_folded(result, &gate.tables, request->path, directory,
	                            request->access))
		return false;
	for_each(alias, aliases) {
		uint32_t before = result->restriction;

		if (!path_result_add_folded(result, &gate.tables, *alias, directory,
		                            request->access))
			return false;
		if (result->restriction != before)
			snprintf(request->path, sizeof(request->path), "%s", *alias);
	}
	return true;
}

static uint32_t rule_by_path(struct file_request *request, const struct mount_facts *mount)
{
	bool reaches_host = gate.setup.ephemeral && !mount->is_ephemeral &&
	                    request->access >= ACCESS_WRITE && request->access != ACCESS_DEVICE;
	uint32_t refusal = BUILTIN_NO_PATH;

	if (match_paths(request, &mount->aliases)) {
		if (request->result.only_hidden)
			unhide_if_created(request);
		refusal = path_result_refusal(&request->result, request->access);
	}
	if (refusal == BUILTIN_UNLISTED && request->result.scratch &&
	    request->access != ACCESS_CONNECT)
		refusal = rule_in_scratch(request);
	request->result.always_enforced |= reaches_host;
	return !refusal && reaches_host ? BUILTIN_EPHEMERAL : refusal;
}

/* The host may rename a directory at any time, and the path must agree with the table of mounts. */
static bool find_mount(struct file_request *request, struct mount_facts *ret)
{
	const struct file *held = held_file(request);

	for (int attempt = 0; attempt < MAX_MOUNT_ATTEMPTS; attempt++) {
		bool found =
			host_mounts_find(held->fd, held->status.stx_mnt_id, request->path, ret);
		_cleanup_free_ char *before = ret->is_new ? xstrdup(request->path) : NULL;

		if (!before)
			return found;
		if (!find_path(request))
			return false;
		if (streq(before, request->path))
			return found;
	}
	return false;
}

static uint32_t find_refusal(struct file_request *request)
{
	_cleanup_(mount_facts_clear) struct mount_facts mount = {};
	int stream = request->file ? stream_mode(&request->file->status) : 0;
	bool has_path = find_path(request);
	uint32_t rule;

	if (stream && request->open_mode && !(request->open_mode & ~stream))
		return RULE_NONE;
	if (!has_path)
		return BUILTIN_NO_PATH;
	if (!find_mount(request, &mount)) {
		if (!is_anonymous(request))
			return BUILTIN_NO_PATH;
		return stream && request->open_mode ? BUILTIN_STREAM : RULE_NONE;
	}
	rule = builtin_rule(request, mount.magic);
	return rule == UNDECIDED ? rule_by_path(request, &mount) : rule;
}

void file_rule(struct file_request *request)
{
	HOLD_FOR_READING(&paths_lock);

	request->refusal = find_refusal(request);
	/* No mode may open the way to the gate's own files in /proc, nor to what might be those. */
	if (request->refusal == BUILTIN_KERNEL_FILES || request->refusal == BUILTIN_OUTSIDE ||
	    request->refusal == BUILTIN_NO_PATH)
		request->result.always_enforced = true;
}

int file_refuse(struct call *call, const struct file_request *request, enum op op)
{
	struct event event = {.op = op, .rule = request->refusal, .path = request->path};
	int error = event.rule == BUILTIN_QUOTA ? -ENOSPC : -EACCES;

	if (request->process && event.rule == BUILTIN_OUTSIDE)
		event = (struct event){.op = OP_PTRACE,
		                       .rule = BUILTIN_OUTSIDE,
		                       .target_pid = request->process,
		                       .detail = endswith(request->path, "/mem") ? "attach"
		                                                                 : "inspect"};
	/* An unreadable file appears not to exist. A device is no secret, so it gets EACCES. */
	if ((op == OP_READ || op == OP_EXEC) &&
	    (event.rule >= RULE_FIRST || event.rule == BUILTIN_UNLISTED ||
	     event.rule == BUILTIN_NO_PATH))
		error = -ENOENT;
	return request->result.always_enforced ? refuse_always(call, event, error)
	                                       : refuse(call, event, error);
}

int file_check(struct call *call, struct file_request *request, enum op op)
{
	file_rule(request);
	return request->refusal ? file_refuse(call, request, op) : 0;
}
