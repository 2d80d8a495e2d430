// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/checked_calls.h"

#include "base/file.h"
#include "base/process.h"
#include "base/thread.h"
#include "checked/client.h"
#include "checked/filter.h"
#include "checked/gofer.h"
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* The thread owns all of this. */
struct call_server {
	struct checked_client client;
	int from_child;
	char *cgroup; /* the command's /proc/PID/cgroup */
};

/* The child sends this with the listener. */
struct greeting {
	pid_t pid;
	int has_gofer;
};

#define STAND_BY_US 50000

/* The thread has set this by the time that the self-test's mkdir() returns. */
static _Atomic int command_listener = -EBADF;

static char *read_cgroup(pid_t tid)
{
	_cleanup_free_ char *path = xformat("/proc/%d/cgroup", tid);
	char *text = NULL;

	file_read(path, 1 << 16, &text, NULL);
	return text;
}

/* A sandbox that was started inside this one has a cgroup of its own, and rules that `run` does not
 * know. */
static bool is_in_own_cgroup(const struct checked_client *client, pid_t tid)
{
	const struct call_server *server = (const struct call_server *)client;
	_cleanup_free_ char *cgroup = read_cgroup(tid);

	return cgroup && server->cgroup && streq(cgroup, server->cgroup);
}

static void serve_calls(struct checked_client *client, bool has_gofer)
{
	_cleanup_(gofer_clear) struct gofer gofer = {};
	struct pollfd listener = {.fd = client->listener, .events = POLLIN};

	checked_listener_share_cpu(client->listener);
	while (poll(&listener, 1, -1) < 0 || (listener.revents & POLLIN)) {
		struct seccomp_notif call = {};
		struct seccomp_notif_resp response = {.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};

		if (ioctl(client->listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0 ||
		    (has_gofer ? gofer_serve(&gofer, client, &call)
		               : checked_client_serve(client, &call)))
			continue;
		response.id = call.id;
		ioctl(client->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
	}
}

/* Ends when the sandbox is empty, or if the child sends no listener. */
static void *work(void *context)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data listener = {};
	_cleanup_free_ struct call_server *server = context;
	_cleanup_close_ int socket = server->client.socket;
	struct greeting child;

	if (message_receive(server->from_child, &child, sizeof(child), &listener, 0) ==
	            sizeof(child) &&
	    listener.count == 1 &&
	    checked_client_init(&server->client, socket, listener.fds[0]) >= 0) {
		server->client.serves = is_in_own_cgroup;
		server->cgroup = read_cgroup(child.pid);
		command_listener = listener.fds[0];
		serve_calls(&server->client, child.has_gofer);
	}
	close(server->from_child);
	free(server->cgroup);
	return NULL;
}

static bool parent_is_stopped(void)
{
	_cleanup_free_ char *path = xformat("/proc/%d/stat", getppid()), *status = NULL;

	return file_read(path, 1 << 16, &status, NULL) >= 0 &&
	       startswith(strrchr(status, ')') ?: "", ") T");
}

/* The pause keeps this thread from waking for each call while `run` answers them. */
static void *continue_while_stopped(void *unused)
{
	struct pollfd listener = {.fd = command_listener, .events = POLLIN};

	while (poll(&listener, 1, -1) < 0 || (listener.revents & POLLIN)) {
		struct seccomp_notif call = {};

		if (!parent_is_stopped())
			usleep(STAND_BY_US);
		else if (ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
			ioctl(listener.fd, SECCOMP_IOCTL_NOTIF_SEND,
			      &(struct seccomp_notif_resp){
				      .id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
	}
	return NULL;
}

/* While `run` is suspended, the rest of the sandbox goes on, and checked files are read-only. */
static void stand_by(void)
{
	if (command_listener >= 0)
		thread_start_detached(continue_while_stopped, NULL);
}

int checked_calls_prepare(struct backend_sandbox *sandbox)
{
	struct call_server *server;
	int ends[2], r;

	if (sandbox->checked_socket < 0)
		return 0;
	/* Yama lets a process read the memory of its descendants only, so orphans must stay those.
	 */
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot prepare for checked writes: %m");
	server = xcalloc(1, sizeof(*server));
	server->client.socket = TAKE_FD(sandbox->checked_socket);
	server->from_child = ends[0];
	sandbox->child_fds[0] = ends[1];
	sandbox->stand_by = stand_by;
	r = thread_start_detached(work, server);
	if (!r)
		return 0;
	close(server->client.socket);
	close(server->from_child);
	free(server);
	return log_error(r, "cannot start a thread: %m");
}

int checked_calls_enter(const struct backend_sandbox *sandbox, const struct plan *plan)
{
	_cleanup_close_ int listener = -EBADF, channel = sandbox->child_fds[0];
	const struct greeting self = {.pid = getpid(),
	                              .has_gofer = plan->policy->isolation == ISOLATION_GVISOR};
	int r;

	if (channel < 0)
		return 0;
	listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
	                        SECCOMP_FILTER_FLAG_NEW_LISTENER |
	                                SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
	                                SECCOMP_FILTER_FLAG_SPEC_ALLOW,
	                        self.has_gofer ? &gofer_filter : &checked_filter);
	/* A process can have one listener. Inside another sandbox, the checked files just stay
	 * read-only. */
	if (listener < 0)
		return errno == EBUSY
		               ? 0
		               : log_error(errno,
		                           "cannot install the filter for checked files: %m");
	r = message_send(channel, &self, sizeof(self), &listener, 1, 0);
	return r < 0 ? log_error(r, "cannot hand over the filter's listener: %m") : 0;
}
