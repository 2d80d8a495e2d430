// SPDX-License-Identifier: GPL-2.0-only

#include "spawner/spawner.h"

#include "base/file.h"
#include "base/message.h"
#include "spawner/monitor.h"
#include "spawner/protocol.h"
#include <signal.h>
#include <sys/prctl.h>

int spawner_main(void)
{
	_cleanup_close_ int run = -EBADF;
	sigset_t all;

	/* A stray `pkill` in the sandbox must not end it, nor a signal from the terminal. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	signal(SIGCHLD, SIG_IGN);
	setsid();
	prctl(PR_SET_NAME, SPAWNER_PROGRAM);
	run = fcntl(SPAWNER_SOCKET, F_DUPFD_CLOEXEC, STANDARD_STREAMS);
	if (run < 0 || close_range(STDIN_FILENO, STDERR_FILENO, 0) < 0 ||
	    open("/dev/null", O_RDWR) != STDIN_FILENO || dup(STDIN_FILENO) < 0 ||
	    dup(STDIN_FILENO) < 0)
		return EXIT_CORDON;
	for (;;) {
		_cleanup_(ancillary_data_clear) struct ancillary_data channel = {};

		if (message_receive(run, &(char){0}, 1, &channel, 0) <= 0)
			return EXIT_SUCCESS;
		/* If the fork fails, `cordon exec` finds its socket closed. */
		if (channel.count == 1 && fork() == 0) {
			closep(&run);
			_exit(monitor_main(channel.fds[0]));
		}
	}
}
