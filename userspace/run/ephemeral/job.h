/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * `diff`, `apply`, `snapshot` and `restore` need a sandbox's overlays and its rules. So `run` forks
 * a job for each, with no more than the user's rights, and the command only waits for the answer.
 *
 * A request has `job`, which is the command's name, and as need be `paths`, the caller's
 * `directory`, `json`, `force` and `snapshot`. The answer is an int, the exit status, with two
 * files: the output and the messages.
 */
#pragma once

#include "run/ephemeral/overlay.h"
#include <jansson.h>

struct jobs {
	const struct plan *plan;
	const struct overlays *overlays;
	VEC(pid_t) running;
};

/* Returns the socket on which the answer will come. Logs its failures. */
int job_start(struct jobs *jobs, const char *id, json_t *request);

/* Waits for the jobs, as they need the overlays. Those that take too long are killed. */
void jobs_finish(struct jobs *jobs);
