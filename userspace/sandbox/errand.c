// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/errand.h"

#include "base/file.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#define MAX_OUTPUT (4 << 20)

struct errand {
	deputy_fn *work;
	void *context;
	int output;
};

static int prepare(void *context)
{
	const struct errand *errand = context;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(ERRAND_SECONDS);
	/* With no terminal, and none of the caller's streams, it has nothing of root's to misuse.
	 */
	if (setsid() < 0 || fds_detach_streams(STDERR_FILENO) < 0 ||
	    (errand->output >= 0 && dup2(errand->output, STDOUT_FILENO) < 0))
		return last_error();
	return 0;
}

static int carry_out(void *context)
{
	const struct errand *errand = context;

	return errand->work(errand->context);
}

int errand_run(const struct user *user, deputy_fn *work, void *context, char **ret_output)
{
	/* Not a pipe, which whatever the program leaves running would hold open. */
	_cleanup_close_ int output = ret_output ? memfd_create("errand", MFD_CLOEXEC) : -EBADF;
	struct deputy deputy = {user->uid == geteuid() ? NULL : user, prepare, carry_out,
	                        &(struct errand){work, context, output}};
	int r = ret_output && output < 0 ? last_error()
	                                 : deputy_start(&deputy) ?: deputy_wait(&deputy);

	if (r > 0)
		return r == EXIT_SIGNALLED + SIGALRM ? -ETIME : -ECHILD;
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
