// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/exchange.h"

#include "base/text.h"
#include "proxy/core/route.h"
#include "proxy/credentials/graphql.h"
#include "proxy/credentials/oauth.h"
#include "proxy/credentials/page_links.h"
#include "proxy/credentials/s3_copy.h"
#include "proxy/credentials/secrets.h"
#include "proxy/http/forward.h"
#include <openssl/evp.h>

/* Web frameworks let these headers replace the method, the path or the host that was checked. */
static const char *const overrides[] = {
	"x-http-method-override", "x-http-method",    "x-method-override", "x-original-url",
	"x-rewrite-url",          "x-forwarded-host", "forwarded",
};

static const struct ruleset *ruleset_of(const struct exchange *exchange)
{
	return &exchange->pair->client.server->config->ruleset;
}

static struct server *server_of(const struct exchange *exchange)
{
	return exchange->pair->client.server;
}

static size_t credential_index(const struct exchange *exchange)
{
	return exchange->credential - server_of(exchange)->config->policy.credentials.items;
}

static const struct credential_rule *credential_rule_of(const struct exchange *exchange)
{
	return &server_of(exchange)->config->credential_rules[credential_index(exchange)];
}

static const struct secret_header *secret_of(const struct exchange *exchange)
{
	return secrets_find(server_of(exchange)->config->secrets, exchange->credential);
}

static uint32_t rule_of(const struct exchange *exchange)
{
	return exchange->credential ? credential_rule_of(exchange)->number : BUILTIN_PROXY;
}

static struct report_details details_for(const struct exchange *exchange, uint32_t rule,
                                         const char *detail)
{
	return (struct report_details){
		.op = OP_REQUEST,
		.rule = rule,
		.host = exchange->pair->name,
		.detail = detail,
		.port = exchange->pair->port,
		.method = exchange->request.method,
		.target = exchange->request.target,
	};
}

static void start_answer(struct exchange *exchange, unsigned status, const char *type)
{
	http_clear(&exchange->answer);
	exchange->answer.status = status;
	exchange->answer.reason = xstrdup(status == 200   ? "OK"
	                                  : status == 403 ? "Forbidden"
	                                  : status == 502 ? "Bad Gateway"
	                                                  : "Bad Request");
	http_add(&exchange->answer, "content-type", type);
	evbuffer_freep(&exchange->answer_body);
	exchange->answer_body = must(evbuffer_new());
}

static void finish_answer(struct exchange *exchange, enum exchange_action action)
{
	_cleanup_free_ char *length = xformat("%zu", evbuffer_get_length(exchange->answer_body));

	http_add(&exchange->answer, "content-length", length);
	if (streq(exchange->request.method ?: "", "HEAD"))
		buffer_empty(exchange->answer_body);
	exchange->action = action;
}

static void answer_text(struct exchange *exchange, unsigned status, const char *why)
{
	_cleanup_free_ char *text = text_printable(why);

	start_answer(exchange, status, "text/plain; charset=utf-8");
	buffer_printf(exchange->answer_body, "cordon: %s: %s\n", exchange->pair->name, text);
	/* gRPC clients show this header, and never the body. */
	http_add(&exchange->answer, "grpc-message", text);
	finish_answer(exchange, ACTION_ANSWER);
}

void exchange_fail(struct exchange *exchange, unsigned status, const char *why)
{
	client_report(&exchange->pair->client, VERDICT_DENY,
	              details_for(exchange, BUILTIN_PROXY, why));
	answer_text(exchange, status, why);
}

/* Returns "REASON (credential NAME, FILE:LINE)". */
static char *with_rule(const struct exchange *exchange, const char *why)
{
	if (!exchange->credential)
		return xstrdup(why);
	return xformat("%s (credential %s, %s)", why,
	               credential_text(exchange->credential, FIELD_NAME),
	               credential_rule_of(exchange)->name);
}

static void forbid(struct exchange *exchange, const char *why)
{
	_cleanup_free_ char *text = with_rule(exchange, why);

	answer_text(exchange, 403, text);
}

static bool has_server(struct exchange *exchange)
{
	if (!exchange->pair->server_side)
		exchange_fail(exchange, 502, exchange->pair->failure);
	return exchange->pair->server_side;
}

/* Returns a header's value, with a Basic login decoded. */
static char *decode_value(const char *value)
{
	_cleanup_free_ char *plain = xcalloc(strlen(value) + 1, 1);
	const char *encoded = value + strcspn(value, " ");

	if (strncasecmp(value, "Basic ", strlen("Basic ")) != 0 ||
	    strstr(value, PLACEHOLDER_PREFIX))
		return xstrdup(value);
	EVP_DecodeBlock((uint8_t *)plain, (const uint8_t *)encoded, (int)strlen(encoded));
	return TAKE_PTR(plain);
}

/* Whether the header has a placeholder: that of this credential, or with NULL that of any. */
static bool holds_placeholder(const struct http_head *request, const char *header, const char *name)
{
	_cleanup_free_ char *plain = NULL;
	const char *value, *rest;

	if (!http_find(request, header, &value))
		return false;
	plain = decode_value(value);
	rest = strstr(plain, PLACEHOLDER_PREFIX);
	if (!rest || !name)
		return rest;
	rest = startswith(rest + strlen(PLACEHOLDER_PREFIX), name);
	return rest && !strspn(rest, CREDENTIAL_NAME_BYTES);
}

static uint64_t find_placeholders(const struct exchange *exchange)
{
	const struct proxy_config *config = server_of(exchange)->config;
	uint64_t found = 0;

	for_each(credential, &config->policy.credentials) {
		const struct secret_header *secret =
			credential->is_optional ? secrets_find(config->secrets, credential) : NULL;

		if (secret &&
		    holds_placeholder(&exchange->request, secret->name, secret->credential))
			found |= 1ULL << (credential - config->policy.credentials.items);
	}
	return found;
}

/*
 * Removes headers that hold a placeholder: a server that allows anonymous requests would still
 * refuse a wrong key.
 */
static void drop_placeholders(struct exchange *exchange)
{
	for_each(header, &server_of(exchange)->config->secrets->headers)
		if (holds_placeholder(&exchange->request, header->name, NULL))
			http_remove(&exchange->request, header->name);
}

/* Puts the credential's present secret into the request, in place of whatever was there. */
static void attach_secret(struct exchange *exchange, const char *detail)
{
	const struct secret_header *secret = secret_of(exchange);
	struct report_details details = details_for(exchange, rule_of(exchange), detail);

	if (!has_server(exchange))
		return;
	drop_placeholders(exchange);
	if (credential_is_aws(exchange->credential))
		sigv4_sign(&exchange->request, &exchange->aws, secret->value, time(NULL));
	else if (*secret->value)
		http_set(&exchange->request, secret->name, secret->value, true);
	exchange->generation = secret->generation;
	details.credential = *secret->value ? secret->credential : NULL;
	client_report(&exchange->pair->client, VERDICT_ALLOW, details);
	exchange->action = ACTION_FORWARD;
}

static bool awaits_renewal(struct exchange *exchange, void (*done)(void *exchange))
{
	if (!renewal_await(server_of(exchange), credential_index(exchange), &exchange->waiter, done,
	                   exchange))
		return false;
	exchange->action = ACTION_WAIT;
	return true;
}

static void on_secret_is_fresh(void *context)
{
	struct exchange *exchange = context;

	attach_secret(exchange, exchange->detail);
	exchange->resume(exchange->owner);
}

static void forward_with_secret(struct exchange *exchange, const char *detail)
{
	if (detail)
		exchange->detail = xstrdup(detail);
	if (!awaits_renewal(exchange, on_secret_is_fresh))
		attach_secret(exchange, detail);
}

/*
 * Forwards a request with no secret if network.allow has `listed` its host, and otherwise refuses
 * it. Audit mode forwards it too, but never widens the use of a secret.
 */
static void forward_without_secret(struct exchange *exchange, const char *why, bool listed)
{
	const struct tls_pair *pair = exchange->pair;
	_cleanup_free_ char *detail = xformat("without a secret: %s", why);

	if (!listed &&
	    client_refuse(&pair->client, details_for(exchange, rule_of(exchange), why))) {
		forbid(exchange, why);
	} else if (has_server(exchange)) {
		if (listed)
			client_report(&pair->client, VERDICT_ALLOW,
			              details_for(exchange, pair->verdict.rule, detail));
		drop_placeholders(exchange);
		exchange->without_secret = true;
		exchange->action = ACTION_FORWARD;
	}
}

static bool has_override(const struct http_head *request)
{
	for_each(header, &request->headers)
		for (size_t i = 0; i < ELEMENTS(overrides); i++)
			if (http_name_is(header, overrides[i]))
				return true;
	return false;
}

/* The server sees nothing until the body has come, so the proxy has to ask for it. */
static void hold_body_back(struct exchange *exchange)
{
	exchange->owes_continue = http_lists(&exchange->request, "expect", "100-continue");
	http_remove(&exchange->request, "expect");
	exchange->action = ACTION_INSPECT;
}

static void await_body(struct exchange *exchange, size_t limit,
                       void (*on_body)(struct exchange *, const char *, size_t))
{
	exchange->on_body = on_body;
	exchange->body_limit = limit;
	hold_body_back(exchange);
}

static bool is_listed(const struct exchange *exchange)
{
	return !exchange->pair->verdict.only_credential;
}

static void on_body_to_sign(struct exchange *exchange, const char *body, size_t size)
{
	sigv4_hash_body(&exchange->aws, body, size);
	forward_with_secret(exchange, NULL);
}

static void begin_signing(struct exchange *exchange)
{
	const char *why =
		sigv4_find_scope(exchange->credential, &exchange->request, &exchange->aws);

	if (!why &&
	    !s3_copy_is_covered(ruleset_of(exchange)->policy, exchange->credential,
	                        exchange->pair->name, exchange->pair->port, &exchange->request))
		why = "the credential does not cover a GET of x-amz-copy-source";
	if (why)
		forward_without_secret(exchange, why, is_listed(exchange));
	else if (*exchange->aws.payload)
		forward_with_secret(exchange, NULL);
	else
		await_body(exchange, MAX_SIGNED_BODY, on_body_to_sign);
}

static void on_graphql_body(struct exchange *exchange, const char *body, size_t size)
{
	_cleanup_(strings_clear) strings fields = {};
	const char *fault = graphql_list_fields(body, size, &fields);
	_cleanup_free_ char *why = fault ? xstrdup(fault) : NULL, *detail = NULL;

	for_each(field, &fields) {
		if (!why && !graphql_is_listed(exchange->credential, *field))
			why = xformat("graphql does not list \"%s\"", *field);
		replace(&detail, xformat("%s%s%s", detail ?: "", detail ? ", " : "", *field));
	}
	if (why) {
		forward_without_secret(exchange, why, is_listed(exchange));
		return;
	}
	/* The server must read the body as the proxy has. */
	http_set(&exchange->request, "content-type", "application/json", false);
	http_remove(&exchange->request, "content-encoding");
	forward_with_secret(exchange, detail);
}

static void on_refreshed(void *context)
{
	struct exchange *exchange = context;
	unsigned status;
	const char *outcome =
		oauth_outcome(server_of(exchange), credential_index(exchange), &status);
	_cleanup_free_ char *why = xformat("the login is not refreshed: %s", outcome);

	if (status) {
		start_answer(exchange, status, "application/json");
		buffer_add(exchange->answer_body, outcome, strlen(outcome));
		finish_answer(exchange, ACTION_ANSWER);
	} else {
		exchange_fail(exchange, 502, why);
	}
	exchange->resume(exchange->owner);
}

static void on_token_request(struct exchange *exchange, const char *body, size_t size)
{
	_cleanup_free_ char *placeholder = credential_placeholder(exchange->credential);
	struct report_details details =
		details_for(exchange, rule_of(exchange), "refreshes the login");
	struct refresh_request request;

	if (!server_of(exchange)->helper ||
	    !refresh_request_parse(body, size, placeholder, &request)) {
		forward_without_secret(exchange, "this is no refresh of the lent login",
		                       is_listed(exchange));
		return;
	}
	details.credential = credential_text(exchange->credential, FIELD_NAME);
	client_report(&exchange->pair->client, VERDICT_ALLOW, details);
	exchange->action = ACTION_WAIT;
	oauth_refresh(exchange->pair, credential_index(exchange), &exchange->request, &request,
	              &exchange->waiter, on_refreshed, exchange);
}

static void begin_push(struct exchange *exchange)
{
	const char *coding;
	size_t codings = http_find(&exchange->request, "content-encoding", &coding);
	bool gzipped = coding && (streq(coding, "gzip") || streq(coding, "x-gzip"));

	if (codings > 1 || (coding && !gzipped && !streq(coding, "identity"))) {
		exchange_fail(exchange, 400, "a push may be encoded only with gzip");
		return;
	}
	/* The server must inflate the body exactly when the proxy has. */
	http_remove(&exchange->request, "content-encoding");
	if (gzipped)
		http_add(&exchange->request, "content-encoding", "gzip");
	exchange->push = push_new(gzipped);
	hold_body_back(exchange);
}

/* Starts on a request that its credential covers, as far as the head can tell. */
static void begin_covered(struct exchange *exchange, const struct credential_match *match)
{
	const struct secret_header *secret = secret_of(exchange);

	if (!secret) {
		exchange_fail(exchange, 502, "the proxy was not given this credential's secret");
		return;
	}
	if (secret->renewal == RENEW_WHEN_DUE)
		exchange->kept = must(evbuffer_new());
	if (match->unescapes)
		path_unescape_slashes(exchange->request.target);

	if (match->pushes)
		begin_push(exchange);
	else if (match->is_graphql)
		await_body(exchange, MAX_GRAPHQL_BODY, on_graphql_body);
	else if (credential_is_aws(exchange->credential))
		begin_signing(exchange);
	else
		forward_with_secret(exchange, NULL);
}

static bool names_port(const char *authority, uint16_t port)
{
	const char *colon = strrchr(authority, ':');
	unsigned long given;

	return !colon || (text_to_number(colon + 1, UINT16_MAX, &given) && given == port);
}

/* Checks a request that goes to an upstream proxy, which will connect to `host`. */
static void begin_for_upstream(struct exchange *exchange, const char *host, const char *authority)
{
	const struct tls_pair *pair = exchange->pair;
	struct decision decision = decide_host(ruleset_of(exchange), host, pair->port);
	struct report_details details = details_for(exchange, decision.rule, NULL);

	details.host = host;
	if (method_echoes(exchange->request.method)) {
		exchange_fail(exchange, 403, "this method would echo the upstream proxy's login");
	} else if (!names_port(authority, pair->port) || strchr(host, ':')) {
		exchange_fail(exchange, 400, "Host has another port, or an IPv6 address");
	} else if (!decision.allowed && client_refuse(&pair->client, details)) {
		answer_text(exchange, 403, "network.allow does not list this Host");
	} else {
		forward_address_request(pair->upstream, host, &exchange->request);
		exchange->without_secret = true;
		exchange->action = ACTION_FORWARD;
	}
}

/* A gateway knows itself by its real name, and not by the alias that the sandbox uses. */
static void name_gateway(struct exchange *exchange)
{
	const struct gateway *gateway =
		route_gateway(server_of(exchange)->config, exchange->pair->name);

	for_each(header, &exchange->request.headers)
		if (gateway && (http_name_is(header, "host") || http_name_is(header, ":authority")))
			replace(&header->value, xstrdup(gateway->authority));
}

static void begin_for_server(struct exchange *exchange, const char *host, const char *authority)
{
	const struct tls_pair *pair = exchange->pair;
	const struct policy *policy = ruleset_of(exchange)->policy;
	struct request request = {.host = pair->name,
	                          .port = pair->port,
	                          .method = exchange->request.method,
	                          .target = exchange->request.target,
	                          .placeholders = find_placeholders(exchange)};
	const struct credential *login = request_find_oauth(policy, &request);
	struct credential_match match = request_match(policy, &request);
	bool listed = is_listed(exchange);

	exchange->credential = login ?: match.credential;
	if (!streq(host, pair->name) || !names_port(authority, pair->port)) {
		forward_without_secret(
			exchange, "Host is not the TLS server name",
			listed && decide_host(ruleset_of(exchange), host, pair->port).allowed);
		return;
	}
	name_gateway(exchange);
	if (login)
		await_body(exchange, MAX_REFRESH_BODY, on_token_request);
	else if (match.refusal)
		forward_without_secret(exchange, match.refusal, listed);
	else if (has_override(&exchange->request))
		forward_without_secret(
			exchange, "a header overrides the method, the path or the host", listed);
	else
		begin_covered(exchange, &match);
}

void exchange_begin(struct exchange *exchange, const char *authority)
{
	struct http_head *request = &exchange->request;
	char host[HOST_SIZE];

	if (!strcasecmp(request->method, "CONNECT") || !request->target ||
	    !http_target_is_valid(request->target) ||
	    (request->target[0] != '/' && !streq(request->target, "*"))) {
		exchange_fail(exchange, 400, "the request's target is not a path");
		return;
	}
	if (!authority || !authority_parse(authority, strlen(authority), host)) {
		exchange_fail(exchange, 400, "a request needs one well-formed Host");
		return;
	}
	if (exchange->pair->upstream)
		begin_for_upstream(exchange, host, authority);
	else
		begin_for_server(exchange, host, authority);
}

/* Reports each ref that is refused. Returns the first's reason, or NULL. */
static char *check_updates(struct exchange *exchange)
{
	char *first = NULL;

	for_each(update, &exchange->push->updates) {
		const char *why = push_refusal(exchange->credential, update->ref, update->deletes);
		_cleanup_free_ char *text = NULL, *detail = NULL;

		if (!why)
			continue;
		text = with_rule(exchange, why);
		replace(&text, text_printable(text));
		update->refusal = xformat("cordon: %s", text);
		detail = xformat("%s: %s", update->ref, why);
		client_report(&exchange->pair->client, VERDICT_DENY,
		              details_for(exchange, rule_of(exchange), detail));
		first = first ?: TAKE_PTR(detail);
	}
	return first;
}

static void check_push(struct exchange *exchange)
{
	_cleanup_free_ char *refusal = check_updates(exchange), *detail = NULL;
	const struct push *push = exchange->push;

	if (!refusal) {
		if (push->updates.count > 1)
			detail = xformat("%s and %zu more", push->updates.items[0].ref,
			                 push->updates.count - 1);
		else if (push->updates.count)
			detail = xstrdup(push->updates.items[0].ref);
		forward_with_secret(exchange, detail);
	} else if (!push->wants_report) {
		forbid(exchange, refusal);
	} else {
		for_each(update, &push->updates)
			if (!update->refusal)
				update->refusal =
					xstrdup("cordon: another ref of this push is refused");
		start_answer(exchange, 200, "application/x-git-receive-pack-result");
		push_write_report(push, exchange->answer_body);
		/* git reads no answer until it has sent its pack. */
		finish_answer(exchange, ACTION_DRAIN);
	}
}

static void inspect_push(struct exchange *exchange, struct evbuffer *body, bool whole)
{
	size_t size = evbuffer_get_length(body) - exchange->inspected;
	_cleanup_free_ uint8_t *fresh = xcalloc(size + 1, 1);
	struct evbuffer_ptr from;

	evbuffer_ptr_set(body, &from, exchange->inspected, EVBUFFER_PTR_SET);
	must(!size || evbuffer_copyout_from(body, &from, fresh, size) == (ssize_t)size ? body
	                                                                               : NULL);
	exchange->inspected += size;

	switch (push_feed(exchange->push, fresh, size)) {
	case PUSH_COMPLETE:
		check_push(exchange);
		break;
	case PUSH_BAD:
		exchange_fail(exchange, 400, exchange->push->fault);
		break;
	case PUSH_INCOMPLETE:
		if (whole)
			exchange_fail(exchange, 400, "a push ends within its list of refs");
		break;
	}
}

/* Books more memory for bodies. Returns false if all exchanges together would hold too much. */
static bool may_hold(struct exchange *exchange, size_t size)
{
	if (server_of(exchange)->held_bytes + size > MAX_HELD_BYTES)
		return false;
	server_of(exchange)->held_bytes += size;
	exchange->held_bytes += size;
	return true;
}

void exchange_inspect(struct exchange *exchange, struct evbuffer *body, bool whole)
{
	size_t size = evbuffer_get_length(body);
	_cleanup_free_ char *why = NULL;

	assert(exchange->action == ACTION_INSPECT);
	if (exchange->push) {
		inspect_push(exchange, body, whole);
	} else if (size > exchange->body_limit) {
		why = xformat("a body that the proxy has to read is limited to %zu KiB",
		              exchange->body_limit >> 10);
		exchange_fail(exchange, 400, why);
	} else if (!may_hold(exchange, size - TAKE_AS(exchange->inspected, size))) {
		exchange_fail(exchange, 502, "the bodies that wait in the proxy pass 256 MiB");
	} else if (whole) {
		exchange->on_body(exchange, size ? must(evbuffer_pullup(body, -1)) : "", size);
	}
}

static void forget_body(struct exchange *exchange)
{
	evbuffer_freep(&exchange->kept);
	exchange->kept = NULL;
}

void exchange_keep(struct exchange *exchange, const void *data, size_t size)
{
	if (!exchange->kept || !size)
		return;
	if (evbuffer_get_length(exchange->kept) + size <= MAX_REPEATED_BODY &&
	    may_hold(exchange, size))
		buffer_add(exchange->kept, data, size);
	else
		forget_body(exchange);
}

static void repeat_if_renewed(struct exchange *exchange)
{
	exchange->action = ACTION_FORWARD;
	exchange->repeats = secret_of(exchange)->generation != exchange->generation &&
	                    exchange->pair->server_side;
	if (!exchange->repeats)
		return;
	http_remove(&exchange->request, "expect");
	attach_secret(exchange, "again, after a 401");
}

static void on_renewed_after_rejection(void *context)
{
	struct exchange *exchange = context;

	repeat_if_renewed(exchange);
	exchange->resume(exchange->owner);
}

void exchange_check_response(struct exchange *exchange, struct http_head *response, bool can_repeat)
{
	if (exchange->action != ACTION_FORWARD || exchange->without_secret)
		return;
	if (exchange->credential->has_requests)
		page_links_rewrite(response, exchange->request.target);
	/* A request that went out before the last renewal says nothing about the new secret. */
	if (response->status == 401 && secret_of(exchange)->generation == exchange->generation)
		renewal_note_rejection(server_of(exchange), credential_index(exchange));
	if (response->status != 401 || !can_repeat)
		forget_body(exchange);
	if (exchange->kept && !awaits_renewal(exchange, on_renewed_after_rejection))
		repeat_if_renewed(exchange);
}

void exchange_start_over(struct exchange *exchange, struct evbuffer *body)
{
	assert(exchange->repeats);
	exchange->repeats = false;
	buffer_move(exchange->kept, body, evbuffer_get_length(exchange->kept));
	forget_body(exchange);
}

void exchange_filter_trailers(const struct exchange *exchange, struct http_head *trailers)
{
	static const char *const routing_and_framing[] = {"host", "content-length",
	                                                  "content-encoding", "transfer-encoding"};

	http_drop_hop_headers(trailers);
	for (size_t i = 0; i < ELEMENTS(routing_and_framing); i++)
		http_remove(trailers, routing_and_framing[i]);
	for (size_t i = 0; i < ELEMENTS(overrides); i++)
		http_remove(trailers, overrides[i]);
	if (exchange->pair->upstream)
		return;
	for_each(header, &server_of(exchange)->config->secrets->headers)
		http_remove(trailers, header->name);
}

void exchange_reset(struct exchange *exchange)
{
	http_clear(&exchange->request);
	http_clear(&exchange->answer);
	evbuffer_freep(&exchange->answer_body);
	push_free(exchange->push);
	free(exchange->detail);
	renewal_cancel(&exchange->waiter);
	forget_body(exchange);
	server_of(exchange)->held_bytes -= exchange->held_bytes;
	*exchange = (struct exchange){
		.pair = exchange->pair, .resume = exchange->resume, .owner = exchange->owner};
}
