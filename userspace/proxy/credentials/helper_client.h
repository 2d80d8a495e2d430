/* SPDX-License-Identifier: GPL-2.0-only */
/* The proxy's side of helper_protocol.h: a queue of requests, each with a callback. */
#pragma once

#include "proxy/core/server.h"
#include "proxy/credentials/helper_protocol.h"

/* `fd` came with the answer, or is negative. The callback takes it over. */
typedef void helper_answer_fn(const struct helper_message *answer, int fd, void *context);

/* Watches the socket to the helper, and takes it over. */
struct helper_client *helper_client_new(struct event_base *base, int fd);

/*
 * Queues a request. `done` is called exactly once, from the event loop, unless the request is
 * cancelled. `text` may be NULL, and is shorter than MAX_HELPER_TEXT.
 */
struct helper_request *helper_ask(struct helper_client *helper, enum helper_command command,
                                  size_t credential, const char *text, helper_answer_fn *done,
                                  void *context);

/* Drops a request that has not been answered. It may be NULL. */
void helper_cancel(struct helper_client *helper, struct helper_request *request);
