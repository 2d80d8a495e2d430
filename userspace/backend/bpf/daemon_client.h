/* SPDX-License-Identifier: GPL-2.0-only */
/* The client's end of the daemon's socket. */
#pragma once

#include "backend/bpf/daemon_protocol.h"

/* The usual time limit for a reply. */
#define REPLY_SECONDS 120

#define DAEMON_UNRESPONSIVE                                                                        \
	"the daemon does not answer, as it is stopped or stuck; run `systemctl restart cordon`"

struct reply {
	struct message message;
	int fd; /* the descriptor that came with it, or negative */
};

/* Returns a connection, or -ENOENT or -ECONNREFUSED if no daemon is running. Does not log. */
int daemon_connect(void);

/* Sends a request, with a pidfd of this process in front of `fds`. Does not log. */
int daemon_send(int daemon, struct request *request, const int *fds, size_t count);

/*
 * Waits for a reply, and passes earlier messages to `handle`, which may be NULL. Fails only if no
 * reply comes: if the daemon ends, is stopped, or is silent for `seconds` (unless 0). Does not log.
 */
int daemon_await(int daemon, unsigned seconds, message_fn *handle, void *context,
                 struct reply *ret);

/* Logs the reply's text. */
void reply_log(struct reply *reply);

/* Returns the reply's error, and logs the daemon's message if there is an error. */
int reply_check(struct reply *reply);

/* Closes the reply's descriptor. */
void reply_clear(struct reply *reply);

/* Sends a request and awaits the reply. `daemon` may be daemon_connect()'s error. Does not log. */
int daemon_exchange(int daemon, unsigned seconds, struct request *request, struct reply *ret);

/* Returns whether an error of these functions means that the daemon exists, and does not answer. */
bool daemon_is_unresponsive(int error);

/* Does as daemon_exchange(), and checks the reply. Logs its failures. */
int daemon_call(int daemon, unsigned seconds, struct request *request, struct reply *ret);

/* Logs why the daemon cannot be reached, with a remedy, and returns the error. */
int log_daemon_unreachable(int error);
