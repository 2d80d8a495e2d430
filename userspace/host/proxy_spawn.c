// SPDX-License-Identifier: GPL-2.0-only
/*
 * Most runs never use the proxy, and loading its libraries takes time and memory. So a proxy can be
 * started on demand, as in socket activation: the forked child holds the listeners, reads nothing
 * from them, and executes cordon-proxy only when there is something to do.
 *
 * An exec makes a process dumpable again, so that others of its user could attach to it, unless the
 * process cannot read its executable. That is why cordon-proxy is installed with mode 0711. That
 * does not help the file's owner, and npm drops the mode. A proxy that gets secrets then runs from
 * an unreadable copy in memory.
 */

#include "host/proxy_spawn.h"

#include "base/file.h"
#include "base/process.h"
#include "host/libexec.h"
#include "proxy/core/control.h"
#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define NOBODY 65534

/* The descriptor of cordon-proxy. */
static int program = -EBADF;

int proxy_open_program(void)
{
	if (program < 0)
		program = libexec_open(PROXY_PROGRAM);
	return program < 0 ? program : 0;
}

int proxy_send_int(int control, int value, const struct ancillary_data *with)
{
	return message_send(control, &value, sizeof(value), with ? with->fds : NULL,
	                    with ? with->count : 0, MSG_DONTWAIT);
}

int proxy_receive_int(int control, struct ancillary_data *ret_fds)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data fds = {};
	int value;
	ssize_t size = message_receive(control, &value, sizeof(value), &fds, 0);

	if (size != sizeof(value))
		return size < 0 && size != -ECONNRESET ? (int)size : -ESRCH;
	if (value >= 0 && ret_fds)
		*ret_fds = TAKE_AS(fds, (struct ancillary_data){});
	return value;
}

static int drop_privilege(const struct user *user)
{
	const struct user nobody = {.uid = NOBODY, .gid = NOBODY};
	struct rlimit files;
	sigset_t signals;
	int r;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	if (setsid() < 0 || chdir("/") < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0)
		return last_error();
	r = user_become(user->uid ? user : &nobody);
	if (r < 0)
		return r;
	return prctl(PR_SET_DUMPABLE, 0) < 0 ? last_error() : 0;
}

/*
 * An outer deny policy may bind the cgroup, and would refuse the change of user. The kernel checks
 * a move against the credentials with which cgroup.procs was opened, so the move can come last.
 */
static int drop_privilege_and_enter_cgroup(const struct proxy_options *options)
{
	_cleanup_close_ int procs = -EBADF;
	int r;

	if (!options->cgroup_procs)
		return drop_privilege(options->user);
	procs = open(options->cgroup_procs, O_WRONLY | O_CLOEXEC);
	if (procs < 0)
		return last_error();
	r = drop_privilege(options->user);
	if (r < 0)
		return r;
	return write(procs, "0", 1) < 0 ? last_error() : 0;
}

/* Whether the other end has closed a socket over which it hands connections, and left none. */
static bool has_ended(const struct pollfd *listener)
{
	int waiting;

	return (listener->revents & POLLHUP) && ioctl(listener->fd, FIONREAD, &waiting) == 0 &&
	       waiting == 0;
}

/*
 * Sleeps until a listener has a client or cordon sends a command. Returns -ECANCELED if cordon has
 * shut the control socket down and no client waits.
 */
static int wait_for_demand(int control, const int *listeners, size_t count)
{
	struct pollfd watched[1 + MAX_MESSAGE_FDS] = {
		{.fd = control, .events = POLLIN | POLLRDHUP}};

	for (size_t i = 0; i < count; i++)
		watched[1 + i] = (struct pollfd){.fd = listeners[i], .events = POLLIN};
	do {
		if (TEMP_FAILURE_RETRY(poll(watched, 1 + count, -1)) < 0)
			return last_error();
		for (size_t i = 1; i <= count; i++) {
			if (has_ended(&watched[i]))
				watched[i].fd = -EBADF;
			else if (watched[i].revents)
				return 0;
		}
	} while (!watched[0].revents);
	return watched[0].revents & POLLRDHUP ? -ECANCELED : 0;
}

/*
 * Takes PROXY_SERVE in the proxy's place, and waits until the proxy is needed. Returns a socket
 * from which the proxy can then read that command. The command cannot wait on the control socket,
 * because descriptors in flight count against a limit that all of a user's processes share.
 */
static int defer_start(int control)
{
	struct ancillary_data given;
	int command, setup[2], r;

	if (prctl(PR_SET_NAME, PROXY_PROGRAM) < 0)
		return last_error();
	if (message_receive(control, &command, sizeof(command), &given, 0) != sizeof(command) ||
	    given.count < PROXY_FD_LISTENERS)
		return -EBADMSG;
	r = proxy_send_int(control, 0, NULL);
	if (r < 0)
		return r;
	r = wait_for_demand(control, given.fds + PROXY_FD_LISTENERS,
	                    given.count - PROXY_FD_LISTENERS);
	if (r < 0)
		return r;
	/* Nothing reads the proxy's answers, but setup[0] outlives the exec so that it can send
	 * them. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, setup) < 0)
		return last_error();
	r = proxy_send_int(setup[0], command, &given);
	return r < 0 ? r : setup[1];
}

/* Runs in the forked child, and returns only if it has not executed the proxy. */
static int exec_proxy(const struct proxy_options *options, bool on_demand, int control)
{
	struct ancillary_data listeners = {};
	int setup, r;

	r = fds_close_others((int[]){control, program}, 2);
	if (r < 0)
		return r;
	r = fds_detach_streams(STDERR_FILENO);
	if (r < 0)
		return r;
	r = drop_privilege_and_enter_cgroup(options);
	if (r < 0)
		return r;
	if (options->open_listeners) {
		r = options->open_listeners(&listeners);
		if (r < 0)
			return r;
	}
	r = proxy_send_int(control, 0, &listeners);
	if (r < 0)
		return r;
	ancillary_data_clear(&listeners);
	if (!on_demand) {
		program = libexec_unreadable(program, PROXY_PROGRAM);
		if (program < 0)
			return program;
	}
	setup = on_demand ? defer_start(control) : control;
	if (setup < 0)
		return setup;
	/* The environment is empty: the caller's could make the loader or OpenSSL load code. */
	if (dup2(setup, PROXY_SETUP_SOCKET) >= 0 && dup2(control, PROXY_CONTROL_SOCKET) >= 0)
		fexecve(program, (char *[]){PROXY_PROGRAM, NULL}, (char *[]){NULL});
	return last_error();
}

int proxy_spawn(const struct proxy_options *options, bool on_demand, struct proxy *proxy,
                struct ancillary_data *ret_listeners)
{
	int control[2], r;

	assert(program >= 0 && proxy->pid <= 0 && proxy->control < 0);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
		return last_error();
	proxy->control = control[0];
	proxy->pid = fork();
	if (!proxy->pid) {
		proxy_send_int(control[1], exec_proxy(options, on_demand, control[1]), NULL);
		_exit(EXIT_FAILURE);
	}
	closep(&control[1]);
	if (proxy->pid < 0)
		return last_error();
	r = proxy_receive_int(proxy->control, ret_listeners);
	if (r < 0 || on_demand)
		return r;
	r = proxy_receive_int(proxy->control, NULL);
	if (r < 0)
		return r;
	return r == PROXY_PROTOCOL ? 0 : -EPROTO;
}
