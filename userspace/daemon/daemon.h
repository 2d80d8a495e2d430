/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The daemon does the privileged work for its clients' sandboxes (managed_sandbox.h), attaches the
 * policies in its directory to cgroups (attached.h), and logs the events of both
 * (event_pipeline.h). It is one sd-event loop, with a thread that compiles (reload.h). Enforcement
 * never depends on it: all state is in the pinned maps and in /run/cordon, from where a restarted
 * daemon adopts it.
 */
#pragma once

#include "daemon/attached.h"
#include "daemon/attached_refusals.h"
#include "daemon/event_pipeline.h"
#include "host/plan.h"

struct daemon {
	const char *policies; /* the directory */
	char *cgroup;
	sd_event *loop;
	struct kernel kernel;
	struct sinks sinks;
	struct event_pipeline own_events; /* for events about no sandbox */
	VEC(struct client *) clients;
	VEC(struct managed_sandbox *) managed_sandboxes;
	struct attachment attachments[MAX_ATTACHED];
	struct user proxy_user; /* zeroed if there is none */
	recent_refusals recent_refusals;
	VEC(struct reload *) reloads; /* the first is under way, and the others wait */
	struct timespec
		users_changed; /* identifies the users and groups that were last compiled in */
	unsigned ticks_behind; /* for how many a reload has been under way or due */
	unsigned retry_tick;   /* after a failed refresh, the tick of the next attempt */
	unsigned ticks;
	bool enforces; /* the BPF security module is known to be active */
};

/* Runs the daemon, and returns its exit status. Either argument may be NULL. */
int daemon_run(const char *policies, const char *audit_file);
