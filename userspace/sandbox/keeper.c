// SPDX-License-Identifier: GPL-2.0-only
/*
 * The keeper is a copy of `run` that only waits for it to die, and then ends the sandbox in its
 * place. If both are killed, the sandbox stays confined until the next run sweeps it away.
 */

#include "sandbox/session.h"

#include "base/file.h"
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static _Noreturn void keep(struct session *session, int line, int command, pid_t run)
{
	struct pollfd watched[] = {{line, POLLIN}, {command, POLLIN}};

	closep(&session->keeper_line);
	closep(&session->launcher.channel);
	setsid();
	prctl(PR_SET_NAME, "cordon-keeper");
	fds_detach_streams(STDERR_FILENO);

	while (!watched[0].revents) {
		poll(watched, ELEMENTS(watched), -1);
		/* `run` stops when the command does, but may not be there to see it go on and end.
		 */
		if (watched[1].revents && getppid() == run)
			kill(run, SIGCONT);
		if (watched[1].revents)
			watched[1].fd = -1;
	}
	session_finish(session, -1);
	lease_release(&session->lease);
	_exit(EXIT_SUCCESS);
}

int keeper_start(struct session *session)
{
	_cleanup_close_ int command = (int)syscall(SYS_pidfd_open, session->launcher.pid, 0);
	pid_t run = getpid();
	int ends[2];

	if (command < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return log_error(errno, "cannot start the keeper: %m");
	session->keeper_line = ends[1];
	session->keeper = fork();
	if (!session->keeper)
		keep(session, ends[0], command, run);
	closep(&ends[0]);
	return session->keeper < 0 ? log_error(errno, "cannot start the keeper: %m") : 0;
}

void keeper_dismiss(struct session *session)
{
	if (session->keeper > 0 && kill(session->keeper, SIGKILL) == 0)
		waitpid(session->keeper, NULL, 0);
	closep(&session->keeper_line);
}
