// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The proxy is an nghttp2 server to the client, and an nghttp2 client to the real server. Each
 * event on either TLS stream calls pump(), which feeds both sessions their input and collects their
 * output. nghttp2 checks each message's pseudo-headers, bytes and length, and its callbacks here
 * pass the parts to http2_stream.c. No frame is copied across: every header block is decoded,
 * checked and encoded again.
 */

#include "proxy/http/http2.h"

#define MAX_QUEUED_FRAMES 4096
#define HEADER_OVERHEAD 32 /* RFC 9113, 6.5.2 */

static struct h2_stream *stream_at(nghttp2_session *session, int32_t id)
{
	return nghttp2_session_get_stream_user_data(session, id);
}

static void report(const struct h2_side *side, const char *fault)
{
	const struct tls_pair *pair = side->connection->pair;
	_cleanup_free_ char *why =
		xformat("bad HTTP/2 from the %s: %s",
	                side->index == SANDBOX_SIDE ? "client" : "server", fault);

	client_fail(&pair->client, OP_REQUEST, pair->name, why);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	const struct h2_side *side = context;
	int32_t id = frame->hd.stream_id;

	if (side->index != SANDBOX_SIDE || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	/* A stream that the client has reset lives on until the server has been told. */
	if (side->connection->count >= (size_t)2 * MAX_STREAMS)
		return nghttp2_submit_rst_stream(session, 0, id, NGHTTP2_REFUSED_STREAM);
	return nghttp2_session_set_stream_user_data(session, id, stream_new(side->connection, id));
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *raw_name,
                     size_t name_size, const uint8_t *raw_value, size_t value_size, uint8_t flags,
                     void *context)
{
	const char *name = (const char *)raw_name, *value = (const char *)raw_value;
	struct h2_stream *stream = stream_at(session, frame->hd.stream_id);
	const struct h2_side *side = context;
	struct h2_message *message = stream ? &stream->messages[side->index] : NULL;
	struct http_head *head;

	if (!message)
		return 0;
	head = message->has_head ? &message->trailers : &message->head;
	head->size += name_size + value_size + HEADER_OVERHEAD;
	if (head->size > MAX_HTTP_HEAD) {
		report(side, "the head is too long");
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	if (!stream_has_room(stream))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	if (streq(name, ":method"))
		replace(&head->method, xstrdup(value));
	else if (streq(name, ":path"))
		replace(&head->target, xstrdup(value));
	else if (streq(name, ":status"))
		head->status = strtoul(value, NULL, 10);
	else if (!streq(name, ":scheme"))
		http_add(head, name, value);
	return 0;
}

/* Lets the client's streams run to their end, and sends its next ones to a new connection. */
static void send_goaway(struct h2_connection *connection)
{
	nghttp2_session *session = connection->sides[SANDBOX_SIDE].session;

	nghttp2_submit_goaway(session, 0, nghttp2_session_get_last_proc_stream_id(session),
	                      NGHTTP2_NO_ERROR, NULL, 0);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct h2_stream *stream = stream_at(session, frame->hd.stream_id);
	bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	const struct h2_side *side = context;

	if (frame->hd.type == NGHTTP2_GOAWAY && side->index == SERVER_SIDE)
		send_goaway(side->connection);
	if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	if (frame->hd.type == NGHTTP2_HEADERS)
		stream_on_head(stream, side->index, ends);
	/* A 401 may have moved the exchange to another stream. */
	if (ends && stream_at(session, frame->hd.stream_id))
		stream_on_end(stream, side->index);
	if (frame->hd.type == NGHTTP2_HEADERS && !side->connection->pair->server_side)
		send_goaway(side->connection);
	return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
	struct h2_stream *stream = stream_at(session, id);

	/* Flow control acts on streams alone, so that one which stalls holds up no other. */
	nghttp2_session_consume_connection(session, size);
	if (stream)
		stream_on_data(stream, ((struct h2_side *)context)->index, data, size);
	return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *context)
{
	struct h2_stream *stream = stream_at(session, id);

	if (stream)
		stream_on_close(stream, ((struct h2_side *)context)->index, error);
	return 0;
}

static int on_invalid_frame(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *context)
{
	report(context, nghttp2_strerror(error));
	return 0;
}

static int on_invalid_header(nghttp2_session *session, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_size, const uint8_t *value,
                             size_t value_size, uint8_t flags, void *context)
{
	report(context, "malformed header");
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static void open_side(struct h2_connection *connection, int index, struct tls_stream *tls)
{
	const nghttp2_settings_entry settings[] = {
		{.settings_id = NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, .value = MAX_STREAMS},
		{.settings_id = NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, .value = STREAM_WINDOW},
		{.settings_id = NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, .value = MAX_HTTP_HEAD},
		{.settings_id = NGHTTP2_SETTINGS_ENABLE_PUSH, .value = 0},
	};
	struct h2_side *side = &connection->sides[index];
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_option *options = NULL;

	*side = (struct h2_side){.connection = connection, .index = index, .tls = tls};
	nghttp2_session_callbacks_new(&callbacks);
	nghttp2_option_new(&options);
	nghttp2_session_callbacks_set_on_begin_headers_callback(must(callbacks), on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
	nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
	nghttp2_option_set_no_auto_window_update(must(options), 1);
	nghttp2_option_set_no_closed_streams(options, 1);
	/* The block must have room for the secret beside the longest head. */
	nghttp2_option_set_max_send_header_block_length(options, (size_t)4 * MAX_HTTP_HEAD);

	if (index == SANDBOX_SIDE)
		nghttp2_session_server_new2(&side->session, callbacks, side, options);
	else
		nghttp2_session_client_new2(&side->session, callbacks, side, options);
	nghttp2_submit_settings(must(side->session), 0, settings, ELEMENTS(settings));
	nghttp2_session_set_local_window_size(side->session, 0, 0, 16 * STREAM_WINDOW);
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(options);
}

/* Runs one session. Returns how many bytes it has queued, or -1 once the session is over. */
static ssize_t serve_side(struct h2_side *side)
{
	struct tls_stream *tls = side->tls;
	ssize_t r = 0, sent = 0;
	const uint8_t *data;
	size_t size;

	while (r >= 0 && (size = evbuffer_get_contiguous_space(tls->input))) {
		r = nghttp2_session_mem_recv(side->session,
		                             evbuffer_pullup(tls->input, (ssize_t)size), size);
		evbuffer_drain(tls->input, size);
	}
	while (r >= 0 && tls_stream_has_room(tls) &&
	       (r = nghttp2_session_mem_send(side->session, &data)) > 0) {
		buffer_add(tls->output, data, r);
		sent += r;
	}
	if (r >= 0 && nghttp2_session_get_outbound_queue_size(side->session) > MAX_QUEUED_FRAMES)
		r = NGHTTP2_ERR_FLOODED;
	if (r < 0)
		report(side, nghttp2_strerror((int)r));
	if (r < 0 || tls->ended ||
	    (!nghttp2_session_want_read(side->session) &&
	     !nghttp2_session_want_write(side->session)))
		return -1;
	return sent;
}

/* Closes the server's side. The responses that it has sent in full still reach the client. */
static void on_server_gone(struct h2_connection *connection)
{
	struct tls_pair *pair = connection->pair;
	bool used =
		nghttp2_session_get_last_proc_stream_id(connection->sides[SANDBOX_SIDE].session);

	pair->failure = xformat("the server gave no answer: %s",
	                        pair->server_side->failure ?: "it closed the connection");
	/* After a TLS alert the first request is still accepted, to get a 502 that names it. */
	if (used || !pair->server_side->failure)
		send_goaway(connection);
	nghttp2_session_del(TAKE_PTR(connection->sides[SERVER_SIDE].session));
	tls_stream_close(TAKE_PTR(pair->server_side), true);
	for (struct h2_stream *stream = LIST_FIRST(&connection->streams), *next; stream;
	     stream = next) {
		next = LIST_NEXT(stream, siblings);
		if (stream->messages[SERVER_SIDE].id)
			stream_on_close(stream, SERVER_SIDE, NGHTTP2_INTERNAL_ERROR);
	}
}

static void connection_free(struct h2_connection *connection)
{
	for (int side = 0; side < SIDES; side++)
		nghttp2_session_del(TAKE_PTR(connection->sides[side].session));
	while (!LIST_EMPTY(&connection->streams))
		stream_free(LIST_FIRST(&connection->streams));
	tls_pair_close(connection->pair, true);
	free(connection);
}

static void pump(void *context)
{
	struct h2_connection *connection = context;
	struct tls_pair *pair = connection->pair;
	ssize_t sandbox_side, server_side;
	int rounds = 0;

	/* Whatever one session reads or sends may give the other something to send. */
	do {
		sandbox_side = serve_side(&connection->sides[SANDBOX_SIDE]);
		server_side = pair->server_side ? serve_side(&connection->sides[SERVER_SIDE]) : 0;
		if (sandbox_side < 0) {
			connection_free(connection);
			return;
		}
		if (server_side < 0)
			on_server_gone(connection);
	} while (sandbox_side || server_side || !rounds++);
	tls_stream_update(pair->sandbox_side);
	if (pair->server_side)
		tls_stream_update(pair->server_side);
}

void http2_serve(struct tls_pair *pair)
{
	struct h2_connection *connection = xcalloc(1, sizeof(*connection));

	connection->pair = pair;
	open_side(connection, SANDBOX_SIDE, pair->sandbox_side);
	if (pair->server_side)
		open_side(connection, SERVER_SIDE, pair->server_side);
	tls_pair_set_callback(pair, pump, connection);
}
