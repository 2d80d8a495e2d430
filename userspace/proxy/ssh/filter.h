/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides which requests of the SSH agent protocol may go on to the user's agent. */
#pragma once

#include "proxy/core/config.h"
#include "proxy/ssh/wire.h"

#define MAX_SSH_SESSION_ID 128

/* What one connection has proved so far. It starts as zeros. */
struct ssh_binding {
	const struct ssh_rule *host; /* set once a listed host has signed `session_id` */
	uint8_t session_id[MAX_SSH_SESSION_ID];
	size_t session_id_size;
	const char *fault; /* why nothing more is signed on this connection, or NULL */
};

struct ssh_decision {
	bool allowed;
	const char *action;          /* "sign", "login" or "agent"; NULL if it needs no event */
	const struct ssh_rule *rule; /* the entry that allows it */
	char detail[96];
};

/* Checks one request, without its length. A session-bind request updates `binding`. */
struct ssh_decision ssh_filter(const struct proxy_config *config, struct ssh_binding *binding,
                               struct wire request);
