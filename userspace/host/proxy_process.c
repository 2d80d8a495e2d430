// SPDX-License-Identifier: GPL-2.0-only
/*
 * Starts, replaces and stops cordon-proxy. proxy/core/control.h has the protocol.
 *
 * Most runs never use the proxy, and loading its libraries takes time and memory. So a proxy can be
 * started on demand, as in socket activation: the forked child holds the listeners, reads nothing
 * from them, and executes cordon-proxy only when there is something to do.
 *
 * An exec makes a process dumpable again, so that others of its user could attach to it, unless the
 * process cannot read its executable. That is why cordon-proxy is installed with mode 0711. That
 * does not help the file's owner, and npm drops the mode. A proxy that gets secrets then runs from
 * an unreadable copy in memory.
 */

#include "host/proxy_process.h"

#include "base/file.h"
#include "base/process.h"
#include "host/credential_ssh.h"
#include "host/libexec.h"
#include "proxy/core/config.h"
#include "proxy/core/control.h"
#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define NOBODY 65534
#define REPORT_BUFFER (4 << 20)
#define HANDOVER_MS 10000

#define TERMINATE(text) ((text)[sizeof(text) - 1] = 0)

/* The descriptor of cordon-proxy. */
static int program = -EBADF;

int proxy_open_program(void)
{
	if (program < 0)
		program = libexec_open(PROXY_PROGRAM);
	return program < 0 ? program : 0;
}

static int send_int(int control, int value, const struct ancillary_data *with)
{
	return message_send(control, &value, sizeof(value), with ? with->fds : NULL,
	                    with ? with->count : 0, MSG_DONTWAIT);
}

/* Returns the int that the proxy sends next, or -ESRCH if it has ended. `ret_fds` may be NULL. */
static int receive_int(int control, struct ancillary_data *ret_fds)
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
	r = send_int(control, 0, NULL);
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
	r = send_int(setup[0], command, &given);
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
	r = send_int(control, 0, &listeners);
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

/*
 * Sets proxy->pid and proxy->control, even on failure. Unless the proxy starts on demand, this
 * waits until the program runs.
 */
static int spawn(const struct proxy_options *options, bool on_demand, struct proxy *proxy,
                 struct ancillary_data *ret_listeners)
{
	int control[2], r;

	assert(program >= 0 && proxy->pid <= 0 && proxy->control < 0);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
		return last_error();
	proxy->control = control[0];
	proxy->pid = fork();
	if (!proxy->pid) {
		send_int(control[1], exec_proxy(options, on_demand, control[1]), NULL);
		_exit(EXIT_FAILURE);
	}
	closep(&control[1]);
	if (proxy->pid < 0)
		return last_error();
	r = receive_int(proxy->control, ret_listeners);
	if (r < 0 || on_demand)
		return r;
	r = receive_int(proxy->control, NULL);
	if (r < 0)
		return r;
	return r == PROXY_PROTOCOL ? 0 : -EPROTO;
}

/* Sends a spawned proxy all that it needs, and waits until it is ready. */
static int configure(const struct proxy_options *options, struct proxy *proxy, int reports,
                     const int *listeners, size_t count)
{
	_cleanup_close_ int config = proxy_config_write(options->ruleset, options->secrets);
	_cleanup_close_ int helper = -EBADF;
	struct ancillary_data all = {
		.fds[PROXY_FD_CONFIG] = config,
		.fds[PROXY_FD_SYNTHETIC_NAMES] = proxy->synthetic_names,
		.fds[PROXY_FD_REPORTS] = reports,
		.count = PROXY_FD_LISTENERS + count,
	};
	int r;

	if (config < 0)
		return config;
	if (all.count >= MAX_MESSAGE_FDS)
		return -EMSGSIZE;
	memcpy(all.fds + PROXY_FD_LISTENERS, listeners, count * sizeof(int));
	if (options->secrets && options->secrets->has_helper) {
		helper = secret_helper_connect(&proxy->helper);
		if (helper < 0)
			return helper;
		all.fds[all.count++] = helper;
		r = secret_helper_start(&proxy->helper, options->ruleset, options->user);
		if (r < 0)
			return r;
	}
	r = send_int(proxy->control, PROXY_SERVE, &all);
	if (r < 0)
		return r;
	return receive_int(proxy->control, NULL);
}

static int log_failure(int error, const char *action)
{
	if (error == -EPROTO)
		return log_error(error, "cannot %s: " PROXY_PROGRAM " is of another version",
		                 action);
	if (error == -ENOEXEC)
		return log_error(error,
		                 "cannot %s: " PROXY_PROGRAM " can be read, so it could be traced, "
		                 "and no copy of it can run from memory; give it mode 0111",
		                 action);
	if (error == -ESRCH)
		return log_error(error, "cannot %s: " PROXY_PROGRAM " ended without an answer",
		                 action);
	return log_error(error, "cannot %s: %m", action);
}

static int request_ca(const struct user *user, struct trust_setup *ret)
{
	_cleanup_(proxy_clear) struct proxy proxy = PROXY_NONE;
	int r = spawn(&(struct proxy_options){.user = user}, false, &proxy, NULL);

	if (r < 0)
		return r;
	r = send_int(proxy.control, PROXY_MAKE_CA, NULL);
	if (r < 0)
		return r;
	r = receive_int(proxy.control, NULL);
	if (r < 0)
		return r;
	if (TEMP_FAILURE_RETRY(recv(proxy.control, ret, sizeof(*ret), 0)) != sizeof(*ret))
		return -ESRCH;
	TERMINATE(ret->ca.certificate);
	TERMINATE(ret->ca.key);
	TERMINATE(ret->default_root_file);
	TERMINATE(ret->default_root_directory);
	return 0;
}

int proxy_make_ca(const struct user *user, struct trust_setup *ret)
{
	int r = proxy_open_program();

	if (r < 0)
		return r;
	r = request_ca(user, ret);
	return r < 0 ? log_failure(r, "make a CA for the run") : 0;
}

static int start(const struct proxy_options *options, struct proxy *proxy,
                 struct ancillary_data *ret_listeners)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data listeners = {};
	_cleanup_close_ int reports = -EBADF, agent = -EBADF;
	struct ancillary_data served;
	bool on_demand = !options->secrets && !options->cgroup_procs;
	int channel[2], size = REPORT_BUFFER, r;

	proxy->synthetic_names =
		options->synthetic_names
			? open(options->synthetic_names, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
			: memfd_create("cordon-synthetic-names", MFD_CLOEXEC);
	if (proxy->synthetic_names < 0 ||
	    ftruncate(proxy->synthetic_names, sizeof(synthetic_name_table)) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
		return last_error();
	proxy->reports = channel[0];
	reports = channel[1];
	if (setsockopt(reports, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)) < 0)
		setsockopt(reports, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));

	r = spawn(options, on_demand, proxy, &listeners);
	if (r >= 0 && options->start_listening)
		r = options->start_listening(&listeners);
	if (r < 0)
		return r;
	served = listeners;
	if (options->secrets && options->secrets->ssh_socket) {
		agent = ssh_listen(options->secrets->ssh_socket, options->user);
		if (agent < 0)
			return agent;
		assert(served.count < MAX_MESSAGE_FDS);
		served.fds[served.count++] = agent;
	}
	if (options->ask_socket) {
		assert(served.count < MAX_MESSAGE_FDS);
		served.fds[served.count++] = *options->ask_socket;
	}
	r = configure(options, proxy, reports, served.fds + options->unserved_listeners,
	              served.count - options->unserved_listeners);
	if (r < 0)
		return r;
	*ret_listeners = TAKE_AS(listeners, (struct ancillary_data){});
	return 0;
}

int proxy_start(const struct proxy_options *options, struct proxy *proxy,
                struct ancillary_data *ret_listeners)
{
	int r = proxy_open_program();

	assert(options->open_listeners);
	if (r < 0)
		return r;
	r = start(options, proxy, ret_listeners);
	return r < 0 ? log_failure(r, "start the proxy") : 0;
}

static bool ends_in_time(int control)
{
	struct pollfd hangup = {.fd = control};
	int message;

	if (poll(&hangup, 1, PROXY_GRACE_MS + 500) > 0)
		return true;
	if (recv(control, &message, sizeof(message), MSG_DONTWAIT) != sizeof(message) ||
	    message != PROXY_IS_REFRESHING)
		return false;
	log_notice("waiting for a login's new tokens, for up to %d s",
	           PROXY_REFRESH_GRACE_MS / 1000);
	return poll(&hangup, 1, PROXY_REFRESH_GRACE_MS) > 0;
}

/* Ends one proxy, which gets a moment to pass on what the sandbox sent last. */
static void end(pid_t pid, int *control)
{
	if (pid > 0) {
		shutdown(*control, SHUT_WR);
		if (!ends_in_time(*control))
			kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	closep(control);
}

static bool has_hung_up(int control)
{
	return poll(&(struct pollfd){.fd = control}, 1, 0) > 0;
}

bool proxy_is_running(const struct proxy *proxy)
{
	siginfo_t stopped = {};

	if (proxy->pid <= 0 || has_hung_up(proxy->control))
		return false;
	waitid(P_PID, proxy->pid, &stopped, WSTOPPED | WNOHANG | WNOWAIT);
	return !stopped.si_pid;
}

size_t proxy_limit_draining(struct proxy *proxy, size_t max_count, uint64_t max_milliseconds)
{
	size_t kept = 0, running = 0, killed = 0;

	for_each(old, &proxy->draining)
		running += !has_hung_up(old->control);
	for_each(old, &proxy->draining) {
		if (!has_hung_up(old->control)) {
			if (running - killed <= max_count &&
			    monotonic_now() - old->since < max_milliseconds) {
				proxy->draining.items[kept++] = *old;
				continue;
			}
			kill(old->pid, SIGKILL);
			killed++;
		}
		end(old->pid, &old->control);
	}
	proxy->draining.count = kept;
	return killed;
}

int proxy_spawn_successor(const struct proxy_options *options, struct proxy *successor)
{
	struct proxy_options same_listeners = *options;
	int r;

	same_listeners.open_listeners = NULL;
	r = spawn(&same_listeners, false, successor, NULL);
	return r < 0 ? log_failure(r, "restart the proxy") : 0;
}

static int take_over(const struct proxy_options *options, struct proxy *proxy,
                     struct proxy *successor)
{
	/* The socket for reports comes first, and then the listeners. */
	_cleanup_(ancillary_data_clear) struct ancillary_data sockets = {};
	int r = send_int(proxy->control, PROXY_HAND_OVER, NULL);

	if (r < 0)
		return r;
	if (poll(&(struct pollfd){.fd = proxy->control, .events = POLLIN}, 1, HANDOVER_MS) <= 0)
		return -ETIMEDOUT;
	r = receive_int(proxy->control, &sockets);
	if (r < 0)
		return r;
	if (!sockets.count)
		return -EBADMSG;
	vec_push(&proxy->draining,
	         {.pid = proxy->pid, .control = proxy->control, .since = monotonic_now()});
	proxy->pid = TAKE_AS(successor->pid, 0);
	proxy->control = TAKE_FD(successor->control);
	return configure(options, proxy, sockets.fds[0], sockets.fds + 1, sockets.count - 1);
}

int proxy_hand_over(const struct proxy_options *options, struct proxy *proxy,
                    struct proxy *successor)
{
	int r;

	proxy_limit_draining(proxy, SIZE_MAX, UINT64_MAX);
	r = take_over(options, proxy, successor);
	if (r >= 0)
		return 0;
	/* The old rules must not stay in force. */
	proxy_stop(proxy);
	return log_failure(r, "restart the proxy");
}

int proxy_replace(const struct proxy_options *options, struct proxy *proxy)
{
	_cleanup_(proxy_clear) struct proxy successor = PROXY_NONE;
	int r = proxy_spawn_successor(options, &successor);

	if (r < 0) {
		proxy_stop(proxy);
		return r;
	}
	return proxy_hand_over(options, proxy, &successor);
}

void proxy_pause_renewal(struct proxy *proxy)
{
	secret_helper_pause(&proxy->helper);
}

void proxy_resume_renewal(const struct proxy_options *options, struct proxy *proxy)
{
	int r = secret_helper_start(&proxy->helper, options->ruleset, options->user);

	if (r < 0)
		log_message(-r, "cannot restart cordon-secrets: %m");
}

void proxy_stop(struct proxy *proxy)
{
	/* All are told first, so that their moments of grace overlap. */
	for_each(old, &proxy->draining)
		shutdown(old->control, SHUT_WR);
	end(TAKE_AS(proxy->pid, 0), &proxy->control);
	for_each(old, &proxy->draining)
		end(old->pid, &old->control);
	proxy->draining.count = 0;
	secret_helper_clear(&proxy->helper);
}

void proxy_clear(struct proxy *proxy)
{
	proxy_stop(proxy);
	free(proxy->draining.items);
	closep(&proxy->reports);
	closep(&proxy->synthetic_names);
	*proxy = (struct proxy)PROXY_NONE;
}

int proxy_receive(int reports, struct proxy_report *ret)
{
	struct ancillary_data stray;
	ssize_t size = message_receive(reports, ret, sizeof(*ret), &stray, MSG_DONTWAIT);

	if (stray.count)
		close_untrusted(stray.fds, stray.count);
	if (size < 0)
		return size == -EAGAIN ? -EAGAIN : -EPIPE;
	if (size != sizeof(*ret) || ret->verdict >= VERDICTS ||
	    (ret->verdict && (ret->op < OP_RESOLVE || ret->op > OP_REQUEST)))
		return -EPIPE;
	TERMINATE(ret->host);
	TERMINATE(ret->detail);
	TERMINATE(ret->method);
	TERMINATE(ret->path);
	TERMINATE(ret->credential);
	return 0;
}
