/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns an allowed name into a connected socket, directly or through the upstream proxy. */
#pragma once

#include "proxy/core/server.h"

/* `fd` is the socket, or negative after a failure that has been reported. */
typedef void dialed_fn(int fd, void *context);

/*
 * Connects to a name, and reports the connection or its refusal. Calls `done` exactly once, perhaps
 * before it returns.
 */
void dial(const struct client *client, const char *name, uint16_t port, struct name_verdict verdict,
          dialed_fn *done, void *context);

/* Does as dial() for port 80, but gives a connection to the upstream proxy itself. */
void dial_upstream(const struct client *client, const char *name, struct name_verdict verdict,
                   dialed_fn *done, void *context);

/* Returns the value of Proxy-Authorization, or NULL if the upstream proxy has no login. */
char *upstream_authorization(const struct upstream *upstream);

/* Returns the CONNECT request that asks the upstream proxy for a tunnel to a name. */
char *tunnel_request(const struct upstream *upstream, const char *name, uint16_t port);
