/* SPDX-License-Identifier: GPL-2.0-only */
/* To whoever started it, `run` is the command: it passes signals on, and stops when that stops. */
#pragma once

#include "run/control_socket.h"
#include "run/watchdog.h"

struct supervisor {
	pid_t child;
	int signals; /* a signalfd for all of them */
	struct backend_sandbox *sandbox;
	struct watchdog *watchdog;
	struct control_socket *control;
	struct checked_server *checked;
	struct event_log *log;
	const struct spawner *spawner;
	const struct run_options *options;
};

/* Serves signals, events and requests until the command has ended. Returns the status for `run`. */
int supervise(const struct supervisor *supervisor);
