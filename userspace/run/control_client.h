/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Each `run` listens at an abstract socket of its own, for `cordon why` and `cordon grant`. A
 * request is one JSON object, with a pidfd of its sender. The answer is one struct control_reply.
 * For a sender outside the sandbox it comes with a pidfd of `run`, and perhaps one more descriptor.
 */
#pragma once

#include "base/log.h"
#include <jansson.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CONTROL_SOCKET_PREFIX "@cordon/"
#define MAX_SANDBOX_NAME 64
#define MAX_CONTROL_REQUEST (64 << 10)

/* It is sent up to the end of its text. A running sandbox may be an earlier release's. */
struct control_reply {
	uint32_t reserved;
	int32_t error; /* 0 or a negative errno, which the text then explains */
	uint64_t reserved_too;
	char text[96 << 10]; /* an earlier release reads 4 KiB of it */
};

/* The address of the sandbox with this id or name. Returns its size. */
socklen_t control_address(const char *id, struct sockaddr_un *ret);

/* Sends a request and waits for the reply. Logs its failures, and those that the reply tells of. */
int control_call(const char *id, json_t *request, struct control_reply *ret);

/*
 * Any process can bind an abstract name, also one in a sandbox. So these three fail unless the
 * answer comes from outside, and from the caller's user or root. They log their failures.
 */

/* Sets *ret to the reply's JSON text, or NULL. Returns the descriptor that came with it. */
int control_open_channel(const char *id, json_t *request, json_t **ret);

/* For a reply whose descriptor is a file of JSON. */
int control_fetch(const char *id, json_t *request, json_t **ret);

/* Sets *ret to the sandbox's entry in `cordon status --json`. Returns a pidfd of its `run`. */
int control_find(const char *id, json_t **ret);

/* Prints a memfd that a detached `run` has had as its standard error. */
void control_print_messages(int messages);

/*
 * Ends a sandbox, and waits until its `run` has gone, so that its name is free. Prints the last
 * messages of a detached one. Logs its failures.
 */
int control_stop(const char *id);

/*
 * The entry in `cordon status --json` of a sandbox that no daemon knows. NULL if it is another
 * user's. If its `run` is suspended, the entry has only the id and the user. Does not log.
 */
json_t *control_describe(const char *id);
