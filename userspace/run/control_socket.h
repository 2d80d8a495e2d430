/* SPDX-License-Identifier: GPL-2.0-only */
/* The server at a run's control socket. From inside the sandbox it answers only `why` and `status`.
 */
#pragma once

#include "backend/backend.h"
#include "run/ephemeral/job.h"
#include "run/event_log.h"
#include "run/spawner.h"

struct control_socket {
	int fd;
	int name_fd; /* negative if the sandbox has no name */
	const struct spawner *spawner;
	struct plan *plan;
	struct backend_sandbox *sandbox;
	struct event_log *log;
	struct jobs jobs;
	bool kept; /* the sandbox has ended, and only its changes are left */
	struct watchdog *watchdog;
	struct questions *questions; /* questions_open() sets it */

	/* A grant of a host replaces the proxy. */
	struct proxy *proxy;
	const struct proxy_options *proxy_options;
};

/* Starts to listen. All other members have been set. Logs its failures. */
int control_open(struct control_socket *control);

/* Accepts one client at either socket, and answers it. */
void control_serve(struct control_socket *control, int listener);

void control_close(struct control_socket *control);
