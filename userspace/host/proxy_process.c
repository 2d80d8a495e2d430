// SPDX-License-Identifier: GPL-2.0-only
/* Starts, replaces and stops cordon-proxy. proxy/core/control.h has the protocol. */

#include "host/proxy_process.h"

#include "base/process.h"
#include "host/credential_ssh.h"
#include "host/proxy_spawn.h"
#include "proxy/core/config.h"
#include "proxy/core/control.h"
#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define REPORT_BUFFER (4 << 20)
#define HANDOVER_MS 10000

#define TERMINATE(text) ((text)[sizeof(text) - 1] = 0)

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
	r = proxy_send_int(proxy->control, PROXY_SERVE, &all);
	if (r < 0)
		return r;
	return proxy_receive_int(proxy->control, NULL);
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
	int r = proxy_spawn(&(struct proxy_options){.user = user}, false, &proxy, NULL);

	if (r < 0)
		return r;
	r = proxy_send_int(proxy.control, PROXY_MAKE_CA, NULL);
	if (r < 0)
		return r;
	r = proxy_receive_int(proxy.control, NULL);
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

	r = proxy_spawn(options, on_demand, proxy, &listeners);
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
	r = proxy_spawn(&same_listeners, false, successor, NULL);
	return r < 0 ? log_failure(r, "restart the proxy") : 0;
}

static int take_over(const struct proxy_options *options, struct proxy *proxy,
                     struct proxy *successor)
{
	/* The socket for reports comes first, and then the listeners. */
	_cleanup_(ancillary_data_clear) struct ancillary_data sockets = {};
	int r = proxy_send_int(proxy->control, PROXY_HAND_OVER, NULL);

	if (r < 0)
		return r;
	if (poll(&(struct pollfd){.fd = proxy->control, .events = POLLIN}, 1, HANDOVER_MS) <= 0)
		return -ETIMEDOUT;
	r = proxy_receive_int(proxy->control, &sockets);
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
