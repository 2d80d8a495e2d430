// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * An intercepted HTTP/1 connection serves one exchange at a time. Each event on either TLS stream
 * calls pump(), which repeats step() until nothing more can move. A request and its response flow
 * at once, each only as fast as its receiver takes it, and the next request is not read until both
 * have ended. exchange.c decides whether a request is forwarded or answered here.
 *
 * Wherever the proxy and the server might disagree on where a message ends, the connection is
 * closed after that exchange.
 */

#include "proxy/credentials/exchange.h"
#include "proxy/http/forward.h"

struct h1_connection {
	struct tls_pair *pair;
	struct exchange exchange;
	struct http_reader request, response;
	struct evbuffer *request_body, *response_body;
	bool reused;

	struct exchange_state {
		bool head_sent, request_done, response_begun, response_done;
		bool has_body;
		bool holds_response; /* its head has been read, and waits for the exchange */
		bool server_closes;  /* it has been asked to, after this exchange */
		bool upgrades;       /* the client has asked for a WebSocket */
		bool tunnels;        /* and the server has agreed */
		bool last;           /* the connection ends with this exchange */
		bool closing;        /* the connection ends now */
		bool truncated;      /* the client must see that a message was cut short */
	} state;
};

static void close_truncated(struct h1_connection *connection)
{
	connection->state.closing = connection->state.truncated = true;
}

static void send_response_head(struct h1_connection *connection, struct http_head *head)
{
	/* A client that is answered early may or may not send the rest. */
	connection->state.last |= !connection->state.request_done;
	connection->state.response_begun = true;
	if (connection->state.last)
		http_add(head, "Connection", "close");
	http_write_head(connection->pair->sandbox_side->output, head);
}

static void send_answer(struct h1_connection *connection)
{
	struct exchange *exchange = &connection->exchange;

	connection->state.last |= exchange->answer.status == 400 || exchange->answer.status == 502;
	send_response_head(connection, &exchange->answer);
	http_write_body(connection->pair->sandbox_side->output, FRAMING_LENGTH,
	                exchange->answer_body);
	connection->state.response_done = true;
	connection->state.closing = connection->state.last;
}

static void give_up(struct h1_connection *connection, unsigned status, const char *why)
{
	exchange_fail(&connection->exchange, status, why);
	if (connection->state.response_begun)
		close_truncated(connection);
	else
		send_answer(connection);
}

/* Takes the scheme and host off a target that has them. Returns false if Host differs. */
static bool make_relative(struct http_head *head, const char *host)
{
	const char *rest =
		startswith(head->target, "https://") ?: startswith(head->target, "http://");

	if (!rest)
		return true;
	if (!host || strncasecmp(rest, host, strlen(host)) != 0 || rest[strlen(host)] != '/')
		return false;
	replace(&head->target, xstrdup(rest + strlen(host)));
	return true;
}

static bool usually_has_no_body(const char *method)
{
	return streq(method, "GET") || streq(method, "HEAD") || streq(method, "OPTIONS") ||
	       streq(method, "DELETE") || method_echoes(method);
}

/* Spells the framing headers in one way, as servers differ on "Chunked" and "010". */
static void normalize_framing(struct http_head *head, const struct http_reader *reader)
{
	for_each(header, &head->headers) {
		if (http_name_is(header, "transfer-encoding"))
			replace(&header->value, xstrdup("chunked"));
		else if (http_name_is(header, "content-length"))
			replace(&header->value, xformat("%llu", (unsigned long long)reader->left));
	}
}

static void send_request_head(struct h1_connection *connection)
{
	struct http_head *head = &connection->exchange.request;
	struct exchange_state *state = &connection->state;
	/* A server that ignored the body would read it as the start of the next request. */
	bool may_desync = state->has_body && (connection->exchange.without_secret ||
	                                      usually_has_no_body(head->method));

	state->head_sent = true;
	state->last |= may_desync;
	/* A request that may have to be repeated needs the connection to stay open. */
	state->server_closes =
		may_desync || head->is_1_0 || (state->last && !connection->exchange.kept);
	if (state->upgrades) {
		http_set(head, "Connection", "Upgrade", false);
		http_set(head, "Upgrade", "websocket", false);
	} else if (state->server_closes) {
		http_set(head, "Connection", "close", false);
	}
	http_write_head(connection->pair->server_side->output, head);
}

static void on_request_head(struct h1_connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	struct http_head *head = &exchange->request;
	bool has_body = connection->request.left || connection->request.framing == FRAMING_CHUNKED;
	const char *host;

	*head = TAKE_AS(connection->request.head, (struct http_head){});
	connection->response.bodiless = streq(head->method, "HEAD");
	connection->state.has_body = has_body;
	connection->state.request_done = !has_body;
	connection->state.last = head->is_1_0 || http_lists(head, "connection", "close");
	/* Any other protocol, such as h2c, would carry requests that nobody checks. */
	connection->state.upgrades = !has_body && !head->is_1_0 && streq(head->method, "GET") &&
	                             http_lists(head, "connection", "upgrade") &&
	                             http_lists(head, "upgrade", "websocket");
	http_drop_hop_headers(head);
	normalize_framing(head, &connection->request);

	if (http_find(head, "host", &host) != 1)
		host = NULL;
	if (make_relative(head, host))
		exchange_begin(exchange, host);
	else
		exchange_fail(exchange, 400, "the request's target and Host differ");
	if (exchange->owes_continue)
		buffer_printf(connection->pair->sandbox_side->output,
		              "HTTP/1.1 100 Continue\r\n\r\n");
}

/* Forwards, inspects or discards the body so far, as the exchange's action says. */
static void apply_action(struct h1_connection *connection)
{
	struct exchange *exchange = &connection->exchange;
	bool whole = connection->state.request_done;

	if (exchange->action == ACTION_INSPECT)
		exchange_inspect(exchange, connection->request_body, whole);
	if (exchange->action == ACTION_INSPECT || exchange->action == ACTION_WAIT)
		return;
	if (exchange->action == ACTION_FORWARD) {
		struct evbuffer *output = connection->pair->server_side->output;
		size_t size = evbuffer_get_length(connection->request_body);

		if (!connection->state.head_sent)
			send_request_head(connection);
		if (exchange->kept && size)
			exchange_keep(exchange, must(evbuffer_pullup(connection->request_body, -1)),
			              size);
		http_write_body(output, connection->request.framing, connection->request_body);
		if (whole) {
			exchange_filter_trailers(exchange, &connection->request.trailers);
			http_write_end(output, connection->request.framing,
			               &connection->request.trailers);
		}
		return;
	}
	buffer_empty(connection->request_body);
	if (exchange->action == ACTION_ANSWER || whole)
		send_answer(connection);
}

/* forward_request() and forward_response() return whether they made progress. */

static bool forward_request(struct h1_connection *connection)
{
	struct tls_stream *sandbox_side = connection->pair->sandbox_side,
			  *server_side = connection->pair->server_side;
	enum exchange_action action = connection->exchange.action;

	if (connection->state.request_done || action == ACTION_WAIT ||
	    (server_side && !tls_stream_has_room(server_side)) ||
	    (action == ACTION_NONE && !tls_stream_has_room(sandbox_side)))
		return false;
	switch (http_read(&connection->request, sandbox_side->input, connection->request_body)) {
	case HTTP_MORE:
		connection->state.closing = sandbox_side->ended;
		return false;
	case HTTP_BAD:
		if (action == ACTION_NONE)
			connection->exchange.request =
				TAKE_AS(connection->request.head, (struct http_head){});
		give_up(connection, 400, connection->request.fault);
		return true;
	case HTTP_HEAD:
		on_request_head(connection);
		break;
	case HTTP_DATA:
		connection->state.request_done =
			connection->request.framing == FRAMING_LENGTH && !connection->request.left;
		break;
	case HTTP_END:
		connection->state.request_done = true;
		break;
	}
	apply_action(connection);
	return true;
}

static bool response_ends_connection(const struct http_reader *response)
{
	return response->head.is_1_0 || http_lists(&response->head, "connection", "close") ||
	       response->framing == FRAMING_CLOSE;
}

/* Sends the response's head on, unless the exchange waits or repeats its request. */
static void release_response(struct h1_connection *connection)
{
	connection->state.holds_response = connection->exchange.action == ACTION_WAIT;
	if (connection->state.holds_response || connection->exchange.repeats)
		return;
	connection->state.last |= response_ends_connection(&connection->response);
	http_remove(&connection->response.head, "connection");
	send_response_head(connection, &connection->response.head);
}

static void repeat_request(struct h1_connection *connection)
{
	http_reader_reset(&connection->response);
	exchange_start_over(&connection->exchange, connection->request_body);
	connection->state.head_sent = false;
	apply_action(connection);
}

static void on_response_head(struct h1_connection *connection)
{
	struct http_head *head = &connection->response.head;
	struct evbuffer *output = connection->pair->sandbox_side->output;
	const struct upstream *upstream = connection->pair->upstream;
	_cleanup_free_ char *error = upstream ? forward_find_error(upstream, head) : NULL;

	if (error) {
		give_up(connection, 502, error);
	} else if (head->status == 101 &&
	           (!connection->state.upgrades || !http_lists(head, "upgrade", "websocket"))) {
		give_up(connection, 502,
		        "the server switched to a protocol that was not asked for");
	} else if (head->status < 200) {
		connection->state.tunnels = head->status == 101;
		http_write_head(output, head);
		http_reader_reset(&connection->response);
	} else {
		exchange_check_response(&connection->exchange, head,
		                        connection->state.request_done &&
		                                !connection->state.server_closes &&
		                                !response_ends_connection(&connection->response));
		release_response(connection);
	}
}

static void on_server_gone(struct h1_connection *connection)
{
	const struct tls_stream *server_side = connection->pair->server_side;
	_cleanup_free_ char *why = NULL;

	if (connection->state.response_begun) {
		connection->state.closing = true;
		connection->state.truncated = connection->response.framing != FRAMING_CLOSE ||
		                              !server_side->closed_cleanly;
	} else if (connection->reused && !connection->response.head.size) {
		/* The server had closed an idle connection. Clients know that race, and retry. */
		connection->state.closing = true;
	} else {
		why = xformat("the server gave no answer: %s",
		              server_side->failure ?: "it closed the connection");
		give_up(connection, 502, why);
	}
}

static bool forward_response(struct h1_connection *connection)
{
	struct tls_stream *sandbox_side = connection->pair->sandbox_side,
			  *server_side = connection->pair->server_side;
	struct http_reader *reader = &connection->response;
	_cleanup_free_ char *why = NULL;

	if (connection->exchange.action != ACTION_FORWARD || connection->state.response_done ||
	    !tls_stream_has_room(sandbox_side))
		return false;
	switch (http_read(reader, server_side->input, connection->response_body)) {
	case HTTP_MORE:
		if (server_side->ended)
			on_server_gone(connection);
		return false;
	case HTTP_BAD:
		why = xformat("bad answer from the server: %s", reader->fault);
		give_up(connection, 502, why);
		break;
	case HTTP_HEAD:
		on_response_head(connection);
		break;
	case HTTP_DATA:
		if (connection->exchange.repeats)
			buffer_empty(connection->response_body);
		http_write_body(sandbox_side->output, reader->framing, connection->response_body);
		break;
	case HTTP_END:
		if (connection->exchange.repeats) {
			repeat_request(connection);
			break;
		}
		http_write_end(sandbox_side->output, reader->framing, &reader->trailers);
		connection->state.response_done = true;
		break;
	}
	return true;
}

static bool tunnel(struct h1_connection *connection, struct tls_stream *from, struct tls_stream *to)
{
	size_t size = tls_stream_has_room(to) ? evbuffer_get_length(from->input) : 0;

	buffer_move(from->input, to->output, size);
	connection->state.closing |= from->ended && !evbuffer_get_length(from->input);
	return size;
}

static void forget_exchange(struct h1_connection *connection)
{
	exchange_reset(&connection->exchange);
	http_reader_reset(&connection->request);
	http_reader_reset(&connection->response);
	connection->state = (struct exchange_state){};
}

/*
 * Whether the server has closed, or sent something, between exchanges. A TLS alert right after the
 * handshake does not count, since the first request is to get a 502 for it.
 */
static bool server_has_left(const struct h1_connection *connection)
{
	const struct tls_stream *server_side = connection->pair->server_side;
	bool idle =
		connection->exchange.action == ACTION_NONE ||
		(connection->exchange.action == ACTION_FORWARD && connection->state.response_done);

	return server_side && idle &&
	       (evbuffer_get_length(server_side->input) ||
	        (server_side->ended &&
	         (connection->reused || connection->state.response_done || !server_side->failure)));
}

static bool step(struct h1_connection *connection)
{
	struct tls_stream *sandbox_side = connection->pair->sandbox_side,
			  *server_side = connection->pair->server_side;
	struct exchange_state *state = &connection->state;

	if (state->tunnels)
		return tunnel(connection, sandbox_side, server_side) +
		       tunnel(connection, server_side, sandbox_side);
	if (sandbox_side->write_failed || server_has_left(connection)) {
		state->closing = true;
	} else if (state->request_done && state->response_done) {
		bool last = state->last;

		forget_exchange(connection);
		connection->reused = true;
		state->closing = last;
	} else if (!forward_request(connection) && !state->closing &&
	           !forward_response(connection)) {
		/* Nobody waits for the answer, and a server should stop working on it. */
		if (!state->closing && sandbox_side->ended && state->request_done)
			close_truncated(connection);
		return false;
	}
	return true;
}

static void pump(void *context)
{
	struct h1_connection *connection = context;
	struct tls_pair *pair = connection->pair;
	bool cleanly;

	while (!connection->state.closing && step(connection))
		;
	if (!connection->state.closing) {
		tls_stream_update(pair->sandbox_side);
		if (pair->server_side)
			tls_stream_update(pair->server_side);
		return;
	}
	cleanly = !connection->state.truncated;
	forget_exchange(connection);
	tls_pair_close(pair, cleanly);
	evbuffer_free(connection->request_body);
	evbuffer_free(connection->response_body);
	free(connection);
}

static void resume(void *context)
{
	struct h1_connection *connection = context;

	if (connection->state.holds_response)
		release_response(connection);
	else
		apply_action(connection);
	pump(connection);
}

void http1_serve(struct tls_pair *pair)
{
	struct h1_connection *connection = xcalloc(1, sizeof(*connection));

	*connection = (struct h1_connection){
		.pair = pair,
		.exchange = {.pair = pair, .resume = resume, .owner = connection},
		.response.response = true,
		.request_body = must(evbuffer_new()),
		.response_body = must(evbuffer_new()),
	};
	tls_pair_set_callback(pair, pump, connection);
}
