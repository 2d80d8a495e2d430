/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A back end is whatever enforces a ruleset on a tree of processes. `run` knows it only as the
 * table of functions below, which are listed from a sandbox's start to its end. To add one, fill
 * in a table in a directory beside this file, and have create() in select.c choose it.
 */
#pragma once

#include "audit/event_decoder.h"
#include "audit/summary.h"
#include "base/message.h"
#include "host/plan.h"
#include "host/proxy_process.h"
#include <poll.h>

/* How many descriptors a back end may ask `run` to watch. */
#define BACKEND_FDS 5

/* What `run` sees of one sandbox. A back end keeps its own state behind this, in one allocation. */
struct backend_sandbox {
	const struct backend *backend;
	struct event_decoder *decoder; /* takes the sandbox's events */
	const struct proxy *proxy;     /* whose reports are among those events */
	char id[ID_SIZE];
	char *cgroup;            /* that the command runs in, or NULL if it has none of its own */
	protected_files protect; /* the back end's own files */
	int child_fds[2];        /* that stay open in the child until enter(), or negative */
	int checked_socket;      /* by which `run` is asked for checked writes, or negative */
	int command;             /* a pidfd of the command; self_test() sets it if enter() forks */
	void (*stand_by)(void);  /* is called in the watchdog as that starts; may be NULL */
};

#define BACKEND_SANDBOX_INIT(table)                                                                \
	{                                                                                          \
		.backend = (table), .child_fds = {-EBADF, -EBADF}, .checked_socket = -EBADF,       \
		.command = -EBADF                                                                  \
	}

/* These functions log their failures, and return 0 or a negative errno unless they say otherwise.
 */
struct backend {
	const char *name;
	bool forbids_nesting; /* a program cannot make a sandbox of its own inside */
	const char
		*self_test_path; /* a directory that no sandbox can make; ends in SELF_TEST_NAME */

	/*
	 * Reserves an id. Returns -ENOMEDIUM, without a word, if this back end is not the one to
	 * serve the caller.
	 */
	int (*create)(const struct plan *plan, struct backend_sandbox **ret);

	/* Opens the proxy's sockets. It is called in the process that becomes the proxy. */
	int (*listen)(struct ancillary_data *ret_listeners);
	size_t own_listeners; /* how many of those come first, and are not for the proxy to serve */

	/* Is called just before the child is forked. May be NULL. */
	int (*prepare_child)(struct backend_sandbox *sandbox);

	/* Puts the plan's rules and limits in force for the process behind the pidfd `child`. */
	int (*start)(struct backend_sandbox *sandbox, const struct plan *plan,
	             const struct ancillary_data *listeners, int child);

	/*
	 * Is called in the child, once that has dropped its privileges. It may fork, and then
	 * returns in the new process, which becomes the command. May be NULL.
	 */
	int (*enter)(const struct backend_sandbox *sandbox, const struct plan *plan);

	/*
	 * Fails unless the child's attempt to make self_test_path, which ended with `result`, was
	 * refused and logged. The command is started only after this.
	 */
	int (*self_test)(struct backend_sandbox *sandbox, int result);

	/* Says what to poll() for before the next dispatch(). Returns the timeout for that. */
	int (*watch)(const struct backend_sandbox *sandbox, struct pollfd ret[BACKEND_FDS]);

	/* Gives the decoder a bounded number of events. Returns true if more may be waiting. */
	bool (*dispatch)(struct backend_sandbox *sandbox);

	/* Takes the place of waitpid() with WNOHANG | WUNTRACED. NULL unless enter() forks. */
	bool (*wait)(struct backend_sandbox *sandbox, int *ret_status);

	/* Logs an event of `run`'s own, such as a grant, wherever the sandbox's others go. */
	void (*emit)(struct backend_sandbox *sandbox, struct event event);

	/* Whether the sender of a message is confined by no sandbox that does not confine `run`. */
	bool (*is_outside)(const struct backend_sandbox *sandbox,
	                   const struct ancillary_data *message);

	/* Puts other rules in force, all at once. */
	int (*update)(struct backend_sandbox *sandbox, const struct ruleset *ruleset);

	/* Prepares a forked copy of `run` to make the remaining calls in its place. May be NULL. */
	void (*take_over)(struct backend_sandbox *sandbox);

	/* Whether any process is left in the sandbox. */
	bool (*is_populated)(const struct backend_sandbox *sandbox);

	/* Sends SIGTERM and SIGCONT to every process. */
	void (*terminate)(const struct backend_sandbox *sandbox);

	/* Kills every process, and waits for that. The rules stay in force. */
	int (*kill)(const struct backend_sandbox *sandbox);

	/* Logs the limits that were hit last, and says what the empty sandbox has used. */
	void (*collect_usage)(struct backend_sandbox *sandbox, struct usage *ret);

	/* Returns 1 if the sandbox made this entry of a scratch directory, or 0. Does not log. */
	int (*has_created)(const struct backend_sandbox *sandbox, const char *path);

	/* Logs the last events, and the exit. A negative status is unknown. */
	void (*finish)(struct backend_sandbox *sandbox, int status);

	/* Removes every trace from the host, and releases all but the members above. */
	void (*destroy)(struct backend_sandbox *sandbox);
};

/* Whether a message came with its sender's pidfd, and that is in no other sandbox than we are. */
bool backend_sender_is_outside(const struct ancillary_data *message);

/* Destroys and frees it. */
void backend_destroy(struct backend_sandbox *sandbox);

/* Logs that the limit with this name, such as "memory", was hit. */
void backend_report_limit(struct backend_sandbox *sandbox, const char *limit);
