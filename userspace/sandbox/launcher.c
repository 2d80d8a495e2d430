// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/launcher.h"

#include "base/file.h"
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static bool tell(int channel, int value)
{
	return send(channel, &value, sizeof(value), MSG_NOSIGNAL) == sizeof(value);
}

static bool hear(int channel, int *ret)
{
	return recv(channel, ret, sizeof(*ret), 0) == sizeof(*ret);
}

static int probe(void)
{
	/* This is also the call by which the kernel learns the sandbox's mounts and streams. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || mkdir(PROBE_PATH, 0700) < 0)
		return last_error();
	return 0;
}

static int launch(const struct command *command, int channel, pid_t parent)
{
	int r = fds_close_others(&channel, 1), word;

	if (r < 0 || !hear(channel, &word) || !tell(channel, probe()) || !hear(channel, &word))
		return EXIT_CORDON;
	r = user_become(command->user);
	if (r < 0) {
		log_message(-r, "cannot become %s: %m", command->user->name);
		return EXIT_CORDON;
	}
	/* A change of user clears the signal, so it comes after. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		return EXIT_CORDON;
	if (!command->arguments)
		return EXIT_SUCCESS;

	if (command->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &command->signal_mask, NULL);
	environ = command->environment;
	execvp(command->arguments[0], command->arguments);
	r = log_error(errno, "%s: %m", command->arguments[0]);
	return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int launcher_fork(const struct command *command, struct launcher *ret)
{
	pid_t parent = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(errno, "cannot make a socket: %m");
	ret->channel = ends[0];
	ret->pid = fork();
	if (!ret->pid)
		_exit(launch(command, ends[1], parent));
	closep(&ends[1]);
	return ret->pid < 0 ? log_error(errno, "cannot fork: %m") : 0;
}

int launcher_probe(const struct launcher *launcher)
{
	int result;

	/* A probe that once got through must not make this one fail for another reason. */
	rmdir(PROBE_PATH);
	return tell(launcher->channel, 0) && hear(launcher->channel, &result) ? result : -ECHILD;
}

int launcher_go(struct launcher *launcher)
{
	if (!tell(launcher->channel, 0))
		return log_error(errno, "cannot start the command: %m");
	closep(&launcher->channel);
	return 0;
}

void launcher_clear(struct launcher *launcher)
{
	if (launcher->channel < 0)
		return;
	closep(&launcher->channel);
	if (launcher->pid > 0 && kill(launcher->pid, SIGKILL) == 0)
		waitpid(launcher->pid, NULL, 0);
}
