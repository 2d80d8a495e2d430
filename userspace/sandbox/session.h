/* SPDX-License-Identifier: GPL-2.0-only */
/* One run, from an empty cgroup to the summary. */
#pragma once

#include "sandbox/launcher.h"
#include "sandbox/plan.h"
#include "sandbox/witness.h"

struct run_options {
	char *const *arguments; /* NULL to prove enforcement and run nothing */
	const char *audit_file;
	bool quiet;
	bool learn;         /* let through, and log, what only no entry allows */
	event_fn *on_event; /* may be NULL */
	void *context;
};

/* Takes a located plan. Returns the exit status for `run`. */
int session_run(struct plan *plan, const struct run_options *options);

/* The rest is for session.c's helpers. */

struct session {
	struct plan *plan;
	struct lease lease;
	struct proxy proxy;
	struct launcher launcher;
	struct witness witness;
	pid_t keeper;
	int keeper_line; /* closed when this process dies */
};

/* Ends all in the sandbox, and logs the last of its events. A negative status is unknown. */
void session_finish(struct session *session, int status);

/* supervise.c: stands in for the command until it ends. Returns its status. */
int supervise(struct session *session, int signals);

/* keeper.c */
int keeper_start(struct session *session);
void keeper_dismiss(struct session *session);

/* environment.c: NULL-terminated. */
void environment_build(const struct plan *plan, const struct lease *lease, strings *out);

/* audit_file.c: opens it for appending, and returns the descriptor. `path` is absolute. */
int audit_file_open(struct plan *plan, const char *path);
bool audit_file_is_descriptor(const char *path);
