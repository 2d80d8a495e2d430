// SPDX-License-Identifier: GPL-2.0-only

#include "run/watchdog.h"

#include "base/file.h"
#include "base/process.h"
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define GRACE_MS 5000 /* from SIGTERM to SIGKILL */
#define SIZE_CHECK_MS 1000
#define NEVER UINT64_MAX

/* The byte that the watchdog sends to `run`. */
enum alarm {
	ALARM_TIME,
	ALARM_SIZE,
};

struct timers {
	struct backend_sandbox *sandbox;
	const struct watchdog_params *params;
	int run; /* the socket to `run` */
	uint64_t started, deadline, next_size_check;
	bool terminated; /* SIGTERM has been sent, and the deadline is that of the grace period */
};

static void send_alarm(const struct timers *timers, uint8_t alarm)
{
	send(timers->run, &alarm, sizeof(alarm), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void on_deadline(struct timers *timers)
{
	const struct backend *backend = timers->sandbox->backend;

	if (timers->terminated) {
		backend->kill(timers->sandbox);
		timers->deadline = NEVER;
		return;
	}
	send_alarm(timers, ALARM_TIME);
	/* SIGTERM would end the other kernel. Its init sends that signal once the spawner has gone.
	 */
	if (timers->params->spawner >= 0) {
		shutdown(timers->params->spawner, SHUT_RDWR);
		process_signal(timers->params->command, SIGCONT);
	} else {
		backend->terminate(timers->sandbox);
	}
	timers->terminated = true;
	timers->deadline = monotonic_now() + GRACE_MS;
}

/* Adding up the files' sizes is slow, so the checks are spaced to take a tenth of the time at most.
 */
static void check_size(struct timers *timers, const struct overlays *overlays)
{
	uint64_t before = monotonic_now();

	if (overlays_are_too_large(overlays)) {
		send_alarm(timers, ALARM_SIZE);
		timers->sandbox->backend->kill(timers->sandbox);
		timers->next_size_check = NEVER;
	} else {
		timers->next_size_check =
			before + MAX(SIZE_CHECK_MS, 10 * (monotonic_now() - before));
	}
}

/* Returns false if `run` has died instead of sending another limit. */
static bool receive_time_limit(struct timers *timers)
{
	uint64_t milliseconds;

	if (recv(timers->run, &milliseconds, sizeof(milliseconds), MSG_WAITALL) !=
	    sizeof(milliseconds))
		return false;
	if (!timers->terminated)
		timers->deadline = milliseconds ? timers->started + milliseconds : NEVER;
	return true;
}

static _Noreturn void watchdog_main(const struct watchdog_params *params, int socket, pid_t run)
{
	struct pollfd watched[] = {{.fd = socket, .events = POLLIN},
	                           {.fd = params->command, .events = POLLIN}};
	struct timers timers = {
		.sandbox = params->sandbox,
		.params = params,
		.run = socket,
		.started = monotonic_now(),
		.deadline = params->milliseconds ? monotonic_now() + params->milliseconds : NEVER,
		.next_size_check = params->overlays->on_disk ? 0 : NEVER,
	};

	for (size_t i = 0; i < ELEMENTS(params->unwanted_fds); i++)
		close(params->unwanted_fds[i]);
	setsid();
	prctl(PR_SET_NAME, "cordon-watchdog");
	fds_detach_streams(STDERR_FILENO);
	if (params->sandbox->stand_by)
		params->sandbox->stand_by();

	while (!watched[0].revents || receive_time_limit(&timers)) {
		uint64_t now = monotonic_now(), next = MIN(timers.deadline, timers.next_size_check);

		poll(watched, ELEMENTS(watched), next > now ? (int)MIN(next - now, INT32_MAX) : 0);
		if (monotonic_now() >= timers.deadline)
			on_deadline(&timers);
		if (monotonic_now() >= timers.next_size_check)
			check_size(&timers, params->overlays);
		if (!watched[1].revents)
			continue;
		/* `run` stops when the command does. If that was continued alone, `run` still
		 * sleeps. */
		if (getppid() == run)
			kill(run, SIGCONT);
		watched[1].fd = -EBADF;
	}
	params->clean_up(params->context);
	_exit(EXIT_SUCCESS);
}

int watchdog_start(struct watchdog *watchdog, const struct watchdog_params *params)
{
	pid_t run = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot start the watchdog: %m");
	watchdog->socket = ends[1];
	watchdog->has_limits = params->milliseconds || params->overlays->on_disk;
	watchdog->pid = fork();
	if (!watchdog->pid) {
		closep(&watchdog->socket);
		watchdog_main(params, ends[0], run);
	}
	closep(&ends[0]);
	return watchdog->pid < 0 ? log_error(errno, "cannot start the watchdog: %m") : 0;
}

void watchdog_read(struct watchdog *watchdog, struct backend_sandbox *sandbox)
{
	uint8_t alarm;

	while (recv(watchdog->socket, &alarm, sizeof(alarm), MSG_DONTWAIT) > 0) {
		watchdog->out_of_time |= alarm == ALARM_TIME;
		watchdog->out_of_room |= alarm == ALARM_SIZE;
		backend_report_limit(sandbox, alarm == ALARM_TIME ? "time" : "size");
	}
}

int watchdog_set_time_limit(struct watchdog *watchdog, uint64_t milliseconds)
{
	if (watchdog->out_of_time)
		return log_error(ETIME, "the time is up, and the sandbox is ending");
	if (send(watchdog->socket, &milliseconds, sizeof(milliseconds), MSG_NOSIGNAL) < 0)
		return log_error(errno, "cannot reach the watchdog: %m");
	watchdog->has_limits |= milliseconds > 0;
	return 0;
}

void watchdog_stop(struct watchdog *watchdog)
{
	if (watchdog->pid > 0 && kill(watchdog->pid, SIGKILL) == 0)
		waitpid(watchdog->pid, NULL, 0);
	closep(&watchdog->socket);
}
