// SPDX-License-Identifier: GPL-2.0-only
/*
 * A sandbox may open the streams that it was started with again, for as long as it lasts. So its
 * supervisor starts with none of the caller's. Its messages go to a memfd, and are printed from
 * there once it is ready or has failed.
 */

#include "run/detach.h"

#include "base/file.h"
#include "run/control_client.h"
#include <sys/socket.h>

static int supervisor_main(struct plan *plan, struct run_options options, int ready, int messages)
{
	const int keep[] = {ready, options.owner};

	if (setsid() < 0 || fds_detach_streams(STDOUT_FILENO) < 0 ||
	    dup2(messages, STDERR_FILENO) < 0 || fds_close_others(keep, ELEMENTS(keep)) < 0) {
		log_message(errno, "cannot leave the caller's session: %m");
		return EXIT_CORDON;
	}
	options.lasting = true;
	options.ready = ready;
	return run_sandbox(plan, &options);
}

int start_sandbox(struct plan *plan, const struct run_options *options, char ret_id[ID_SIZE])
{
	_cleanup_close_ int messages = memfd_with("", 0), ready = -EBADF;
	ssize_t size;
	int ends[2];
	pid_t pid;

	if (messages < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return log_error(messages < 0 ? messages : errno, "cannot start the sandbox: %m");
	ready = ends[0];
	pid = fork();
	if (!pid)
		_exit(supervisor_main(plan, *options, ends[1], messages));
	closep(&ends[1]);
	if (pid < 0)
		return log_error(errno, "cannot fork: %m");
	size = TEMP_FAILURE_RETRY(recv(ready, ret_id, ID_SIZE, 0));
	control_print_messages(messages);
	return size == ID_SIZE ? 0 : -ECHILD;
}
