// SPDX-License-Identifier: GPL-2.0-only
/*
 * The command has a process group of its own in the monitor's session. The kernel would discard the
 * terminal's stop signals for a group whose parent is in another session.
 */

#include "spawner/monitor.h"

#include "base/file.h"
#include "base/log.h"
#include "base/message.h"
#include "spawner/protocol.h"
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#define MAX_TEXTS (64 << 20)

struct monitor {
	int channel;
	int master, terminal; /* negative if the caller has no terminal */
	pid_t command;
	sigset_t forwarded; /* the signals that the caller has passed on */
};

static void report(const struct monitor *monitor, struct spawn_message message)
{
	/* A rootless sandbox may call write() directly, whereas send() waits for the gate. */
	if (write(monitor->channel, &message, sizeof(message)) < 0)
		shutdown(monitor->channel, SHUT_RDWR);
}

/* The sandbox makes the terminal itself, so that it counts as its own and can be opened by name. */
static int open_terminal(struct monitor *monitor, const struct spawn_request *request)
{
	const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
	const struct spawn_message message = {.type = SPAWN_TERMINAL};

	monitor->master = open("/dev/ptmx", flags);
	if (monitor->master < 0 || unlockpt(monitor->master) < 0)
		return last_error();
	monitor->terminal = open(ptsname(monitor->master) ?: "", flags);
	if (monitor->terminal < 0 || ioctl(monitor->terminal, TIOCSCTTY, 0) < 0 ||
	    tcsetattr(monitor->terminal, TCSANOW, &request->terminal) < 0 ||
	    ioctl(monitor->terminal, TIOCSWINSZ, &request->window) < 0)
		return last_error();
	return message_send(monitor->channel, &message, sizeof(message), &monitor->master, 1, 0);
}

static void set_foreground(const struct monitor *monitor, pid_t group)
{
	if (monitor->terminal >= 0)
		tcsetpgrp(monitor->terminal, group);
}

static int set_streams(const struct monitor *monitor, const struct spawn_request *request,
                       const struct ancillary_data *passed)
{
	size_t next = 1;

	for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
		int source = monitor->terminal;

		if (request->streams[fd] == STREAM_PASSED)
			source = next < passed->count ? passed->fds[next++] : -EBADF;
		if (request->streams[fd] == STREAM_CLOSED ? close(fd) < 0 : dup2(source, fd) < 0)
			return last_error();
	}
	return 0;
}

static int read_texts(const struct spawn_request *request, int fd, strings *out)
{
	size_t size;
	char *bytes;
	int r = fd_read(fd, MAX_TEXTS, &bytes, &size);

	if (r < 0)
		return r;
	for (size_t at = 0; at < size; at += strlen(bytes + at) + 1)
		vec_push(out, xstrdup(bytes + at));
	free(bytes);
	return request->arguments && out->count == 1UL + request->arguments + request->variables
	               ? 0
	               : -EBADMSG;
}

static int enter_directory(const char *path)
{
	_cleanup_free_ char *directory = NULL;

	if (chdir(*path ? path : ".") < 0)
		return log_error(errno, "cannot enter %s: %m", path);
	directory = *path ? getcwd(NULL, 0) : NULL;
	return directory ? setenv("PWD", directory, 1) : 0;
}

static void reset_signals(uint64_t ignored)
{
	sigset_t none;

	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, ignored >> (number - 1) & 1 ? SIG_IGN : SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Runs in the child, and returns only on failure. */
static int become_command(const struct monitor *monitor, const struct spawn_request *request,
                          const struct ancillary_data *passed)
{
	_cleanup_(strings_clear) strings texts = {};
	char **variables;
	int r;

	setpgid(0, 0);
	if (request->in_foreground)
		set_foreground(monitor, getpid());
	if (set_streams(monitor, request, passed) < 0)
		return EXIT_CORDON;
	r = read_texts(request, passed->fds[0], &texts);
	if (r < 0) {
		log_message(r, "cannot read the command: %m");
		return EXIT_CORDON;
	}
	vec_push(&texts, NULL);
	if (enter_directory(texts.items[0] ?: "") < 0)
		return EXIT_CORDON;
	variables = texts.items + 1 + request->arguments;
	for (char **variable = variables; *variable; variable++)
		putenv(TAKE_PTR(*variable));
	umask(request->umask);
	reset_signals(request->ignored_signals);
	execvp(texts.items[1], texts.items + 1);
	r = log_error(errno, "%s: %m", texts.items[1]);
	return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int start_command(struct monitor *monitor)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data passed = {};
	struct spawn_request request;
	int r;

	if (message_receive(monitor->channel, &request, sizeof(request), &passed, 0) !=
	            sizeof(request) ||
	    !passed.count)
		return -EBADMSG;
	r = request.has_terminal ? open_terminal(monitor, &request) : 0;
	if (r < 0)
		return r;
	monitor->command = fork();
	if (monitor->command < 0)
		return last_error();
	if (!monitor->command)
		_exit(become_command(monitor, &request, &passed));
	/* The caller may send a signal for the group before the child has made it. */
	setpgid(monitor->command, monitor->command);
	return 0;
}

/* The monitor is a subreaper. So the children of each process that it kills become its own. */
static void kill_descendants(const struct monitor *monitor)
{
	_cleanup_free_ char *path = xformat("/proc/self/task/%d/children", getpid());
	bool found = true;

	kill(-monitor->command, SIGKILL);
	while (found) {
		_cleanup_free_ char *children = NULL;
		char *rest;

		found = false;
		if (file_read(path, MAX_TEXTS, &children, NULL) < 0)
			return;
		rest = children;
		for (pid_t pid; (pid = (pid_t)strtol(rest, &rest, 10)) > 0;)
			found |= kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, __WALL) == pid;
	}
}

static struct spawn_message exit_message(int status)
{
	struct rusage usage = {};
	struct timeval cpu;

	getrusage(RUSAGE_CHILDREN, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
	return (struct spawn_message){
		.type = SPAWN_EXITED,
		.value =
			WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status),
		.cpu_milliseconds = cpu.tv_sec * 1000 + cpu.tv_usec / 1000,
		.peak_memory = (uint64_t)usage.ru_maxrss * 1024,
	};
}

/* Returns true once the command has ended. */
static bool reap(const struct monitor *monitor, int *ret_status)
{
	int status;

	for (pid_t pid;
	     (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WALL)) > 0;) {
		if (pid != monitor->command)
			continue;
		if (WIFCONTINUED(status)) {
			report(monitor, (struct spawn_message){.type = SPAWN_CONTINUED});
			continue;
		}
		/* When the monitor exits, the kernel hangs up on the group in the foreground. */
		set_foreground(monitor, getpid());
		if (!WIFSTOPPED(status)) {
			*ret_status = status;
			return true;
		}
		report(monitor,
		       (struct spawn_message){.type = SPAWN_STOPPED, .value = WSTOPSIG(status)});
	}
	return false;
}

static void resize_terminal(const struct monitor *monitor, uint32_t size)
{
	struct winsize window;

	if (ioctl(monitor->master, TIOCGWINSZ, &window) < 0 ||
	    (window.ws_row == size >> 16 && window.ws_col == (uint16_t)size))
		return;
	window = (struct winsize){.ws_row = size >> 16, .ws_col = (uint16_t)size};
	ioctl(monitor->master, TIOCSWINSZ, &window);
	/* Linux sends this too, and gVisor does not. */
	if (tcgetpgrp(monitor->terminal) > 0)
		kill(-tcgetpgrp(monitor->terminal), SIGWINCH);
}

/* Returns false if the command is to be killed. */
static bool serve_caller(struct monitor *monitor)
{
	struct spawn_message message;

	if (read(monitor->channel, &message, sizeof(message)) != sizeof(message) ||
	    message.type == SPAWN_KILL)
		return false;
	if (message.type == SPAWN_CONTINUE) {
		if (message.value)
			set_foreground(monitor, monitor->command);
		kill(-monitor->command, SIGCONT);
	} else if (message.type == SPAWN_RESIZE) {
		resize_terminal(monitor, message.value);
	} else {
		sigaddset(&monitor->forwarded, message.value);
		kill(message.type == SPAWN_SIGNAL ? monitor->command : -monitor->command,
		     message.value);
	}
	return true;
}

/* Returns the command's wait status. */
static int await_command(struct monitor *monitor, int signals)
{
	struct pollfd watched[] = {{.fd = signals, .events = POLLIN},
	                           {.fd = monitor->channel, .events = POLLIN}};
	int status = W_EXITCODE(0, SIGKILL);

	sigaddset(&monitor->forwarded, SIGKILL);
	while (poll(watched, ELEMENTS(watched), -1) > 0 || errno == EINTR) {
		struct signalfd_siginfo signal;

		if (read(signals, &signal, sizeof(signal)) > 0 && reap(monitor, &status))
			break;
		if (watched[1].revents && !serve_caller(monitor))
			break;
	}
	/* A command that its caller has ended leaves nothing behind. */
	if (WIFSIGNALED(status) && sigismember(&monitor->forwarded, WTERMSIG(status)))
		kill_descendants(monitor);
	return status;
}

/* A background process would die of SIGPIPE, or block, if nobody read what it prints. */
static void discard_output(struct monitor *monitor)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data pipes = {};
	struct pollfd watched[STANDARD_STREAMS];
	struct spawn_message message;
	nfds_t count = 0;

	closep(&monitor->terminal);
	/* A command can end of its caller's death, before the monitor has seen that. */
	do {
		if (message_receive(monitor->channel, &message, sizeof(message), &pipes, 0) <= 0 ||
		    message.type == SPAWN_KILL) {
			kill_descendants(monitor);
			return;
		}
	} while (message.type != SPAWN_DONE);
	signal(SIGCHLD, SIG_IGN);
	if (monitor->master >= 0)
		watched[count++] = (struct pollfd){.fd = monitor->master, .events = POLLIN};
	for (size_t i = 0; i < pipes.count && count < ELEMENTS(watched); i++)
		watched[count++] = (struct pollfd){.fd = pipes.fds[i], .events = POLLIN};
	while (count && poll(watched, count, -1) > 0) {
		static char bytes[1 << 16];

		for (nfds_t i = 0; i < count; i++)
			if (watched[i].revents && read(watched[i].fd, bytes, sizeof(bytes)) <= 0)
				watched[i--] = watched[--count];
	}
}

int monitor_main(int channel)
{
	struct monitor monitor = {.channel = channel, .master = -EBADF, .terminal = -EBADF};
	_cleanup_close_ int signals = -EBADF;
	sigset_t child_signal;
	int r;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&monitor.forwarded);
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	signals = signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK);
	r = signals < 0 || setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0
	            ? last_error()
	            : start_command(&monitor);
	if (r < 0) {
		report(&monitor, (struct spawn_message){.type = SPAWN_FAILED, .value = -r});
		return EXIT_CORDON;
	}
	report(&monitor, exit_message(await_command(&monitor, signals)));
	discard_output(&monitor);
	return EXIT_SUCCESS;
}
