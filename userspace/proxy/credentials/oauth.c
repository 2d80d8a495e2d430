// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * A server may accept each refresh token only once. If its answer were lost, the user would be
 * logged out on the host too. So the client's request is not forwarded. The proxy makes one of its
 * own, on a connection of its own, and finishes it whatever the client does:
 *
 *   1. The helper reads the refresh token from the login's file. With it comes a lock, for which
 *      the user's other runs wait, so that no two of them spend the same token.
 *   2. The proxy dials the server, and sends that token with the client's id. It leaves out
 *      `scope`, by which the sandbox could narrow the host's login.
 *   3. The helper saves the new tokens in the file, and makes an answer with placeholders.
 *
 * Of an error, only its code reaches the client, as the rest may quote the token.
 */

#include "proxy/credentials/oauth.h"

#include "proxy/core/dial.h"
#include "proxy/credentials/helper_client.h"
#include <event2/http.h>
#include <jansson.h>

#define FORM_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%+*"
#define MAX_ERROR_CODE 64
#define LOCK_RETRY_MS 100
#define LOCK_ATTEMPTS 1200

struct refresh {
	struct client client;
	size_t credential;
	char name[HOST_SIZE];
	uint16_t port;
	struct name_verdict verdict;
	struct refresh_request request;
	struct http_head head;
	struct waiter_list waiters;

	int lock;
	unsigned lock_attempts;
	char *body; /* holds the token */
	struct tls_stream *stream;
	struct event *timer;
	struct http_reader response;
	struct evbuffer *response_body;

	unsigned status;
	const char *outcome;
};

/* Returns a copy of a form's value as it is spelled, or NULL. */
static char *form_value(const char *form, const char *name)
{
	for (const char *at = form; at; at = startswith(strchrnul(at, '&'), "&")) {
		const char *value = startswith(startswith(at, name) ?: "", "=");

		if (value)
			return xstrndup(value, strspn(value, FORM_BYTES));
	}
	return NULL;
}

static char *value_of(const char *form, json_t *object, const char *name)
{
	const char *value = json_string_value(json_object_get(object, name));

	if (!object)
		return form_value(form, name);
	return value ? xstrdup(value) : NULL;
}

bool refresh_request_parse(const char *body, size_t size, const char *placeholder,
                           struct refresh_request *ret)
{
	_cleanup_free_ char *text = xstrndup(body, size);
	json_auto_t *object = json_loads(text, 0, NULL);
	_cleanup_free_ char *grant = value_of(text, object, "grant_type");
	_cleanup_free_ char *token = value_of(text, object, "refresh_token");

	if (!grant || !streq(grant, "refresh_token") || !token || !endswith(token, placeholder))
		return false;
	*ret = (struct refresh_request){.is_json = object,
	                                .client_id = value_of(text, object, "client_id"),
	                                .client_secret = value_of(text, object, "client_secret")};
	return true;
}

void refresh_request_clear(struct refresh_request *request)
{
	free(request->client_id);
	free(request->client_secret);
	*request = (struct refresh_request){};
}

/* Returns NULL if the token cannot be written in JSON. */
static char *make_body(const struct refresh_request *request, const char *token)
{
	_cleanup_(secret_freep) char *encoded = must(evhttp_uriencode(token, -1, false));
	json_auto_t *object =
		json_pack("{ss ss ss* ss*}", "grant_type", "refresh_token", "refresh_token", token,
	                  "client_id", request->client_id, "client_secret", request->client_secret);

	if (request->is_json)
		return json_dumps(object, JSON_COMPACT);
	return xformat("grant_type=refresh_token&refresh_token=%s%s%s%s%s", encoded,
	               request->client_id ? "&client_id=" : "", request->client_id ?: "",
	               request->client_secret ? "&client_secret=" : "",
	               request->client_secret ?: "");
}

static void hang_up(struct refresh *refresh)
{
	event_del(refresh->timer);
	tls_stream_close(TAKE_PTR(refresh->stream), true);
}

static void finish(struct refresh *refresh, unsigned status, const char *outcome)
{
	struct server *server = refresh->client.server;

	hang_up(refresh);
	closep(&refresh->lock);
	refresh->status = status;
	refresh->outcome = outcome;
	/* A callback may bring the next request of its connection, which then gets this answer too.
	 */
	for (struct renewal_waiter *waiter; (waiter = LIST_FIRST(&refresh->waiters));)
		renewal_wake(waiter);
	server_refresh_ended(server, refresh->credential);

	refresh_request_clear(&refresh->request);
	http_clear(&refresh->head);
	http_reader_reset(&refresh->response);
	evbuffer_free(refresh->response_body);
	event_free(refresh->timer);
	secret_free(refresh->body);
	free(refresh);
}

static void on_saved(const struct helper_message *answer, int fd, void *context)
{
	closep(&fd);
	finish(context, answer->error < 0 ? 0 : 200, answer->text);
}

static void pass_error_on(struct refresh *refresh, const char *body)
{
	json_auto_t *object = json_loads(body, 0, NULL);
	json_t *error = json_object_get(object, "error");
	const char *code = json_string_value(json_object_get(error, "code") ?: error);
	bool is_code = code && strlen(code) <= MAX_ERROR_CODE &&
	               !code[strspn(code, "abcdefghijklmnopqrstuvwxyz_")];
	_cleanup_free_ char *text = xformat("{\"error\":\"%s\"}", is_code ? code : "server_error");
	unsigned status = refresh->response.head.status;

	finish(refresh, status >= 400 ? status : 502, text);
}

static void on_response(struct refresh *refresh)
{
	size_t size = evbuffer_get_length(refresh->response_body);
	_cleanup_(secret_freep) char *body = xcalloc(size + 1, 1);

	evbuffer_remove(refresh->response_body, body, size);
	hang_up(refresh);
	if (refresh->response.head.status == 200)
		helper_ask(refresh->client.server->helper, HELPER_SAVE_TOKENS, refresh->credential,
		           body, on_saved, refresh);
	else
		pass_error_on(refresh, body);
}

static void on_stream(void *context)
{
	struct refresh *refresh = context;
	struct tls_stream *stream = refresh->stream;
	enum http_step step;

	do
		step = http_read(&refresh->response, stream->input, refresh->response_body);
	while (step == HTTP_HEAD || step == HTTP_DATA);

	if (step == HTTP_BAD || evbuffer_get_length(refresh->response_body) >= MAX_HELPER_TEXT)
		finish(refresh, 0, "bad answer from the server");
	else if (step == HTTP_END || (stream->ended && refresh->response.framing == FRAMING_CLOSE))
		on_response(refresh);
	else if (stream->ended)
		finish(refresh, 0, stream->failure ?: "the server closed the connection");
	else
		tls_stream_update(stream);
}

/* The stream sends nothing before it has verified the server. */
static void on_dialed(int fd, void *context)
{
	struct refresh *refresh = context;
	_cleanup_free_ char *length = xformat("%zu", strlen(refresh->body));

	refresh->stream = tls_connect(refresh->client.server, fd, refresh->name, ALPN_HTTP1,
	                              on_stream, refresh);
	if (!refresh->stream) {
		finish(refresh, 0, "cannot connect to the server");
		return;
	}
	http_add(&refresh->head, "Content-Length", length);
	http_write_head(refresh->stream->output, &refresh->head);
	buffer_add(refresh->stream->output, refresh->body, strlen(refresh->body));
	event_add(refresh->timer, &(struct timeval){.tv_sec = 2L * CONNECT_SECONDS});
}

static void on_token(const struct helper_message *answer, int fd, void *context)
{
	struct refresh *refresh = context;

	refresh->lock = fd;
	if (answer->error == -EBUSY && ++refresh->lock_attempts < LOCK_ATTEMPTS &&
	    !refresh->client.server->ends_with_refresh) {
		event_add(refresh->timer, &(struct timeval){.tv_usec = LOCK_RETRY_MS * 1000L});
		return;
	}
	if (answer->error >= 0)
		refresh->body = make_body(&refresh->request, answer->text);
	if (refresh->body)
		dial(&refresh->client, refresh->name, refresh->port, refresh->verdict, on_dialed,
		     refresh);
	else
		finish(refresh, 0, answer->error < 0 ? answer->text : "malformed refresh token");
}

static void ask_for_token(struct refresh *refresh)
{
	helper_ask(refresh->client.server->helper, HELPER_READ_REFRESH_TOKEN, refresh->credential,
	           NULL, on_token, refresh);
}

static void on_timer(int fd, short events, void *context)
{
	struct refresh *refresh = context;

	if (refresh->body)
		finish(refresh, 0, "the server took too long");
	else
		ask_for_token(refresh);
}

static void make_head(struct refresh *refresh, const struct http_head *original)
{
	_cleanup_free_ char *host = refresh->port == 443
	                                    ? xstrdup(refresh->name)
	                                    : xformat("%s:%u", refresh->name, refresh->port);
	struct http_head *head = &refresh->head;
	const char *agent;

	head->method = xstrdup("POST");
	head->target = xstrdup(original->target);
	http_add(head, "Host", host);
	if (http_find(original, "user-agent", &agent))
		http_add(head, "User-Agent", agent);
	http_add(head, "Accept", "application/json");
	http_add(head, "Content-Type",
	         refresh->request.is_json ? "application/json"
	                                  : "application/x-www-form-urlencoded");
	http_add(head, "Connection", "close");
}

static struct refresh *refresh_start(const struct tls_pair *pair, size_t credential,
                                     const struct http_head *head, struct refresh_request *request)
{
	struct refresh *refresh = xcalloc(1, sizeof(*refresh));
	struct server *server = pair->client.server;

	*refresh = (struct refresh){
		.client = pair->client,
		.credential = credential,
		.port = pair->port,
		.verdict = pair->verdict,
		.request = TAKE_AS(*request, (struct refresh_request){}),
		.lock = -EBADF,
		.timer = must(evtimer_new(server->base, on_timer, refresh)),
		.response.response = true,
		.response_body = must(evbuffer_new()),
	};
	stpcpy(refresh->name, pair->name);
	make_head(refresh, head);
	server->connections++;
	ask_for_token(refresh);
	return refresh;
}

void oauth_refresh(const struct tls_pair *pair, size_t credential, const struct http_head *head,
                   struct refresh_request *request, struct renewal_waiter *waiter,
                   void (*done)(void *context), void *context)
{
	struct refresh **slot = &pair->client.server->refreshes[credential];

	if (!*slot)
		*slot = refresh_start(pair, credential, head, request);
	refresh_request_clear(request);
	renewal_enlist(&(*slot)->waiters, waiter, done, context);
}

const char *oauth_outcome(const struct server *server, size_t credential, unsigned *ret_status)
{
	const struct refresh *refresh = server->refreshes[credential];

	assert(refresh && refresh->outcome);
	*ret_status = refresh->status;
	return refresh->outcome;
}
