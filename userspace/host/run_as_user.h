/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs a function in a child process that has only a user's rights. Nothing here logs. */
#pragma once

#include "host/user.h"
#include <signal.h>

/* Runs in the child. Returns 0 or a negative errno, unless it executes a program. */
typedef int user_child_fn(void *context);

struct user_child {
	const struct user *user; /* NULL to keep the caller's rights */
	user_child_fn *prepare;  /* before it becomes the user; may be NULL */
	user_child_fn *work;
	void *context;

	pid_t pid;
	int result_pipe;
	struct sigaction saved_sigchld;
};

/*
 * Forks the child. It has the caller's descriptors until it executes a program, then only 0 to 2.
 */
int user_child_start(struct user_child *child);

/* Waits for the child. Returns its functions' result, or else its exit status as a shell would. */
int user_child_wait(struct user_child *child);

/* Starts a child and waits for it. Returns 0 or a negative errno. */
int run_as_user(const struct user *user, user_child_fn *work, void *context);
