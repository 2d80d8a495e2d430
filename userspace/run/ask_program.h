/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the policy's ask.command, as the user and outside the sandbox, without waiting for it. */
#pragma once

#include "host/plan.h"
#include "host/run_as_user.h"
#include <jansson.h>

struct ask_program {
	struct user_child child;
	int pidfd; /* readable once the program has ended */
};

/* Fails if there is a program, and the sandbox could change it. Logs that. */
int ask_program_check(struct plan *plan);

/* Starts the program with the event, as one line, on its standard input. Logs its failures. */
int ask_program_start(struct ask_program *program, struct plan *plan, json_t *event);

/* Kills the program's process group if it still runs. Returns whether it had exited with 0. */
bool ask_program_end(struct ask_program *program);
