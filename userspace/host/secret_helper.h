/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cordon-secrets, a fork of `run` that does for the confined proxy what needs the user's rights. It
 * reads a credential's source again, saves refreshed tokens, and connects to the SSH agent. Only a
 * run that needs it has one. Nothing here logs.
 */
#pragma once

#include "host/user.h"
#include "policy/resolve/ruleset.h"

/* It starts as zeros. */
struct secret_helper {
	VEC(int) sockets; /* one for each proxy; they outlast the helper's processes */
	VEC(struct helper_process {
		pid_t pid;
		int control; /* the process ends when this is shut down */
	})
	processes; /* all but the last are finishing a request */

	/* A bit for each credential whose command the sandbox could change under some grant. */
	uint64_t unsafe_commands;
};

/* Returns a new proxy's end of a socket, which the next secret_helper_start() will serve. */
int secret_helper_connect(struct secret_helper *helper);

/* Starts a process that checks sources against these rules, in place of the one that runs. */
int secret_helper_start(struct secret_helper *helper, const struct ruleset *ruleset,
                        const struct user *user);

/* Has the process take no more requests. They wait for the next secret_helper_start(). */
void secret_helper_pause(struct secret_helper *helper);

/* Ends all processes, and frees the rest. */
void secret_helper_clear(struct secret_helper *helper);
