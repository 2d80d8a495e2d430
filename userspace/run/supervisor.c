// SPDX-License-Identifier: GPL-2.0-only

#include "run/supervisor.h"

#include "base/file.h"
#include "base/process.h"
#include "run/questions.h"
#include <sys/signalfd.h>
#include <sys/wait.h>

/* No sandbox can fill the back end's buffer of events in this time. */
#define GATHER_MS 4

/* Stops this process with the signal that stopped the command, so that the shell sees the same. */
static void stop_like(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

static bool is_for_command(const struct signalfd_siginfo *signal)
{
	/* What the terminal sends reaches the whole process group. A hang-up reaches only the
	 * leader. */
	if (signal->ssi_code > 0)
		return (signal->ssi_signo == SIGHUP || signal->ssi_signo == SIGCONT) &&
		       getsid(0) == getpid();
	return signal->ssi_pid != (uint32_t)getpid();
}

/* A back end may have made `run` a subreaper. Its own children are waited for elsewhere. */
static void reap_orphans(const struct supervisor *supervisor)
{
	_cleanup_free_ char *children = NULL;

	file_read("/proc/thread-self/children", 1 << 20, &children, NULL);
	for (char *rest = children, *word; (word = strsep(&rest, " ")) && *word;) {
		pid_t pid = (pid_t)strtol(word, NULL, 10);
		_cleanup_close_ int pidfd = pid == supervisor->child ? -EBADF : process_open(pid);
		_cleanup_free_ char *cgroup = NULL;

		if (pidfd >= 0 && process_cgroup(pidfd, &cgroup) >= 0 &&
		    streq(cgroup, supervisor->sandbox->cgroup))
			waitpid(pid, NULL, WNOHANG);
	}
}

static void forward_signals(const struct supervisor *supervisor)
{
	struct signalfd_siginfo signal;

	while (read(supervisor->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		int number = (int)signal.ssi_signo;

		if (number == SIGCHLD && supervisor->sandbox->cgroup)
			reap_orphans(supervisor);
		if (!is_for_command(&signal))
			continue;
		if (!supervisor->options->lasting)
			process_signal(supervisor->sandbox->command, number);
		else if (number == SIGTERM || number == SIGINT)
			supervisor->sandbox->backend->kill(supervisor->sandbox);
	}
}

/* Returns the command's status, or -EAGAIN while it lives. */
static int check_command(const struct supervisor *supervisor)
{
	struct backend_sandbox *sandbox = supervisor->sandbox;
	int status;

	if (sandbox->backend->wait ? !sandbox->backend->wait(sandbox, &status)
	                           : waitpid(supervisor->child, &status, WNOHANG | WUNTRACED) <= 0)
		return -EAGAIN;
	if (!WIFSTOPPED(status))
		return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
	if (supervisor->options->lasting)
		process_signal(sandbox->command, SIGCONT);
	else
		stop_like(WSTOPSIG(status));
	return -EAGAIN;
}

enum {
	WATCH_SIGNALS,
	WATCH_PROXY,
	WATCH_CONTROL,
	WATCH_CHECKED,
	WATCH_NAME,
	WATCH_OWNER,
	WATCH_QUESTIONS,
	WATCH_WATCHDOG,
	WATCH_BACKEND,
	WATCHES = WATCH_BACKEND + BACKEND_FDS,
};

/* Processes that outlive the command get the rest of the grace period, which the watchdog ends. */
static void await_grace_period(const struct supervisor *supervisor)
{
	struct backend_sandbox *sandbox = supervisor->sandbox;
	struct pollfd watchdog = {.fd = supervisor->watchdog->socket};

	spawner_stop(supervisor->spawner);
	while (sandbox->backend->is_populated(sandbox) && poll(&watchdog, 1, 20) <= 0)
		sandbox->backend->dispatch(sandbox);
}

static void on_watchdog(const struct supervisor *supervisor, struct pollfd *watched)
{
	watchdog_read(supervisor->watchdog, supervisor->sandbox);
	if (supervisor->watchdog->out_of_time)
		spawner_stop(supervisor->spawner);
	if (!(watched->revents & POLLHUP))
		return;
	watched->fd = -EBADF;
	if (supervisor->watchdog->has_limits) {
		log_notice("the watchdog that keeps the limits has died, so the sandbox ends");
		supervisor->sandbox->backend->kill(supervisor->sandbox);
	}
}

/*
 * Waking for each allowed exec or connect would cost more than checking it. So after such an event
 * the next ones gather for a moment, unless something else happens.
 */
static void let_events_gather(const struct backend_sandbox *sandbox, struct pollfd watched[WATCHES])
{
	watched[WATCH_BACKEND] = (struct pollfd){.fd = sandbox->command, .events = POLLIN};
	poll(watched, WATCH_BACKEND + 1, GATHER_MS);
}

/* Returns whether there are more. *ret_only_allowed says that there were some, and no refusal. */
static bool take_events(const struct supervisor *supervisor, bool *ret_only_allowed)
{
	const uint64_t *counts = supervisor->log->verdicts;
	uint64_t allowed = counts[VERDICT_ALLOW],
		 refused = counts[VERDICT_DENY] + counts[VERDICT_WOULD_DENY];
	bool more = supervisor->sandbox->backend->dispatch(supervisor->sandbox);

	*ret_only_allowed = !more && counts[VERDICT_ALLOW] > allowed &&
	                    counts[VERDICT_DENY] + counts[VERDICT_WOULD_DENY] == refused;
	return more;
}

int supervise(const struct supervisor *supervisor)
{
	struct backend_sandbox *sandbox = supervisor->sandbox;
	struct pollfd watched[WATCHES] = {
		[WATCH_SIGNALS] = {.fd = supervisor->signals, .events = POLLIN},
		[WATCH_CONTROL] = {.fd = supervisor->control->fd, .events = POLLIN},
		[WATCH_NAME] = {.fd = supervisor->control->name_fd, .events = POLLIN},
		[WATCH_OWNER] = {.fd = supervisor->options->lasting ? supervisor->options->owner
	                                                            : -EBADF,
	                         .events = POLLIN},
		[WATCH_QUESTIONS] = {.fd = questions_fd(supervisor->control->questions),
	                             .events = POLLIN},
		[WATCH_WATCHDOG] = {.fd = supervisor->watchdog->socket, .events = POLLIN},
	};
	bool proxy_died = false, more_events = false, only_allowed = false;
	int status = -EAGAIN;

	while (status < 0) {
		int timeout;

		/* A grant replaces the proxy, and with it this descriptor. */
		watched[WATCH_PROXY].fd = proxy_died ? -EBADF : sandbox->proxy->control;
		watched[WATCH_CHECKED] =
			(struct pollfd){.fd = supervisor->checked->socket, .events = POLLIN};
		if (TAKE_AS(only_allowed, false))
			let_events_gather(sandbox, watched);
		timeout = sandbox->backend->watch(sandbox, watched + WATCH_BACKEND);
		if (poll(watched, WATCHES, more_events ? 0 : timeout) < 0)
			continue;
		more_events = take_events(supervisor, &only_allowed);
		if (watched[WATCH_PROXY].revents) {
			log_notice("the proxy has died, so no name can be reached");
			proxy_died = true;
		}
		if (watched[WATCH_WATCHDOG].revents)
			on_watchdog(supervisor, &watched[WATCH_WATCHDOG]);
		if (watched[WATCH_CONTROL].revents)
			control_serve(supervisor->control, supervisor->control->fd);
		if (watched[WATCH_NAME].revents)
			control_serve(supervisor->control, supervisor->control->name_fd);
		if (watched[WATCH_QUESTIONS].revents)
			questions_serve(supervisor->control->questions);
		if (watched[WATCH_OWNER].revents)
			sandbox->backend->kill(sandbox);
		if (watched[WATCH_CHECKED].revents)
			checked_server_serve(supervisor->checked);
		audit_writer_flush(&supervisor->log->writer);
		if (watched[WATCH_SIGNALS].revents)
			forward_signals(supervisor);
		status = check_command(supervisor);
	}
	watchdog_read(supervisor->watchdog, sandbox);
	if (!supervisor->watchdog->out_of_time)
		return status;
	await_grace_period(supervisor);
	return EXIT_TIME_LIMIT;
}
