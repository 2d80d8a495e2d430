// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/errand.h"

#include "base/file.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#define MAX_OUTPUT (4 << 20)

static int begin(const struct user *user, int output)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(ERRAND_SECONDS);
	/* With no terminal, and none of the caller's streams, it has nothing of root's to misuse.
	 */
	if (setsid() < 0 || fds_detach_streams(STDERR_FILENO) < 0 ||
	    (output >= 0 && dup2(output, STDOUT_FILENO) < 0) ||
	    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return last_error();
	return user->uid == geteuid() ? 0 : user_become(user);
}

static int wait_for(pid_t child, int report)
{
	int status, r = 0;

	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return last_error();
	if (read(report, &r, sizeof(r)) == sizeof(r))
		return r;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
		return -ETIME;
	return status ? -ECHILD : 0;
}

int errand_run(const struct user *user, errand_fn *errand, void *context, char **ret_output)
{
	/* Not a pipe, which whatever the program leaves running would hold open. */
	_cleanup_close_ int output = ret_output ? memfd_create("errand", MFD_CLOEXEC) : -EBADF;
	struct sigaction before;
	int report[2], r;
	pid_t child;

	if ((ret_output && output < 0) || pipe2(report, O_CLOEXEC | O_NONBLOCK) < 0)
		return last_error();
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
	child = fork();
	if (child == 0) {
		r = begin(user, output) ?: errand(context);
		_exit(write(report[1], &r, sizeof(r)) != sizeof(r));
	}
	r = child < 0 ? last_error() : wait_for(child, report[0]);
	sigaction(SIGCHLD, &before, NULL);
	close(report[0]);
	close(report[1]);
	if (r < 0 || !ret_output)
		return r;
	return lseek(output, 0, SEEK_SET) < 0 ? last_error()
	                                      : fd_read(output, MAX_OUTPUT, ret_output, NULL);
}

int errand_make_folders(const char *path)
{
	for (const char *end = path; *end;) {
		_cleanup_free_ char *folder = NULL;

		end = strchrnul(end + 1, '/');
		folder = xstrndup(path, end - path);
		if (access(folder, F_OK) < 0 && mkdir(folder, 0700) < 0 && errno != EEXIST)
			return last_error();
	}
	return 0;
}

int errand_replace_file(int directory, const char *name, const char *text, mode_t mode)
{
	_cleanup_free_ char *temporary = xformat(".cordon-%d-%lx", getpid(), (long)time(NULL));
	int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), r = 0;

	if (fd < 0)
		return last_error();
	if (dprintf(fd, "%s", text) < 0)
		r = last_error();
	if (close(fd) < 0 || (!r && renameat(directory, temporary, directory, name) < 0))
		r = last_error();
	if (r < 0)
		unlinkat(directory, temporary, 0);
	return r;
}
