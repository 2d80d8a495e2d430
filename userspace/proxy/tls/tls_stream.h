/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A TLS connection with a bounded buffer each way. Unlike libevent's, it can take over a handshake
 * whose first bytes have been read, and it reads on after a write has failed, which is how a
 * server's early refusal of an upload arrives.
 */
#pragma once

#include "proxy/core/server.h"
#include "proxy/http/http.h"
#include <openssl/types.h>

#define TLS_BUFFER_SIZE (128 << 10)

/* Is called after each event on a stream. It may close the stream. */
typedef void tls_stream_changed_fn(void *owner);

struct tls_stream {
	struct evbuffer *input, *output;
	bool established;
	bool ended;          /* no more input will come */
	bool closed_cleanly; /* the peer ended its output with close_notify */
	bool write_failed;   /* so further output is thrown away */
	const char *failure; /* the reason that TLS has failed, or NULL */
	tls_stream_changed_fn *changed;
	void *owner;

	struct server *server;
	SSL *tls;
	int fd;
	struct event *readable, *writable, *timer;
	int reading_needs, writing_needs; /* EV_READ or EV_WRITE */
	bool input_is_left; /* OpenSSL has read ahead, so the socket would not show it */
	bool faces_sandbox, sends_close_notify, lingers;
};

/*
 * Starts the handshake, and takes `fd` and `tls` over. With no `tls` the bytes go as they are. A
 * stream to the sandbox has `first`, which has been read from `fd` already.
 */
struct tls_stream *tls_stream_new(struct server *server, int fd, SSL *tls, const uint8_t *first,
                                  size_t size, tls_stream_changed_fn *changed, void *owner);

/* Watches the socket for what the buffers now need. Call it after taking input or adding output. */
void tls_stream_update(struct tls_stream *stream);

/*
 * Sends the remaining output, and then frees the stream, which may be NULL. Unless `cleanly`, no
 * close_notify is sent, so the peer sees that the data is incomplete.
 */
void tls_stream_close(struct tls_stream *stream, bool cleanly);

/* Whether the owner may add more output. */
static inline bool tls_stream_has_room(const struct tls_stream *stream)
{
	return stream->write_failed || evbuffer_get_length(stream->output) < TLS_BUFFER_SIZE;
}
