/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The BPF back end, as the commands other than `run` see it. Each function asks the daemon, and all
 * but the two for reloading do the work themselves for root if no daemon is running. They log their
 * failures.
 */
#pragma once

#include "audit/event.h"

/*
 * Describes the back end's state, and the sandboxes and attached policies that the caller may see,
 * as `status --json` prints them. An ordinary user who gets no answer from a daemon sees only the
 * problems.
 */
int bpf_status(json_t **ret);

/*
 * Kills the processes of a sandbox, and does not wait. Returns -ENOMEDIUM, with no message, to an
 * ordinary user who has no daemon.
 */
int bpf_stop(const char *id);

/* Logs what that -ENOMEDIUM means, and returns an error. */
int bpf_log_no_daemon(void);

/*
 * These two set *ret to an array of refusals by the attached policies that bind the caller, or to
 * NULL if no daemon knows of such a policy. The first has those that an operation by `uid` would
 * meet, the innermost first. Only root can ask for another user. The second has the latest that
 * there were.
 */
int bpf_explain(enum op op, const char *target, uid_t uid, json_t **ret);
int bpf_why(json_t **ret);

/* A journal_filter selects events. A member that is 0 or NULL selects all. */
struct journal_filter {
	const char *sandbox;
	uint64_t since; /* microseconds of real time */
	uint32_t last;  /* how many of the latest events */
	enum verdict verdict;
	bool follow; /* wait for further events */
};

/* A function of this type reads JSON lines from `fd` to the end, and closes it. */
typedef int journal_consumer_fn(int fd, void *context);

/* Passes to `consume` the events in the journal that the caller may see. */
int bpf_read_journal(const struct journal_filter *filter, journal_consumer_fn *consume,
                     void *context);

/*
 * Makes the daemon read its policies again. With `force`, processes may lose a deny policy, and the
 * caller may come under one.
 */
int bpf_reload(bool force);

/* Prints what bpf_reload() would change, and fails if it would be refused. */
int bpf_check_reload(bool force, FILE *out);

/* Removes cordon from the kernel, and ends the daemon. `force` is as for bpf_reload(). */
int bpf_unload(bool force);

/* Runs the daemon, and returns its exit status. Either argument may be NULL. */
int bpf_run_daemon(const char *policy_directory, const char *audit_file);
