/* SPDX-License-Identifier: GPL-2.0-only */
/* One run, from an empty sandbox to the summary. run.c has the sequence. */
#pragma once

#include "audit/event.h"
#include "host/plan.h"

struct run_options {
	char *const *arguments; /* NULL to stop after the self-test, unless `lasting` */
	const char *name;
	const char *audit_file, *export_file, *result_file;
	const char *policy_file; /* that `learn` will write */
	bool quiet;
	bool keep;          /* an ephemeral run's changes, after its end */
	bool learn;         /* let through, and log, what only no entry allows */
	event_fn *on_event; /* may be NULL */
	void *context;
	const char **ret_backend; /* may be NULL; gets the back end's name after the self-test */

	/* A lasting sandbox has no command. start_sandbox() sets the first two. */
	bool lasting;
	int ready; /* a socket, to which the id is sent once the sandbox can be entered */
	int owner; /* a pidfd, or negative; the sandbox ends with that process */
};

/* Takes a located plan, and compiles it. Returns the exit status for `run`. */
int run_sandbox(struct plan *plan, const struct run_options *options);
