/* SPDX-License-Identifier: GPL-2.0-only */
/* The sandboxes that the daemon keeps for its clients. */
#pragma once

#include "daemon/server.h"

struct managed_sandbox {
	struct daemon *daemon;
	struct instance instance;
	struct client *client; /* NULL while it is not connected */
	uid_t caller;          /* the user whose quota it counts against */
	size_t bytes;          /* charged to that quota for its rules */
	struct event_pipeline pipeline;
	int proxy_fds[2];      /* the proxy's reports, and its table of synthetic names */
	uint64_t unsent;       /* how many events the client's socket had no room for */
	uint64_t paused_until; /* after a restart, events wait this long for the client; or 0 */
	int status;            /* the command's exit status, or -1 */
	bool ending;
};

/*
 * Each of these serves the verb of the same name. It either replies, or logs and returns an error,
 * which the server sends as the reply.
 */
int managed_sandbox_reserve(const struct call *call);
int managed_sandbox_start(const struct call *call);
int managed_sandbox_resume(const struct call *call);
int managed_sandbox_update(const struct call *call);
int managed_sandbox_emit(const struct call *call);
int managed_sandbox_finish(const struct call *call);

/* Kills the sandbox if nobody holds its lock. Frees it once it is empty and its events are logged.
 */
void managed_sandbox_check(struct managed_sandbox *managed);

/* Sends a message to the client of each sandbox that holds the cgroup. Returns whether any does. */
bool managed_sandboxes_tell(const struct daemon *daemon, const char *cgroup,
                            const struct message *message);

/* Takes over the sandboxes of an earlier daemon. Logs its failures. */
int managed_sandboxes_adopt(struct daemon *daemon);

/* Takes over, in order to end them, the sandboxes of root's daemonless runs that have been killed.
 */
void managed_sandboxes_adopt_orphans(struct daemon *daemon);
