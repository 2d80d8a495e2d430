// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/tls/tls_stream.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/param.h>

#define RECORD_SIZE SSL3_RT_MAX_PLAIN_LENGTH
#define READ_AHEAD (64 << 10)
#define LINGER_SECONDS 5

static void tls_stream_free(struct tls_stream *stream)
{
	event_free(stream->readable);
	event_free(stream->writable);
	event_free(stream->timer);
	evbuffer_free(stream->input);
	evbuffer_free(stream->output);
	SSL_free(stream->tls);
	closep(&stream->fd);
	stream->server->tls_streams--;
	server_connection_ended(stream->server);
	free(stream);
}

/*
 * After an SSL call that made no progress, returns the event to wait for, or 0 if the call has
 * failed for good.
 */
static int event_needed(struct tls_stream *stream, int result)
{
	int error = SSL_get_error(stream->tls, result);
	long verified = SSL_get_verify_result(stream->tls);
	unsigned long reason = ERR_peek_error();

	ERR_clear_error();
	if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
		return error == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE;
	stream->closed_cleanly |= error == SSL_ERROR_ZERO_RETURN;
	if (error == SSL_ERROR_SSL && !stream->failure &&
	    ERR_GET_REASON(reason) != SSL_R_UNEXPECTED_EOF_WHILE_READING)
		stream->failure = verified != X509_V_OK ? X509_verify_cert_error_string(verified)
		                                        : ERR_reason_error_string(reason);
	return 0;
}

static void continue_handshake(struct tls_stream *stream)
{
	int r = SSL_do_handshake(stream->tls);

	stream->established = r == 1;
	stream->reading_needs = r == 1 ? EV_READ : event_needed(stream, r);
	stream->ended = stream->write_failed = !stream->reading_needs;
	if (stream->established || stream->ended)
		event_del(stream->timer);
}

/* These two return the bytes that they have moved. If none, *ret_needs is as event_needed()'s. */

static ssize_t write_some(struct tls_stream *stream, const void *data, size_t size, int *ret_needs)
{
	ssize_t sent = stream->tls ? SSL_write(stream->tls, data, (int)size)
	                           : send(stream->fd, data, size, MSG_NOSIGNAL);

	if (sent <= 0 && stream->tls)
		*ret_needs = event_needed(stream, (int)sent);
	else if (sent <= 0)
		*ret_needs = errno == EAGAIN ? EV_WRITE : 0;
	return sent;
}

static ssize_t read_some(struct tls_stream *stream, void *data, size_t size, int *ret_needs)
{
	ssize_t got = stream->tls ? SSL_read(stream->tls, data, (int)size)
	                          : recv(stream->fd, data, size, 0);

	if (got <= 0 && stream->tls) {
		*ret_needs = event_needed(stream, (int)got);
	} else if (got <= 0) {
		*ret_needs = got < 0 && errno == EAGAIN ? EV_READ : 0;
		stream->closed_cleanly = !got;
	}
	return got;
}

static void write_records(struct tls_stream *stream)
{
	size_t size;

	stream->writing_needs = EV_WRITE;
	while (!stream->write_failed &&
	       (size = MIN(evbuffer_get_length(stream->output), RECORD_SIZE))) {
		ssize_t sent =
			write_some(stream, must(evbuffer_pullup(stream->output, (ssize_t)size)),
		                   size, &stream->writing_needs);

		if (sent <= 0) {
			stream->write_failed = !stream->writing_needs;
			return;
		}
		evbuffer_drain(stream->output, sent);
	}
}

/* OpenSSL writes each record by itself. Corked, they wake the peer once. */
static void send_output(struct tls_stream *stream)
{
	bool has_several = evbuffer_get_length(stream->output) > RECORD_SIZE;

	if (has_several)
		setsockopt(stream->fd, IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int));
	write_records(stream);
	if (has_several)
		setsockopt(stream->fd, IPPROTO_TCP, TCP_CORK, &(int){0}, sizeof(int));
}

static void receive_input(struct tls_stream *stream)
{
	static uint8_t record[RECORD_SIZE];

	stream->reading_needs = EV_READ;
	stream->input_is_left = false;
	while (!stream->ended && evbuffer_get_length(stream->input) < TLS_BUFFER_SIZE) {
		ssize_t got = read_some(stream, record, sizeof(record), &stream->reading_needs);

		if (got <= 0) {
			stream->ended = !stream->reading_needs;
			return;
		}
		buffer_add(stream->input, record, got);
	}
	stream->input_is_left = stream->tls && SSL_has_pending(stream->tls);
}

static bool watch(struct event *event, bool is_wanted, const struct timeval *at_the_latest)
{
	return (is_wanted ? event_add(event, at_the_latest) : event_del(event)) == 0;
}

void tls_stream_update(struct tls_stream *stream)
{
	/* Unlike event_active(), this gives the other connections their turn first. */
	const struct timeval *next_turn = stream->input_is_left ? &(struct timeval){} : NULL;
	int wanted = 0;

	if (stream->write_failed)
		buffer_empty(stream->output);
	if (!stream->ended && evbuffer_get_length(stream->input) < TLS_BUFFER_SIZE)
		wanted |= stream->reading_needs;
	if (stream->established && evbuffer_get_length(stream->output))
		wanted |= stream->writing_needs;
	if (!watch(stream->readable, wanted & EV_READ, next_turn) ||
	    !watch(stream->writable, wanted & EV_WRITE, NULL))
		event_active(stream->timer, EV_TIMEOUT, 0);
}

static void on_ready(int fd, short events, void *context)
{
	struct tls_stream *stream = context;

	/* Only the timer has no descriptor. */
	if (fd < 0) {
		stream->ended = stream->write_failed = true;
		stream->failure = stream->failure ?: "it took too long";
	} else if (!stream->established && !stream->ended) {
		continue_handshake(stream);
	}
	if (stream->established) {
		send_output(stream);
		receive_input(stream);
	}
	tls_stream_update(stream);
	stream->changed(stream->owner);
}

/*
 * Feeds OpenSSL the bytes that were sniffed. They must all be consumed, so that the handshake goes
 * on from the socket with nothing lost.
 */
static void replay(struct tls_stream *stream, const uint8_t *first, size_t size)
{
	BIO *memory = must(BIO_new_mem_buf(first, (int)size));

	BIO_set_mem_eof_return(memory, -1);
	SSL_set0_rbio(stream->tls, memory);
	continue_handshake(stream);
	if (BIO_pending(memory))
		stream->ended = stream->write_failed = true;
	must(SSL_set_rfd(stream->tls, stream->fd) ? stream : NULL);
}

struct tls_stream *tls_stream_new(struct server *server, int fd, SSL *tls, const uint8_t *first,
                                  size_t size, tls_stream_changed_fn *changed, void *owner)
{
	struct tls_stream *stream = xcalloc(1, sizeof(*stream));

	*stream = (struct tls_stream){
		.input = must(evbuffer_new()),
		.output = must(evbuffer_new()),
		.changed = changed,
		.owner = owner,
		.server = server,
		.tls = tls,
		.fd = fd,
		.established = !tls,
		.faces_sandbox = size,
		.readable =
			must(event_new(server->base, fd, EV_READ | EV_PERSIST, on_ready, stream)),
		.writable =
			must(event_new(server->base, fd, EV_WRITE | EV_PERSIST, on_ready, stream)),
		.timer = must(evtimer_new(server->base, on_ready, stream)),
	};
	server->connections++;
	server->tls_streams++;
	socket_tune(fd, KEEPALIVE_SECONDS);
	event_active(stream->readable, EV_READ, 0);
	if (!tls) {
		stream->reading_needs = EV_READ;
		stream->writing_needs = EV_WRITE;
		if (size)
			buffer_add(stream->input, first, size);
		return stream;
	}
	SSL_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
	SSL_set_read_ahead(tls, 1);
	SSL_set_default_read_buffer_len(tls, READ_AHEAD);
	must(SSL_set_fd(tls, fd) ? stream : NULL);
	event_add(stream->timer, &(struct timeval){.tv_sec = CONNECT_SECONDS});
	if (size)
		replay(stream, first, size);
	return stream;
}

/*
 * Is the callback of a closing stream. The kernel resets a socket that is closed with input unread,
 * and its peer may then lose the last answer. So the stream flushes its output, shuts down its
 * writing, and discards the client's input for a while.
 */
static void on_closing(void *context)
{
	struct tls_stream *stream = context;
	bool sends = stream->established && !stream->write_failed;

	buffer_empty(stream->input);
	if (sends && evbuffer_get_length(stream->output)) {
		if (!stream->faces_sandbox)
			event_add(stream->timer, &(struct timeval){.tv_sec = CONNECT_SECONDS});
		tls_stream_update(stream);
		return;
	}
	if (sends && !stream->lingers) {
		int r = stream->tls && stream->sends_close_notify ? SSL_shutdown(stream->tls) : 0;

		if (r < 0 && event_needed(stream, r) == EV_WRITE) {
			tls_stream_update(stream);
			event_add(stream->writable, NULL);
			return;
		}
		shutdown(stream->fd, SHUT_WR);
		event_add(stream->timer, &(struct timeval){.tv_sec = LINGER_SECONDS});
		stream->lingers = true;
	}
	if (sends && !stream->ended && stream->faces_sandbox)
		tls_stream_update(stream);
	else
		tls_stream_free(stream);
}

void tls_stream_close(struct tls_stream *stream, bool cleanly)
{
	if (!stream)
		return;
	stream->sends_close_notify = cleanly;
	stream->changed = on_closing;
	stream->owner = stream;
	on_closing(stream);
}
