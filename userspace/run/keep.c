// SPDX-License-Identifier: GPL-2.0-only

#include "run/keep.h"

#include "base/file.h"
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

/* These three stand in for the back end of a sandbox that has no processes. */
static bool dispatch_nothing(struct backend_sandbox *sandbox)
{
	return false;
}

static bool is_outside(const struct backend_sandbox *sandbox, const struct ancillary_data *message)
{
	return backend_sender_is_outside(message);
}

static int end_soon(const struct backend_sandbox *sandbox)
{
	return kill(getpid(), SIGTERM) < 0 ? log_error(errno, "cannot stop: %m") : 0;
}

/* All signals are blocked. Returns at SIGTERM. */
static void serve(struct control_socket *control)
{
	struct pollfd watched[] = {{.events = POLLIN},
	                           {.fd = control->fd, .events = POLLIN},
	                           {.fd = control->name_fd, .events = POLLIN}};
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	watched[0].fd = signalfd(-1, &set, SFD_CLOEXEC);
	while (poll(watched, ELEMENTS(watched), -1) < 0 || !watched[0].revents)
		for (size_t i = 1; i < ELEMENTS(watched); i++)
			if (watched[i].revents)
				control_serve(control, watched[i].fd);
}

static int keeper_main(struct control_socket *control, struct overlays *overlays, const char *id,
                       const char *name)
{
	const struct backend backend = {.name = name,
	                                .dispatch = dispatch_nothing,
	                                .is_outside = is_outside,
	                                .kill = end_soon};
	struct backend_sandbox sandbox = BACKEND_SANDBOX_INIT(&backend);
	const int keep[] = {control->fd, control->name_fd};

	snprintf(sandbox.id, sizeof(sandbox.id), "%s", id);
	control->sandbox = &sandbox;
	control->kept = true;
	setsid();
	prctl(PR_SET_NAME, "cordon-keep");
	fds_detach_streams(STDERR_FILENO);
	/* A client takes whoever has called listen() last for the server. */
	for (size_t i = 0; i < ELEMENTS(keep); i++)
		listen(keep[i], SOMAXCONN);
	overlays_close_other_fds(overlays, keep, ELEMENTS(keep));
	serve(control);
	control->sandbox = NULL;
	jobs_finish(&control->jobs);
	overlays_clear(overlays, &control->plan->user);
	return EXIT_SUCCESS;
}

int keep_changes(struct control_socket *control, struct overlays *overlays, const char *id,
                 const char *backend)
{
	_cleanup_close_ int ready = -EBADF;
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return log_error(errno, "cannot keep the changes: %m");
	ready = ends[0];
	pid = fork();
	if (!pid)
		_exit(keeper_main(control, overlays, id, backend));
	closep(&ends[1]);
	if (pid < 0)
		return log_error(errno, "cannot keep the changes: %m");
	/* The pipe is closed once the new process is ready for clients. */
	poll(&(struct pollfd){.fd = ready, .events = POLLIN}, 1, -1);
	/* The layers on the disk are the new process's to remove. */
	free(TAKE_PTR(overlays->on_disk));
	return 0;
}
