/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The watchdog is a forked copy of `run` in a session of its own, so it goes on when `run` is
 * suspended or killed. It ends a sandbox that has run out of time or of room for its changes, and
 * if `run` dies it cleans up in its place. If both are killed, the sandbox stays confined.
 */
#pragma once

#include "backend/backend.h"
#include "run/ephemeral/overlay.h"

struct watchdog_params {
	struct backend_sandbox *sandbox;
	const struct overlays *overlays;
	uint64_t milliseconds; /* the time limit, or 0 */
	int command;           /* a pidfd */
	int spawner;         /* with isolation, `run`'s socket to the spawner; otherwise negative */
	int unwanted_fds[5]; /* that must close when `run` closes them */

	/* Called in the watchdog once `run` has died. */
	void (*clean_up)(void *context);
	void *context;
};

/* The watchdog as `run` sees it. */
struct watchdog {
	pid_t pid;
	int socket;      /* readable when a limit was hit, or the watchdog has died */
	bool has_limits; /* the sandbox must not go on without it */
	bool out_of_time, out_of_room;
};

/* Logs its failures. */
int watchdog_start(struct watchdog *watchdog, const struct watchdog_params *params);

/* Logs an event for each limit that the watchdog has enforced since the last call. */
void watchdog_read(struct watchdog *watchdog, struct backend_sandbox *sandbox);

/* Replaces the time limit, which still counts from the start. 0 is none. Logs its failures. */
int watchdog_set_time_limit(struct watchdog *watchdog, uint64_t milliseconds);

void watchdog_stop(struct watchdog *watchdog);
