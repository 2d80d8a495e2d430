/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides when the attached policies are replaced, and by which. */
#pragma once

#include "daemon/daemon.h"

enum reload_kind {
	RELOAD_FILES, /* attaches the policies in the directory */
	RELOAD_CHECK, /* says what that would do */
	RELOAD_USERS, /* compiles the policies in force again, because the users have changed */
};

struct reload_params {
	enum reload_kind kind;
	bool force; /* processes may lose a deny policy, and the caller may come under one */
	const char *caller;    /* the cgroup of whoever asks, or NULL */
	struct client *client; /* gets the reply, or is NULL */
};

/* Attaches the policies in the directory, and waits for that. Logs its failures. */
int reload_at_start(struct daemon *daemon);

/* Starts a reload, or queues it behind the one that is under way. */
void reload_request(struct daemon *daemon, const struct reload_params *params);

/* Lets a client's reload go on without it. */
void reload_forget_client(struct daemon *daemon, const struct client *client);

/* Replaces proxies that have died, and follows changes to the users. Call this once a second. */
void reload_tick(struct daemon *daemon);
