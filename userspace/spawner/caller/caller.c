// SPDX-License-Identifier: GPL-2.0-only
/*
 * To whoever started it, `cordon exec` is the command: it passes signals on, and stops when that
 * stops. All that arrives on the channel may be forged by the sandbox. That can give a wrong
 * status, as tracing the command could, but nothing more.
 */

#include "spawner/caller/caller.h"

#include "base/file.h"
#include "base/log.h"
#include "base/message.h"
#include "base/process.h"
#include "spawner/caller/terminal.h"
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <time.h>

#define GRACE_MS 5000 /* from SIGTERM to SIGKILL */
#define KILL_MS 2000  /* from SIGKILL until the monitor is no longer waited for */
#define NEVER UINT64_MAX
#define OUTPUTS 2

/* No pipe holds more than this by default, and no terminal as much. */
#define MAX_BUFFERED (1 << 20)

struct exec {
	const struct exec_options *options;
	int channel, signals;
	bool is_isolated;
	struct input_relay input;
	struct relay outputs[OUTPUTS];
	int pipes[OUTPUTS]; /* that those read */
	struct terminal terminal;
	bool wants_terminal; /* the command is to have the keys while `exec` is in the foreground */
	uint64_t deadline;
	int deadlines_passed;
	int status; /* negative while the command runs */
	uint64_t cpu_milliseconds, peak_memory;
};

static void exec_clear(struct exec *exec)
{
	terminal_clear(&exec->terminal);
	input_relay_close(&exec->input);
	for (int i = 0; i < OUTPUTS; i++) {
		relay_close(&exec->outputs[i]);
		closep(&exec->pipes[i]);
	}
	closep(&exec->channel);
	closep(&exec->signals);
}

static void tell_monitor(const struct exec *exec, enum spawn_message_type type, int value)
{
	struct spawn_message message = {.type = type, .value = value};

	message_send(exec->channel, &message, sizeof(message), NULL, 0, MSG_DONTWAIT);
}

/* Returns a memfd. */
static int write_texts(const struct exec *exec, struct spawn_request *request)
{
	const struct exec_options *options = exec->options;
	_cleanup_free_ char *bytes = NULL;
	size_t size;
	FILE *out = must(open_memstream(&bytes, &size));

	fprintf(out, "%s%c", options->directory ?: "", 0);
	for (; options->arguments[request->arguments]; request->arguments++)
		fprintf(out, "%s%c", options->arguments[request->arguments], 0);
	if (request->has_terminal && getenv("TERM")) {
		fprintf(out, "TERM=%s%c", getenv("TERM"), 0);
		request->variables++;
	}
	for_each(variable, &options->variables)
		fprintf(out, "%s%c", *variable, 0);
	request->variables += options->variables.count;
	must(fclose(out) == 0 ? bytes : NULL);
	return memfd_with(bytes, size);
}

static bool are_same_file(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* Returns the descriptor that the command gets in place of the caller's stream. */
static int open_stream(struct exec *exec, int fd, const struct ancillary_data *earlier)
{
	struct stat status;
	int ends[2], r;

	if (fstat(fd, &status) < 0)
		return last_error();
	/* The sandbox could open the caller's pipe again for writing, and feed its next reader. */
	if (fd == STDIN_FILENO && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
		return input_relay_open(&exec->input, fd, S_ISSOCK(status.st_mode));
	/* One pipe for both outputs keeps their order. */
	if (fd == STDIN_FILENO ||
	    (fd == STDERR_FILENO && exec->pipes[0] >= 0 && are_same_file(STDOUT_FILENO, fd))) {
		r = fcntl(fd ? earlier->fds[earlier->count - 1] : fd, F_DUPFD_CLOEXEC, 0);
		return r < 0 ? last_error() : r;
	}
	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	exec->pipes[fd - 1] = ends[0];
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	relay_open(&exec->outputs[fd - 1], ends[0], fd);
	exec->outputs[fd - 1].limit = exec->options->output_limit;
	return ends[1];
}

static uint64_t ignored_signals(void)
{
	uint64_t ignored = 0;

	for (int number = 1; number < SIGRTMIN; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			ignored |= 1ULL << (number - 1);
	}
	return ignored;
}

static int send_request(struct exec *exec, struct spawn_request *request, uid_t user)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data passed = {};
	int r = write_texts(exec, request);

	if (r < 0)
		return r;
	passed.fds[passed.count++] = r;
	for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
		/* main() has marked the streams that were closed. */
		if (request->streams[fd] == STREAM_TERMINAL || fcntl(fd, F_GETFD) == FD_CLOEXEC)
			continue;
		r = open_stream(exec, fd, &passed);
		if (r < 0)
			return r;
		passed.fds[passed.count++] = r;
		request->streams[fd] = STREAM_PASSED;
		/* Only its owner can open a pipe again, as /dev/stdout for example. */
		if (!geteuid() && (fd || exec->input.to >= 0) && fchown(r, user, -1) < 0)
			return last_error();
	}
	request->umask = umask(0);
	umask(request->umask);
	request->ignored_signals = ignored_signals();
	return message_send(exec->channel, request, sizeof(*request), passed.fds, passed.count, 0);
}

static void resize_terminal(const struct exec *exec)
{
	struct winsize window;

	if (ioctl(exec->terminal.output, TIOCGWINSZ, &window) == 0)
		tell_monitor(exec, SPAWN_RESIZE,
		             (int)((unsigned)window.ws_row << 16 | window.ws_col));
}

/* The window may have changed while another job had the terminal. */
static bool take_terminal(struct exec *exec)
{
	if (!terminal_take(&exec->terminal))
		return false;
	resize_terminal(exec);
	return true;
}

static void continue_command(struct exec *exec)
{
	tell_monitor(exec, SPAWN_CONTINUE, exec->wants_terminal && take_terminal(exec));
}

static bool has_news(const struct exec *exec)
{
	return poll(&(struct pollfd){.fd = exec->channel, .events = POLLIN}, 1, 0) > 0;
}

/* The kernel can send the channel's signal late, for a message that has been read already. */
static bool was_continued_by_channel(void)
{
	siginfo_t signal;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCONT);
	return sigtimedwait(&set, &signal, &(struct timespec){}) > 0 && signal.si_code == POLL_IN;
}

/* Returns once this process is continued. The kernel does that at any news from the monitor. */
static void stop_like(struct exec *exec, int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	terminal_release(&exec->terminal);
	fcntl(exec->channel, F_SETOWN, getpid());
	fcntl(exec->channel, F_SETSIG, SIGCONT);
	fcntl(exec->channel, F_SETFL, O_ASYNC);
	do {
		/* The caller's terminal was raw, so the rest of its job has not seen the key. */
		if (!has_news(exec))
			kill(TAKE_AS(exec->terminal.typed_signal, 0) == SIGTSTP ? 0 : getpid(),
			     number);
		sigprocmask(SIG_UNBLOCK, &set, NULL);
		sigprocmask(SIG_BLOCK, &set, NULL);
	} while (was_continued_by_channel() && !has_news(exec));
	fcntl(exec->channel, F_SETFL, 0);
}

/* Copies what the command has printed so far. Background processes may print without end. */
static void flush_outputs(struct exec *exec)
{
	struct relay *relays[] = {&exec->outputs[0], &exec->outputs[1], &exec->terminal.screen};

	for (size_t i = 0; i < ELEMENTS(relays); i++) {
		struct relay *relay = relays[i];
		uint64_t end = relay->read + MAX_BUFFERED;

		while (!relay_is_empty(relay) || (relay->from >= 0 && relay->read < end)) {
			struct pollfd watched[] = {relay_watch(relay),
			                           {.fd = exec->signals, .events = POLLIN}};
			bool reading = relay_is_empty(relay);
			struct signalfd_siginfo signal;

			/* A reader that stalls must not make `exec` deaf to signals. */
			if (!reading && poll(watched, ELEMENTS(watched), -1) > 0 &&
			    !watched[0].revents) {
				if (read(exec->signals, &signal, sizeof(signal)) > 0 &&
				    signal.ssi_signo != SIGWINCH && signal.ssi_signo != SIGCONT)
					return;
				continue;
			}
			if (!(i < OUTPUTS ? relay_step(relay)
			                  : terminal_step_screen(&exec->terminal)) &&
			    reading)
				break;
		}
	}
}

static void on_stop(struct exec *exec, int number)
{
	bool needs_terminal = number == SIGTTIN || number == SIGTTOU;

	exec->wants_terminal |= needs_terminal;
	/* What has been read for the screen was prepared for the terminal's present mode. */
	flush_outputs(exec);
	if (!needs_terminal || !take_terminal(exec))
		stop_like(exec, needs_terminal || number == SIGTSTP ? number : SIGSTOP);
	/* If something in the sandbox has continued the command, it may have stopped it again. */
	if (!has_news(exec))
		continue_command(exec);
	else if (exec->wants_terminal)
		take_terminal(exec);
}

static void read_channel(struct exec *exec)
{
	struct ancillary_data ancillary;
	struct spawn_message message;

	if (message_receive(exec->channel, &message, sizeof(message), &ancillary, 0) !=
	    sizeof(message)) {
		exec->status = EXIT_SIGNALLED + SIGKILL;
	} else if (message.type == SPAWN_TERMINAL && ancillary.count == 1 &&
	           terminal_attach(&exec->terminal, ancillary.fds[0], exec->is_isolated) >= 0) {
		ancillary.count = 0;
		if (exec->wants_terminal)
			take_terminal(exec);
	} else if (message.type == SPAWN_STOPPED && !exec->deadlines_passed) {
		on_stop(exec, message.value);
	} else if (message.type == SPAWN_FAILED) {
		log_message(message.value & 0xff, "cannot start the command: %m");
		exec->status = EXIT_CORDON;
	} else if (message.type == SPAWN_EXITED) {
		exec->status = message.value & 0xff;
		exec->cpu_milliseconds = MIN(message.cpu_milliseconds, INT64_MAX);
		exec->peak_memory = MIN(message.peak_memory, INT64_MAX);
	}
	close_untrusted(ancillary.fds, ancillary.count);
}

static void forward_signals(struct exec *exec)
{
	struct signalfd_siginfo signal;

	while (read(exec->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		int number = (int)signal.ssi_signo;
		/* What a terminal sends is for the whole job, and so is a request to stop. */
		bool for_group = signal.ssi_code > 0 || number == SIGTSTP;

		if (number == SIGWINCH && exec->terminal.master >= 0)
			resize_terminal(exec);
		else if (number != SIGCONT && number != SIGCHLD &&
		         signal.ssi_pid != (uint32_t)getpid())
			tell_monitor(exec, for_group ? SPAWN_SIGNAL_GROUP : SPAWN_SIGNAL, number);
	}
}

static void on_deadline(struct exec *exec)
{
	switch (exec->deadlines_passed++) {
	case 0:
		tell_monitor(exec, SPAWN_SIGNAL_GROUP, SIGTERM);
		tell_monitor(exec, SPAWN_SIGNAL_GROUP, SIGCONT);
		exec->deadline = monotonic_now() + GRACE_MS;
		break;
	case 1:
		tell_monitor(exec, SPAWN_KILL, 0);
		exec->deadline = monotonic_now() + KILL_MS;
		break;
	default:
		exec->status = EXIT_TIME_LIMIT;
	}
}

/* The timer continues this process at the deadline, in case it has stopped with the command. */
static int set_deadline(struct exec *exec, uint64_t milliseconds)
{
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
	struct itimerspec when = {.it_value = {.tv_sec = (time_t)(milliseconds / 1000),
	                                       .tv_nsec = (long)(milliseconds % 1000) * 1000000}};
	timer_t timer;

	/* It repeats, as this process may be about to stop when the first signal comes. */
	when.it_interval.tv_sec = 1;
	exec->deadline = monotonic_now() + milliseconds;
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
	    timer_settime(timer, 0, &when, NULL) < 0)
		return last_error();
	return 0;
}

static void step_output(struct exec *exec, int index)
{
	relay_step(&exec->outputs[index]);
	/* If the caller's reader has gone, the command gets SIGPIPE as it would from that. */
	if (exec->outputs[index].from < 0)
		closep(&exec->pipes[index]);
}

static void await_command(struct exec *exec)
{
	enum {
		CHANNEL,
		SIGNALS,
		INPUT,
		OUTPUT,
		ERRORS,
		KEYS,
		SCREEN
	};

	while (exec->status < 0) {
		struct pollfd watched[] = {
			[CHANNEL] = {.fd = exec->channel, .events = POLLIN},
			[SIGNALS] = {.fd = exec->signals, .events = POLLIN},
			[INPUT] = input_relay_watch(&exec->input),
			[OUTPUT] = relay_watch(&exec->outputs[0]),
			[ERRORS] = relay_watch(&exec->outputs[1]),
			[KEYS] = relay_watch(&exec->terminal.keys),
			[SCREEN] = relay_watch(&exec->terminal.screen),
		};
		uint64_t now = monotonic_now();

		if (now >= exec->deadline) {
			on_deadline(exec);
			continue;
		}
		poll(watched, ELEMENTS(watched), (int)MIN(exec->deadline - now, INT32_MAX));
		if (watched[INPUT].revents)
			input_relay_step(&exec->input, watched[INPUT].revents);
		for (int i = 0; i < OUTPUTS; i++)
			if (watched[OUTPUT + i].revents)
				step_output(exec, i);
		if (watched[KEYS].revents)
			terminal_step_keys(&exec->terminal);
		if (watched[SCREEN].revents)
			terminal_step_screen(&exec->terminal);
		if (watched[SIGNALS].revents)
			forward_signals(exec);
		if (watched[CHANNEL].revents)
			read_channel(exec);
	}
}

static void finish(struct exec *exec)
{
	struct spawn_message message = {.type = SPAWN_DONE};
	int pipes[OUTPUTS];
	size_t count = 0;

	if (exec->deadlines_passed) {
		exec->status = EXIT_TIME_LIMIT;
		message.type = SPAWN_KILL;
	}
	input_relay_close(&exec->input);
	flush_outputs(exec);
	terminal_release(&exec->terminal);
	for (int i = 0; i < OUTPUTS; i++) {
		int error = exec->outputs[i].error;

		if (exec->outputs[i].from >= 0)
			pipes[count++] = exec->pipes[i];
		/* The command has written to a pipe, and cannot know that the disk was full. */
		if (error && error != EPIPE) {
			log_message(error, "cannot write the command's output: %m");
			exec->status = exec->status ?: EXIT_FAILURE;
		}
	}
	message_send(exec->channel, &message, sizeof(message), pipes, count, MSG_DONTWAIT);
	closep(&exec->channel);
	/* The caller's terminal was raw, so a script that runs `exec` has not seen the Ctrl-C. */
	if (exec->terminal.typed_signal == SIGINT && exec->status == EXIT_SIGNALLED + SIGINT)
		kill(0, SIGINT);
}

static int start(struct exec *exec, struct spawn_request *request, uid_t user)
{
	sigset_t all;
	int r;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	exec->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	if (exec->signals < 0)
		return last_error();
	r = exec->options->milliseconds ? set_deadline(exec, exec->options->milliseconds) : 0;
	if (r < 0)
		return r;
	exec->wants_terminal = request->in_foreground;
	return send_request(exec, request, user);
}

struct exec_outcome caller_run(const struct exec_options *options, const struct monitor_link *link)
{
	_cleanup_(exec_clear) struct exec exec = {
		.options = options,
		.channel = link->channel,
		.is_isolated = link->is_isolated,
		.signals = -EBADF,
		.input.to = -EBADF,
		.outputs = {RELAY_NONE, RELAY_NONE},
		.pipes = {-EBADF, -EBADF},
		.deadline = NEVER,
		.status = -1,
	};
	struct spawn_request request = {};
	int r;

	terminal_find(&exec.terminal, !options->without_terminal, &request);
	r = start(&exec, &request, link->user);
	if (r < 0) {
		log_message(r, "cannot start the command: %m");
		return (struct exec_outcome){.status = EXIT_CORDON};
	}
	await_command(&exec);
	finish(&exec);
	return (struct exec_outcome){.status = exec.status,
	                             .timed_out = exec.deadlines_passed,
	                             .cpu_milliseconds = exec.cpu_milliseconds,
	                             .peak_memory = exec.peak_memory};
}
