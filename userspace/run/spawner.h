/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts cordon-spawner in a sandbox, and hands it the callers of `cordon exec`. */
#pragma once

#include "host/plan.h"

struct spawner {
	char *path;
	int socket;       /* `run`'s end; negative if the sandbox has no spawner */
	int child_socket; /* the other end, until the child has been forked */
};

#define SPAWNER_NONE                                                                               \
	{                                                                                          \
		.socket = -EBADF, .child_socket = -EBADF                                           \
	}

/*
 * Sets spawner->path, which the policy must let the sandbox read. With isolation that is the shim,
 * which stands for the spawner on the other kernel. Logs its failure.
 */
int spawner_find(struct spawner *spawner, bool is_isolated);

/*
 * Takes a compiled plan. Unless the spawner is `required`, a sandbox whose policy leaves no room
 * for it goes without. Logs its failures.
 */
int spawner_prepare(struct spawner *spawner, const struct plan *plan, bool required);

/* In the child: opens the program, before the child gives up the caller's rights. */
int spawner_open(const struct spawner *spawner);

/* In the confined child: becomes the spawner. Returns only on failure, and does not log. */
int spawner_become(const struct spawner *spawner, int program, char **environment);

/* In the confined child: starts the spawner as a sibling, which the command will not wait for. */
void spawner_start_beside(const struct spawner *spawner, int program, char **environment);

/* Returns a socket to a new monitor. Logs its failures. */
int spawner_connect(const struct spawner *spawner);

/* Makes the spawner exit. Commands that it has started go on. */
void spawner_stop(const struct spawner *spawner);

void spawner_clear(struct spawner *spawner);
