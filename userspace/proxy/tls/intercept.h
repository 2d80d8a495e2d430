/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An intercepted connection to a credential's host is a pair of TLS streams: one with the client in
 * the sandbox, and one with the real server. Both speak the same version of HTTP and end together,
 * so nothing is translated. The streams to an upstream proxy or a gateway may have no TLS.
 */
#pragma once

#include "proxy/core/sniff.h"
#include "proxy/tls/tls_stream.h"

#define MAX_TLS_STREAMS 4096

#define ALPN_HTTP2 "\2h2"
#define ALPN_HTTP1 "\10http/1.1"

struct tls_pair {
	struct client client;
	char name[HOST_SIZE];
	uint16_t port;
	struct name_verdict verdict;
	struct tls_stream *sandbox_side;
	struct tls_stream *server_side; /* NULL if no verified server could be reached */
	char *failure;
	const struct upstream *upstream; /* set if the server is a proxy, as in http/forward.h */
};

/* Makes a pair, and reserves its two streams. Returns NULL if there are too many. */
struct tls_pair *tls_pair_new(const struct client *client, const char *name, uint16_t port,
                              struct name_verdict verdict);

/*
 * Starts TLS with a server, and takes `fd` over. The handshake fails unless the server proves that
 * it is `name`. Returns NULL if `fd` is negative, or if it cannot start.
 */
struct tls_stream *tls_connect(struct server *server, int fd, const char *name,
                               const char *protocols, tls_stream_changed_fn *changed, void *owner);

/* Intercepts a connection, and takes `fd` over. `hello` is all that has been read from it. */
void intercept(const struct client *client, int fd, uint16_t port, const struct sniffed *sniffed,
               const uint8_t *hello, size_t size);

/* Makes `changed` the callback of both streams, and calls it. */
void tls_pair_set_callback(struct tls_pair *pair, tls_stream_changed_fn *changed, void *owner);

/* Closes both streams as tls_stream_close() does, and frees the pair. */
void tls_pair_close(struct tls_pair *pair, bool cleanly);

/*
 * Each of these serves HTTP on a pair whose client has finished its handshake, and takes it over.
 */
void http1_serve(struct tls_pair *pair);
void http2_serve(struct tls_pair *pair);
