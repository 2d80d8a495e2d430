/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The process that becomes the command. It is `run`'s child, and keeps the caller's terminal and
 * process group. It takes each step only when `run` tells it to, and exits if `run` is gone. These
 * functions log their failures.
 */
#pragma once

#include "backend/backend.h"
#include "isolation/isolation.h"
#include "run/ephemeral/overlay.h"
#include "run/spawner.h"
#include <signal.h>

struct command {
	char *const *arguments; /* NULL to exit after the self-test */
	char **environment;
	const struct plan *plan;
	const struct backend_sandbox *sandbox;
	struct overlays *overlays; /* NULL unless the run is ephemeral */
	const struct spawner *spawner;
	bool is_spawner; /* the child becomes that, and no command */
	const struct isolation *isolation;
	int monitor; /* with isolation, the socket to the monitor that is to start the command */
	sigset_t signal_mask;
	bool ignores_children; /* the caller had SIGCHLD ignored */
};

struct child {
	pid_t pid;
	int pidfd;
	int channel; /* a socket to it, until it executes the command */
};

/* Returns once the child has no_new_privs, and waits to be confined. */
int child_fork(const struct command *command, struct child *ret);

/*
 * Has the child mount the overlays, drop its privileges, and try to make the self-test's path. Sets
 * *ret_result to how that went: 0 or a negative errno.
 */
int child_prepare(const struct child *child, const struct command *command, int *ret_result);

/* Has the child execute the command. */
int child_exec(struct child *child, const struct command *command);

/* Kills the child unless it has been told to execute the command. */
void child_clear(struct child *child);
