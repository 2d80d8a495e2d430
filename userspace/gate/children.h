/* SPDX-License-Identifier: GPL-2.0-only */
/* Reaps the gate's children, which are the command and the sandbox's orphans. */
#pragma once

#include "gate/gate.h"

enum children {
	CHILDREN_NONE,
	CHILDREN_LEFT,
	CHILDREN_TRACED, /* a worker has stopped one, which hides the others: try again soon */
};

/* While this is held, the gate reaps no process, so none of its children's pids becomes free. */
extern pthread_mutex_t children_lock;

/* Names the child whose stops and end `run` is told of. */
void children_set_command(pid_t pid);

/* Reaps all that have ended. Only the gate's first thread may call this. */
enum children children_reap(void);

/* Releases a dead thread that the calling thread traces, so that its parent learns of that. */
void children_reap_tracee(pid_t tid);
