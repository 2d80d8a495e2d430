/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The state of an intercepted HTTP/2 connection: two nghttp2 sessions, and the streams between
 * them.
 */
#pragma once

#include "proxy/credentials/exchange.h"
#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

#define MAX_STREAMS 256
#define STREAM_WINDOW (1 << 20)
#define MAX_BODY_BYTES (256 << 20)  /* in all streams of all connections */
#define MAX_HEADER_BYTES (64 << 20) /* likewise, for heads, trailers and pushes' refs */

_Static_assert(STREAM_WINDOW >= MAX_PUSH_COMMANDS, "a push is checked before any of it moves on");

enum {
	SANDBOX_SIDE,
	SERVER_SIDE,
	SIDES
};

struct h2_side {
	struct h2_connection *connection;
	int index;
	struct tls_stream *tls;
	nghttp2_session *session; /* NULL once this side has ended */
};

/* What one side has sent on a stream: the client's request, or the server's response. */
struct h2_message {
	int32_t id; /* 0 unless the stream is open on that side */
	struct http_head head, trailers;
	struct evbuffer *body; /* on its way to the other side */
	size_t prepaid;        /* bytes of `body` for which the window has been reopened already */
	bool has_head, ended;
	bool discards;
};

/* One exchange, which has a stream id of its own on each side. */
struct h2_stream {
	LIST_ENTRY(h2_stream) siblings;
	struct h2_connection *connection;
	struct exchange exchange;
	struct h2_message messages[SIDES];
	size_t header_bytes; /* its share of server->header_bytes */
	bool forwarded;      /* the request has been handed to the server's session */
	bool holds_response; /* its head has come, and waits for the exchange */
	bool answered;       /* the client has been given a final head */
};

struct h2_connection {
	struct tls_pair *pair;
	struct h2_side sides[SIDES];
	LIST_HEAD(, h2_stream) streams;
	size_t count;
};

/*
 * http2_stream.c has the rest. In nghttp2, a session's user data is its struct h2_side, and a
 * stream's is its struct h2_stream.
 */

/* Makes the stream for a request that the client has begun. */
struct h2_stream *stream_new(struct h2_connection *connection, int32_t id);

/* Frees a stream, and takes its memory off the server's totals. */
void stream_free(struct h2_stream *stream);

/* Whether the stream may keep more of a head or a push in memory. Reports a refusal. */
bool stream_has_room(struct h2_stream *stream);

/* These are called when a side has sent a block of headers, body bytes, or its message's end. */
void stream_on_head(struct h2_stream *stream, int side, bool ends);
void stream_on_data(struct h2_stream *stream, int side, const uint8_t *data, size_t size);
void stream_on_end(struct h2_stream *stream, int side);

/* Handles one side's closing of a stream. Frees the stream once both sides have closed it. */
void stream_on_close(struct h2_stream *stream, int side, uint32_t error);
