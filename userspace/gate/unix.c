// SPDX-License-Identifier: GPL-2.0-only

#include "gate/unix.h"

#include "base/file.h"
#include "base/landlock.h"
#include "gate/entries.h"
#include "gate/file_rule.h"
#include "gate/own_files.h"
#include "gate/own_servers.h"
#include "gate/own_sockets.h"
#include "gate/report.h"
#include <fcntl.h>
#include <linux/openat2.h>

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)
#define CONTROL_SOCKETS "cordon/"
#define DAEMON_CONTROL RUNTIME_DIRECTORY "/control"

/* Each type of socket has abstract names of its own. */
struct abstract_name {
	uint64_t inode, cookie;
	int type;
	socklen_t size;
	struct sockaddr_un address;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct abstract_name) abstract_names;

static void add_abstract_name(const struct call *call, const struct held_socket *socket)
{
	struct abstract_name name = {.inode = socket->status.stx_ino,
	                             .type = socket->type,
	                             .size = sizeof(name.address)};
	size_t kept = 0;
	HOLD_MUTEX(&lock);

	/* Before the list grows, drop the names of sockets that have been closed. */
	if (abstract_names.count == abstract_names.capacity) {
		for_each(each, &abstract_names)
			if (own_socket_exists(each->inode, each->cookie))
				abstract_names.items[kept++] = *each;
		abstract_names.count = kept;
	}
	if (getsockopt(socket->fd, SOL_SOCKET, SO_COOKIE, &name.cookie,
	               &(socklen_t){sizeof(name.cookie)}) < 0)
		return;
	own_socket_add(socket, name.cookie);
	own_server_note(call, socket);
	if (getsockname(socket->fd, (struct sockaddr *)&name.address, &name.size) == 0)
		vec_push(&abstract_names, name);
}

static bool is_own_abstract_name(const struct held_socket *socket,
                                 const struct held_address *address)
{
	HOLD_MUTEX(&lock);

	for_each(name, &abstract_names)
		if (name->type == socket->type && name->size == address->size &&
		    memcmp(&name->address, &address->local, name->size) == 0 &&
		    own_socket_exists(name->inode, name->cookie))
			return true;
	return false;
}

/* The rule that lists an abstract name. No rule matches one with a NUL in it. */
static uint32_t match_abstract_name(const char *name, size_t length)
{
	struct cursor cursor = {};
	HOLD_FOR_READING(&gate.tables_lock);

	if (strlen(name) != length)
		return RULE_NONE;
	stpcpy(cursor.name, name);
	for (char *slash; (slash = strchr(cursor.name, '/'));)
		*slash = 1;
	return match_abstract(&cursor, &gate.tables);
}

static int route_abstract(struct call *call, const struct held_socket *socket,
                          struct held_address *address, bool connecting)
{
	const char *name = address->bytes + PATH_OFFSET + 1,
		   *id = startswith(name, CONTROL_SOCKETS);
	struct event event = {
		.op = OP_UNIX, .verdict = VERDICT_ALLOW, .detail = *name ? name : "?"};

	address->is_own_name = is_own_abstract_name(socket, address);
	if (address->is_own_name)
		return 0;
	/* Another run would take the gate, which connects, for a process outside every sandbox. */
	if (id && !streq(id, gate.setup.id)) {
		event.rule = BUILTIN_OUTSIDE;
		return refuse_always(call, event, -EACCES);
	}
	event.rule = match_abstract_name(name, address->size - PATH_OFFSET - 1);
	if (!event.rule) {
		event.rule = BUILTIN_UNLISTED;
		return refuse(call, event, -EACCES);
	}
	if (connecting)
		report(call, event);
	return 0;
}

static bool is_daemon_socket(const struct file *file)
{
	struct statx daemon;

	return statx(AT_FDCWD, DAEMON_CONTROL, 0, STATX_IDENTITY, &daemon) == 0 &&
	       is_same_inode(&daemon, &file->status);
}

static int route_path(struct call *call, struct held_address *address, bool connecting)
{
	_cleanup_(file_clear) struct file file = FILE_NONE;
	struct file_request request = {.file = &file, .access = ACCESS_CONNECT};
	int r = resolve_file(call, AT_FDCWD, address->bytes + PATH_OFFSET, 0, &file);

	if (r < 0)
		return r;
	if (file_type(&file) != S_IFSOCK)
		return -ECONNREFUSED;
	/* The daemon, too, would take the gate for a process outside every sandbox. */
	if (is_daemon_socket(&file))
		return refuse_always(call,
		                     (struct event){.op = OP_UNIX,
		                                    .rule = BUILTIN_OUTSIDE,
		                                    .path = DAEMON_CONTROL},
		                     -EACCES);
	if (!socket_file_is_own(&file.status)) {
		r = file_check(call, &request, OP_UNIX);
		if (r < 0)
			return r;
		if (connecting && !request.refusal)
			report(call, (struct event){.op = OP_UNIX,
			                            .verdict = VERDICT_ALLOW,
			                            .rule = request.result.grant,
			                            .path = request.path});
	}
	address->pinned = TAKE_FD(file.fd);
	address->size =
		stpcpy(address->local.sun_path, fd_path(address->pinned).text) - address->bytes;
	return 0;
}

/* With SO_PASSCRED the kernel would choose a name as it sends. The answer may come at once. */
static void autobind(const struct call *call, const struct held_socket *socket)
{
	struct sockaddr_un address;
	socklen_t size = sizeof(address);

	if (socket->type == SOCK_DGRAM && socket_option(socket, SO_PASSCRED) > 0 &&
	    getsockname(socket->fd, (struct sockaddr *)&address, &size) == 0 &&
	    size == PATH_OFFSET && bind(socket->fd, (struct sockaddr *)&address, size) == 0)
		add_abstract_name(call, socket);
}

int unix_route(struct call *call, const struct held_socket *socket, struct held_address *address,
               bool connecting)
{
	if (address->any.sa_family != AF_UNIX || address->size <= PATH_OFFSET ||
	    address->size > sizeof(address->local))
		return -EINVAL;
	autobind(call, socket);
	if (!address->local.sun_path[0])
		return route_abstract(call, socket, address, connecting);
	return route_path(call, address, connecting);
}

int unix_hold_server(const struct call *call, const struct held_socket *socket,
                     const struct held_address *address, struct held_socket *ret)
{
	return address->is_own_name ? own_server_hold(call, socket->type, address, ret) : 0;
}

struct bind_job {
	int socket, directory;
	struct held_address address;
	int result;
};

/*
 * The socket has to get the very path that the caller gave, since getsockname() returns that. So
 * the kernel looks it up a second time. A thread of its own does that, which Landlock lets make a
 * socket only beneath the directory that was checked.
 */
static void *bind_beneath(void *context)
{
	struct bind_job *job = context;
	_cleanup_close_ int ruleset =
		landlock_create(&(struct landlock_rights){.fs = LANDLOCK_ACCESS_FS_MAKE_SOCK});

	job->result = ruleset < 0 ? ruleset
	                          : landlock_allow_fd(ruleset, job->directory,
	                                              LANDLOCK_ACCESS_FS_MAKE_SOCK);
	if (job->result >= 0)
		job->result = landlock_restrict(ruleset);
	if (job->result >= 0)
		job->result =
			(int)or_errno(bind(job->socket, &job->address.any, job->address.size));
	return NULL;
}

/*
 * Whether the path can name the entry in that second lookup. Another sandbox could make a link or a
 * ".." lead further down meanwhile, beneath the same directory and under other rules.
 */
static bool leads_to_entry(const char *path, const struct directory_entry *entry)
{
	_cleanup_free_ char *directory =
		xformat("%.*s.", (int)(strlen(path) - strlen(entry->name)), path);
	_cleanup_(file_clear) struct file found = FILE_NONE;

	return PATH_OFFSET + strlen(path) <= sizeof(struct sockaddr_un) &&
	       !strstr(directory, "../") &&
	       file_from_fd(file_openat2(AT_FDCWD, directory, O_PATH, 0, RESOLVE_NO_SYMLINKS),
	                    &found) >= 0 &&
	       is_same_inode(&found.status, &entry->parent.status);
}

/* The caller holds names_lock for writing, which also covers the gate's working directory. */
static int bind_entry(struct call *call, const struct held_socket *socket,
                      const struct held_address *address, const struct file_request *request)
{
	const struct directory_entry *entry = request->entry;
	struct bind_job job = {
		.socket = socket->fd, .directory = entry->parent.fd, .address = *address};
	_cleanup_close_ int cwd = call_open_fd(call, AT_FDCWD);
	struct stat status;
	pthread_t thread;
	int r;

	if (fchdir(cwd) < 0 || !leads_to_entry(address->bytes + PATH_OFFSET, entry)) {
		const char *path =
			leads_to_entry(request->path, entry) ? request->path : entry->name;

		if (fchdir(entry->parent.fd) < 0)
			return last_error();
		job.address.size =
			stpcpy(job.address.bytes + PATH_OFFSET, path) - job.address.bytes;
	}
	/* The new file takes its mode from the socket. */
	if (fstat(socket->fd, &status) == 0)
		fchmod(socket->fd, status.st_mode & 0777 & ~call_status_number(call, "Umask:", 8));
	r = gate_thread_create(&thread, NULL, bind_beneath, &job);
	if (r >= 0)
		pthread_join(thread, NULL);
	if (chdir("/") < 0)
		return last_error();
	return r < 0 ? r : job.result;
}

static void record_socket_file(struct directory_entry *entry, const struct timespec *started,
                               bool in_scratch)
{
	if (directory_entry_refresh(entry) < 0 || file_type(&entry->file) != S_IFSOCK ||
	    !file_is_new(&entry->file, started))
		return;
	socket_file_add(&entry->file.status);
	if (in_scratch)
		created_file_add(&entry->file.status);
}

static int bind_path(struct call *call, const struct held_socket *socket,
                     const struct held_address *address)
{
	_cleanup_(directory_entry_clear) struct directory_entry entry = DIRECTORY_ENTRY_NONE;
	struct file_request request = {.entry = &entry, .access = ACCESS_WRITE};
	struct timespec started;
	HOLD_FOR_WRITING(&names_lock);
	int r = resolve_entry(call, AT_FDCWD, address->bytes + PATH_OFFSET, false, &entry);

	if (r < 0)
		return r;
	if (entry.file.fd >= 0 || entry.has_final_slash)
		return entry.file.fd >= 0 ? -EADDRINUSE : -ENOENT;
	r = file_check(call, &request, OP_CREATE);
	if (r < 0)
		return r;
	clock_gettime(CLOCK_REALTIME_COARSE, &started);
	r = bind_entry(call, socket, address, &request);
	if (r >= 0)
		record_socket_file(&entry, &started, request.in_scratch);
	return r;
}

long unix_bind(struct call *call, const struct held_socket *socket,
               const struct held_address *address)
{
	if (address->any.sa_family != AF_UNIX || address->size > sizeof(address->local))
		return -EINVAL;
	if (address->local.sun_path[0])
		return bind_path(call, socket, address);
	/* `cordon grant` and `cordon stop` look for runs under these names. */
	if (startswith(address->local.sun_path + 1, CONTROL_SOCKETS))
		return -EADDRINUSE;
	if (bind(socket->fd, &address->any, address->size) < 0)
		return last_error();
	add_abstract_name(call, socket);
	return 0;
}
