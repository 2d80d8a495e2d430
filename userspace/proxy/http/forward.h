/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sends plain HTTP through an upstream proxy as proxy requests, since most refuse CONNECT to port
 * 80. An upstream goes wherever a request's URL says, so every request of the connection is parsed
 * and checked, and not only the first.
 */
#pragma once

#include "proxy/tls/intercept.h"

/* Serves a connection to port 80, and takes `fd` over. `first` is all that has been read from it.
 */
void forward_connection(const struct client *client, int fd, const char *name,
                        struct name_verdict verdict, const uint8_t *first, size_t size);

/* Turns a request for a path at `host` into one for the upstream proxy. */
void forward_address_request(const struct upstream *upstream, const char *host,
                             struct http_head *request);

/*
 * If the response is the upstream proxy's own error page, returns what to say in its place.
 * Otherwise returns NULL. Such a page may quote the request, and so the proxy's login.
 */
char *forward_find_error(const struct upstream *upstream, const struct http_head *response);
