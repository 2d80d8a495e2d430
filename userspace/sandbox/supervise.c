// SPDX-License-Identifier: GPL-2.0-only
/* To whoever started it, `run` is the command: it passes signals on, and stops when that stops. */

#include "sandbox/session.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define EXIT_SIGNALLED 128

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

/* Returns the command's status, or -EAGAIN while it lives. */
static int handle_signals(pid_t command, int signals)
{
	struct signalfd_siginfo signal;
	int status;

	while (read(signals, &signal, sizeof(signal)) == sizeof(signal))
		if (is_for_command(&signal))
			kill(command, (int)signal.ssi_signo);

	if (waitpid(command, &status, WNOHANG | WUNTRACED) != command)
		return -EAGAIN;
	if (!WIFSTOPPED(status))
		return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
	stop_like(WSTOPSIG(status));
	return -EAGAIN;
}

int supervise(struct session *session, int signals)
{
	struct pollfd watched[] = {
		{signals, POLLIN},
		{session->lease.ring, POLLIN},
		{session->proxy.reports, POLLIN},
	};
	int status = -EAGAIN;

	while (status < 0) {
		if (poll(watched, ELEMENTS(watched), -1) < 0)
			continue;
		witness_drain(&session->witness);
		if (session->witness.proxy_gone && watched[2].fd >= 0) {
			log_notice("the proxy has died, so no name can be reached");
			watched[2].fd = -1;
		}
		if (watched[0].revents)
			status = handle_signals(session->launcher.pid, signals);
	}
	return status;
}
