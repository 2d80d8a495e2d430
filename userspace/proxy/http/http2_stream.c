// SPDX-License-Identifier: GPL-2.0-only
/*
 * Forwards one HTTP/2 request and its response. A sender's flow-control window reopens only as the
 * receiver takes the bytes, which bounds what a stream can hold.
 */

#include "proxy/http/http2.h"

#include <sys/param.h>

static nghttp2_session *session_of(const struct h2_stream *stream, int side)
{
	return stream->connection->sides[side].session;
}

static size_t *body_bytes(const struct h2_stream *stream)
{
	return &stream->connection->pair->client.server->body_bytes;
}

static void resume(void *context);

struct h2_stream *stream_new(struct h2_connection *connection, int32_t id)
{
	struct h2_stream *stream = xcalloc(1, sizeof(*stream));

	stream->connection = connection;
	stream->exchange =
		(struct exchange){.pair = connection->pair, .resume = resume, .owner = stream};
	stream->messages[SANDBOX_SIDE].id = id;
	for (int side = 0; side < SIDES; side++)
		stream->messages[side].body = must(evbuffer_new());
	LIST_INSERT_HEAD(&connection->streams, stream, siblings);
	connection->count++;
	return stream;
}

/*
 * Updates the server's total with this stream's heads and refs, which compression lets a client
 * make far larger than what it sends.
 */
static void account_memory(struct h2_stream *stream)
{
	const struct exchange *exchange = &stream->exchange;
	size_t size = exchange->request.size +
	              (exchange->push ? push_memory_size(exchange->push) : 0) +
	              (exchange->answer_body ? evbuffer_get_length(exchange->answer_body) : 0);

	for (int side = 0; side < SIDES; side++)
		size += stream->messages[side].head.size + stream->messages[side].trailers.size;
	exchange->pair->client.server->header_bytes += size - TAKE_AS(stream->header_bytes, size);
}

bool stream_has_room(struct h2_stream *stream)
{
	const struct tls_pair *pair = stream->connection->pair;

	account_memory(stream);
	if (pair->client.server->header_bytes <= MAX_HEADER_BYTES)
		return true;
	client_fail(&pair->client, OP_REQUEST, pair->name,
	            "heads and lists of refs pass 64 MiB in HTTP/2 streams");
	return false;
}

static void reopen_window(struct h2_stream *stream, int side, size_t size)
{
	struct h2_message *message = &stream->messages[side];
	size_t prepaid = MIN(size, message->prepaid);

	assert(*body_bytes(stream) >= size);
	*body_bytes(stream) -= size;
	message->prepaid -= prepaid;
	if (message->id && session_of(stream, side))
		nghttp2_session_consume_stream(session_of(stream, side), message->id,
		                               size - prepaid);
}

static void discard(struct h2_stream *stream, int side)
{
	struct h2_message *message = &stream->messages[side];

	reopen_window(stream, side, evbuffer_get_length(message->body));
	buffer_empty(message->body);
	message->discards = true;
}

void stream_free(struct h2_stream *stream)
{
	for (int side = 0; side < SIDES; side++) {
		discard(stream, side);
		http_clear(&stream->messages[side].head);
		http_clear(&stream->messages[side].trailers);
		evbuffer_free(stream->messages[side].body);
	}
	exchange_reset(&stream->exchange);
	account_memory(stream);
	LIST_REMOVE(stream, siblings);
	stream->connection->count--;
	free(stream);
}

static void reset(struct h2_stream *stream, int side, uint32_t error)
{
	if (stream->messages[side].id)
		nghttp2_submit_rst_stream(session_of(stream, side), 0, stream->messages[side].id,
		                          error);
}

typedef VEC(nghttp2_nv) nv_list;

static void nv_list_clear(nv_list *list)
{
	free(list->items);
}

/* Appends a header without copying it. nghttp2 copies it later, with the name in lower case. */
static void add_nv(nv_list *list, const char *name, const char *value, bool secret)
{
	/* If HPACK indexed a secret, the sandbox could guess it from the sizes of its requests. */
	vec_push(list, {.name = (uint8_t *)name,
	                .value = (uint8_t *)value,
	                .namelen = strlen(name),
	                .valuelen = strlen(value),
	                .flags = secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE});
}

static void add_headers(nv_list *list, const struct http_head *head)
{
	for_each(header, &head->headers)
		add_nv(list, header->name, header->value, header->secret);
}

/* Is nghttp2's callback for a body: it gives one session the bytes that the other side has sent. */
static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
	struct h2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
	int from = !((struct h2_side *)context)->index;
	_cleanup_(nv_list_clear) nv_list trailers = {};
	struct h2_message *message;
	size_t size;

	/* This is the first attempt of a request that has been repeated. */
	if (!stream)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	message = &stream->messages[from];
	size = MIN(room, evbuffer_get_length(message->body));
	evbuffer_remove(message->body, out, size);
	reopen_window(stream, from, size);
	if (!message->ended || message->discards || evbuffer_get_length(message->body))
		return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;

	*flags |= NGHTTP2_DATA_FLAG_EOF;
	add_headers(&trailers, &message->trailers);
	if (trailers.count) {
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		if (nghttp2_submit_trailer(session, id, trailers.items, trailers.count) < 0)
			return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	return (ssize_t)size;
}

/*
 * Sends a response's head. One that ends its stream must still do so, since gRPC takes it for the
 * trailers.
 */
static void respond(struct h2_stream *stream, const struct http_head *head, bool ends)
{
	nghttp2_data_provider provider = {.read_callback = read_body};
	_cleanup_free_ char *status = xformat("%u", head->status);
	_cleanup_(nv_list_clear) nv_list list = {};
	nghttp2_session *session = session_of(stream, SANDBOX_SIDE);
	int32_t id = stream->messages[SANDBOX_SIDE].id;

	if (!id)
		return;
	add_nv(&list, ":status", status, false);
	add_headers(&list, head);
	stream->answered = head->status >= 200;
	if ((stream->answered ? nghttp2_submit_response(session, id, list.items, list.count,
	                                                ends ? NULL : &provider)
	                      : nghttp2_submit_headers(session, 0, id, NULL, list.items, list.count,
	                                               NULL)) < 0)
		reset(stream, SANDBOX_SIDE, NGHTTP2_INTERNAL_ERROR);
}

static void send_answer(struct h2_stream *stream)
{
	struct h2_message *message = &stream->messages[SERVER_SIDE];
	size_t size = evbuffer_get_length(stream->exchange.answer_body);

	buffer_move(stream->exchange.answer_body, message->body, size);
	*body_bytes(stream) += size;
	message->ended = true;
	respond(stream, &stream->exchange.answer, !size);
}

static void send_request(struct h2_stream *stream)
{
	const struct http_head *head = &stream->exchange.request;
	nghttp2_data_provider provider = {.read_callback = read_body};
	const struct h2_message *message = &stream->messages[SANDBOX_SIDE];
	bool ends = message->ended && !evbuffer_get_length(message->body);
	_cleanup_(nv_list_clear) nv_list list = {};
	int32_t id;

	add_nv(&list, ":method", head->method, false);
	add_nv(&list, ":scheme", "https", false);
	add_nv(&list, ":path", head->target, false);
	add_headers(&list, head);
	id = nghttp2_submit_request(session_of(stream, SERVER_SIDE), NULL, list.items, list.count,
	                            ends ? NULL : &provider, stream);
	stream->forwarded = true;
	stream->messages[SERVER_SIDE].id = MAX(id, 0);
	if (id < 0)
		reset(stream, SANDBOX_SIDE, NGHTTP2_REFUSED_STREAM);
}

/* Forwards, inspects or discards the request so far, as the exchange's action says. */
static void apply_action(struct h2_stream *stream)
{
	struct exchange *exchange = &stream->exchange;
	struct h2_message *message = &stream->messages[SANDBOX_SIDE];

	if (exchange->action == ACTION_INSPECT) {
		exchange_inspect(exchange, message->body, message->ended);
		account_memory(stream);
	}
	if (exchange->action == ACTION_FORWARD && !stream->forwarded)
		send_request(stream);
	if (exchange->action != ACTION_DRAIN && exchange->action != ACTION_ANSWER)
		return;
	discard(stream, SANDBOX_SIDE);
	if (!stream->messages[SERVER_SIDE].ended &&
	    (exchange->action == ACTION_ANSWER || message->ended))
		send_answer(stream);
}

/*
 * Leaves the head with one host name, as :authority, which has to come first. Returns a copy of the
 * name, or NULL if there is none or two differ.
 */
static char *normalize_authority(struct http_head *head)
{
	const char *authority, *host;
	char *normalized;

	http_find(head, ":authority", &authority);
	if (http_find(head, "host", &host) > 1 || (!host && !authority) ||
	    (host && authority && strcasecmp(host, authority) != 0))
		return NULL;
	normalized = xstrdup(authority ?: host);
	http_remove(head, ":authority");
	http_remove(head, "host");
	http_add(head, ":authority", normalized);
	for (struct header *at = &head->headers.items[head->headers.count - 1];
	     at > head->headers.items; at--)
		at[0] = TAKE_AS(at[-1], at[0]);
	return normalized;
}

static void on_request_head(struct h2_stream *stream)
{
	struct exchange *exchange = &stream->exchange;
	_cleanup_free_ char *authority = NULL;

	exchange->request = TAKE_AS(stream->messages[SANDBOX_SIDE].head, (struct http_head){});
	stream->messages[SANDBOX_SIDE].has_head = true;
	authority = normalize_authority(&exchange->request);
	/*
	 * nghttp2 refuses Transfer-Encoding, but not Transfer_Encoding, which a gateway might obey.
	 */
	http_remove(&exchange->request, "transfer-encoding");
	exchange_begin(exchange, authority);
	if (exchange->owes_continue)
		respond(stream, &(struct http_head){.status = 100}, false);
	apply_action(stream);
}

/* Drops the response, and sends the request again on a new stream of the server's session. */
static void repeat_request(struct h2_stream *stream)
{
	struct h2_message *request = &stream->messages[SANDBOX_SIDE];
	struct h2_message *response = &stream->messages[SERVER_SIDE];

	for (int side = 0; side < SIDES; side++)
		discard(stream, side);
	reset(stream, SERVER_SIDE, NGHTTP2_CANCEL);
	if (response->id)
		nghttp2_session_set_stream_user_data(session_of(stream, SERVER_SIDE), response->id,
		                                     NULL);
	http_clear(&response->head);
	http_clear(&response->trailers);
	*response = (struct h2_message){.body = response->body};

	exchange_start_over(&stream->exchange, request->body);
	request->discards = false;
	request->prepaid = evbuffer_get_length(request->body);
	*body_bytes(stream) += request->prepaid;
	send_request(stream);
}

static void release_response(struct h2_stream *stream)
{
	struct h2_message *response = &stream->messages[SERVER_SIDE];

	stream->holds_response = false;
	if (stream->exchange.repeats && stream->messages[SANDBOX_SIDE].id) {
		repeat_request(stream);
		return;
	}
	respond(stream, &response->head,
	        response->ended && !evbuffer_get_length(response->body) &&
	                !response->trailers.headers.count);
	http_clear(&response->head);
}

static void resume(void *context)
{
	struct h2_stream *stream = context;
	const struct tls_stream *tls = stream->connection->pair->sandbox_side;

	if (stream->holds_response)
		release_response(stream);
	else
		apply_action(stream);
	tls->changed(tls->owner);
}

void stream_on_head(struct h2_stream *stream, int side, bool ends)
{
	struct h2_message *message = &stream->messages[side];

	if (message->has_head) {
		if (side == SANDBOX_SIDE)
			exchange_filter_trailers(&stream->exchange, &message->trailers);
		return;
	}
	message->ended = ends;
	if (side == SANDBOX_SIDE) {
		on_request_head(stream);
		return;
	}
	message->has_head = message->head.status >= 200;
	if (message->has_head)
		exchange_check_response(&stream->exchange, &message->head,
		                        stream->messages[SANDBOX_SIDE].ended);
	stream->holds_response = stream->exchange.action == ACTION_WAIT;
	if (!stream->holds_response)
		release_response(stream);
}

static void forward_body(struct h2_stream *stream, int side)
{
	if (side == SANDBOX_SIDE)
		apply_action(stream);
	if (stream->messages[!side].id)
		nghttp2_session_resume_data(session_of(stream, !side), stream->messages[!side].id);
}

static void abandon(struct h2_stream *stream)
{
	for (int side = 0; side < SIDES; side++) {
		discard(stream, side);
		reset(stream, side, NGHTTP2_ENHANCE_YOUR_CALM);
	}
	renewal_cancel(&stream->exchange.waiter);
	stream->exchange.action = ACTION_NONE;
}

void stream_on_data(struct h2_stream *stream, int side, const uint8_t *data, size_t size)
{
	const struct tls_pair *pair = stream->connection->pair;
	struct h2_message *message = &stream->messages[side];

	if (!message->discards && *body_bytes(stream) + size > MAX_BODY_BYTES) {
		client_fail(&pair->client, OP_REQUEST, pair->name,
		            "more than 256 MiB wait unread in HTTP/2 streams");
		abandon(stream);
	}
	if (stream->exchange.action == ACTION_INSPECT && !stream_has_room(stream))
		abandon(stream);
	*body_bytes(stream) += size;
	if (side == SANDBOX_SIDE)
		exchange_keep(&stream->exchange, data, size);
	if (message->discards) {
		reopen_window(stream, side, size);
		return;
	}
	buffer_add(message->body, data, size);
	/* A body that is needed whole may be larger than the window. The exchange limits it. */
	if (stream->exchange.action == ACTION_INSPECT && stream->exchange.on_body) {
		nghttp2_session_consume_stream(session_of(stream, side), message->id, size);
		message->prepaid += size;
	}
	forward_body(stream, side);
}

void stream_on_end(struct h2_stream *stream, int side)
{
	stream->messages[side].ended = true;
	forward_body(stream, side);
}

void stream_on_close(struct h2_stream *stream, int side, uint32_t error)
{
	const struct tls_pair *pair = stream->connection->pair;
	bool complete = stream->messages[side].ended;

	stream->messages[side].id = 0;
	discard(stream, !side);
	if (!stream->messages[!side].id) {
		stream_free(stream);
	} else if (side == SANDBOX_SIDE) {
		if (!complete || error || !stream->messages[SERVER_SIDE].ended)
			reset(stream, SERVER_SIDE, NGHTTP2_CANCEL);
	} else if (!complete && !pair->server_side && !stream->answered) {
		renewal_cancel(&stream->exchange.waiter);
		discard(stream, SERVER_SIDE);
		stream->messages[SERVER_SIDE].discards = false;
		exchange_fail(&stream->exchange, 502, pair->failure);
		apply_action(stream);
	} else if (!complete) {
		reset(stream, SANDBOX_SIDE, error ?: NGHTTP2_INTERNAL_ERROR);
	}
}
