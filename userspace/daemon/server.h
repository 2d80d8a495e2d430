/* SPDX-License-Identifier: GPL-2.0-only */
/* The daemon's end of its socket. */
#pragma once

#include "backend/bpf/status.h"
#include "daemon/daemon.h"

/* A client is one connection. */
struct client {
	struct daemon *daemon;
	sd_event_source *io, *timeout;
	int fd;
	uid_t uid;
	struct managed_sandbox *managed; /* or NULL */
	pid_t child; /* the process that serves its VERB_LOG or VERB_EXPLAIN, or 0 */
	bool awaits_reload;
};

/* A call is a request that has been checked, and whose sender has been identified. */
struct call {
	struct client *client;
	const struct request *request;
	struct ancillary_data *ancillary;
	const struct requester *requester;
	const char *cgroup; /* the sender's */
};

/* Binds the socket, and adds it to the event loop. Logs its failures. */
int server_listen(struct daemon *daemon);

/* Sends a reply without blocking. `value` is that of struct message, and `fd` may be negative. */
void client_reply(struct client *client, int error, const char *text, uint64_t value, int fd);

/* Replies with a descriptor that holds the JSON. Logs its failures, and then sends no reply. */
int client_reply_json(struct client *client, json_t *answer);

/* Reaps the children of clients that have gone. Call this once a second. */
void server_reap_children(void);
