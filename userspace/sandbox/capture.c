// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fetches bytes as the sandbox's user. Unlike an errand's, the output is bounded while it comes and
 * may hold anything, and Ctrl-C ends the wait.
 */

#include "sandbox/credentials.h"

#include "base/file.h"
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

/* Long enough for someone to unlock a password manager. */
#define PATIENCE_SECONDS 120
#define EXIT_CANNOT_RUN 126

struct task {
	const struct user *user;
	const char *path;                            /* to read, */
	char *const *arguments, *const *environment; /* or with these, to execute */
	size_t limit;
};

/* Returns a positive errno, which becomes the exit status. */
static int copy_out(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;
	char chunk[1 << 14];
	ssize_t got;

	if (fd < 0 || fstat(fd, &status) < 0)
		return errno;
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? EISDIR : EBADFD;
	while ((got = read(fd, chunk, sizeof(chunk))) > 0)
		if (write(STDOUT_FILENO, chunk, got) != got)
			return EIO;
	return got < 0 ? errno : 0;
}

/* Standard error goes nowhere: a program that fails may print what it was about to hand over. */
static int carry_out(const struct task *task, int output)
{
	sigset_t none;
	int r = fds_detach_streams(STDERR_FILENO);

	sigemptyset(&none);
	/* It may prompt on its own user's terminal, but gets no hold on root's. */
	if (task->user->uid != geteuid() && setsid() < 0)
		r = last_error();
	if (r < 0 || dup2(output, STDOUT_FILENO) < 0 || chdir("/") < 0 ||
	    fds_close_others(&(int){STDOUT_FILENO}, 1) < 0 || user_become(task->user) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return task->arguments ? EXIT_CANNOT_RUN : EPERM;
	if (!task->arguments)
		return copy_out(task->path);
	execve(task->path, task->arguments, task->environment);
	return EXIT_CANNOT_RUN;
}

/* Until the child ends, not its output: an agent that it has started may keep that open. */
static int collect(pid_t child, int output, char *text, size_t limit, size_t *ret_size)
{
	_cleanup_close_ int ended = (int)syscall(SYS_pidfd_open, child, 0), signals = -EBADF;
	time_t deadline = time(NULL) + PATIENCE_SECONDS;
	struct pollfd watched[3];
	sigset_t fatal;

	/* `run` keeps signals waiting for the command. These are only looked at. */
	sigemptyset(&fatal);
	sigaddset(&fatal, SIGINT);
	sigaddset(&fatal, SIGTERM);
	signals = signalfd(-1, &fatal, SFD_CLOEXEC);
	if (ended < 0 || signals < 0)
		return last_error();
	watched[0] = (struct pollfd){output, POLLIN};
	watched[1] = (struct pollfd){ended, POLLIN};
	watched[2] = (struct pollfd){signals, POLLIN};

	for (*ret_size = 0; time(NULL) < deadline;) {
		ssize_t got;

		if (poll(watched, ELEMENTS(watched), 1000) < 0 || watched[2].revents)
			return -EINTR;
		while ((got = read(output, text + *ret_size, limit + 1 - *ret_size)) > 0)
			if ((*ret_size += got) > limit)
				return -EFBIG;
		if (watched[1].revents)
			return 0;
		if (!got)
			watched[0].fd = -EBADF;
	}
	return -ETIMEDOUT;
}

static int capture(const struct task *task, char **ret, size_t *ret_size)
{
	_cleanup_(secret_freep) char *text = xcalloc(task->limit + 2, 1);
	_cleanup_close_ int output = -EBADF;
	int ends[2], status, r;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	output = ends[0];
	child = fcntl(output, F_SETFL, O_NONBLOCK) < 0 ? -1 : fork();
	if (!child)
		_exit(carry_out(task, ends[1]));
	closep(&ends[1]);
	if (child < 0)
		return last_error();

	r = collect(child, output, text, task->limit, ret_size);
	if (r < 0)
		kill(child, SIGKILL);
	if (waitpid(child, &status, 0) < 0)
		return last_error();
	r = r ?: WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	if (!r)
		*ret = TAKE_PTR(text);
	return r;
}

int capture_file(const struct user *user, const char *path, size_t limit, char **ret,
                 size_t *ret_size)
{
	int r = capture(&(struct task){user, path, .limit = limit}, ret, ret_size);

	return r > 0 ? -r : r;
}

int capture_output(const struct user *user, char *const *arguments, char *const *environment,
                   size_t limit, char **ret, size_t *ret_size)
{
	return capture(&(struct task){user, arguments[0], arguments, environment, limit}, ret,
	               ret_size);
}
