// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/exchange.h"

#include "base/text.h"
#include "proxy/core/route.h"
#include "proxy/credentials/exchange_parts.h"
#include "proxy/credentials/graphql.h"
#include "proxy/credentials/oauth.h"
#include "proxy/credentials/s3_copy.h"
#include "proxy/http/forward.h"

/* Web frameworks let these headers replace the method, the path or the host that was checked. */
static const char *const overrides[] = {
	"x-http-method-override", "x-http-method",    "x-method-override", "x-original-url",
	"x-rewrite-url",          "x-forwarded-host", "forwarded",
};

static bool has_override(const struct http_head *request)
{
	for_each(header, &request->headers)
		for (size_t i = 0; i < ELEMENTS(overrides); i++)
			if (http_name_is(header, overrides[i]))
				return true;
	return false;
}

void exchange_hold_body_back(struct exchange *exchange)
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
	exchange_hold_body_back(exchange);
}

static bool is_listed(const struct exchange *exchange)
{
	return !exchange->pair->verdict.only_credential;
}

static void on_body_to_sign(struct exchange *exchange, const char *body, size_t size)
{
	sigv4_hash_body(&exchange->aws, body, size);
	exchange_forward_with_secret(exchange, NULL);
}

static void begin_signing(struct exchange *exchange)
{
	const char *why =
		sigv4_find_scope(exchange->credential, &exchange->request, &exchange->aws);

	if (!why &&
	    !s3_copy_is_covered(exchange_ruleset(exchange)->policy, exchange->credential,
	                        exchange->pair->name, exchange->pair->port, &exchange->request))
		why = "the credential does not cover a GET of x-amz-copy-source";
	if (why)
		exchange_forward_without_secret(exchange, why, is_listed(exchange));
	else if (*exchange->aws.payload)
		exchange_forward_with_secret(exchange, NULL);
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
		exchange_forward_without_secret(exchange, why, is_listed(exchange));
		return;
	}
	/* The server must read the body as the proxy has. */
	http_set(&exchange->request, "content-type", "application/json", false);
	http_remove(&exchange->request, "content-encoding");
	exchange_forward_with_secret(exchange, detail);
}

static void on_refreshed(void *context)
{
	struct exchange *exchange = context;
	unsigned status;
	const char *outcome = oauth_outcome(exchange_server(exchange),
	                                    exchange_credential_index(exchange), &status);
	_cleanup_free_ char *why = xformat("the login is not refreshed: %s", outcome);

	if (status) {
		exchange_start_answer(exchange, status, "application/json");
		buffer_add(exchange->answer_body, outcome, strlen(outcome));
		exchange_finish_answer(exchange, ACTION_ANSWER);
	} else {
		exchange_fail(exchange, 502, why);
	}
	exchange->resume(exchange->owner);
}

static void on_token_request(struct exchange *exchange, const char *body, size_t size)
{
	_cleanup_free_ char *placeholder = credential_placeholder(exchange->credential);
	struct report_details details =
		exchange_details(exchange, exchange_rule(exchange), "refreshes the login");
	struct refresh_request request;

	if (!exchange_server(exchange)->helper ||
	    !refresh_request_parse(body, size, placeholder, &request)) {
		exchange_forward_without_secret(exchange, "this is no refresh of the lent login",
		                                is_listed(exchange));
		return;
	}
	details.credential = credential_text(exchange->credential, FIELD_NAME);
	client_report(&exchange->pair->client, VERDICT_ALLOW, details);
	exchange->action = ACTION_WAIT;
	oauth_refresh(exchange->pair, exchange_credential_index(exchange), &exchange->request,
	              &request, &exchange->waiter, on_refreshed, exchange);
}

/* Starts on a request that its credential covers, as far as the head can tell. */
static void begin_covered(struct exchange *exchange, const struct credential_match *match)
{
	const struct secret_header *secret = exchange_secret(exchange);

	if (!secret) {
		exchange_fail(exchange, 502, "the proxy was not given this credential's secret");
		return;
	}
	if (secret->renewal == RENEW_WHEN_DUE)
		exchange->kept = must(evbuffer_new());
	if (match->unescapes)
		path_unescape_slashes(exchange->request.target);

	if (match->pushes)
		exchange_begin_push(exchange);
	else if (match->is_graphql)
		await_body(exchange, MAX_GRAPHQL_BODY, on_graphql_body);
	else if (credential_is_aws(exchange->credential))
		begin_signing(exchange);
	else
		exchange_forward_with_secret(exchange, NULL);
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
	struct decision decision = decide_host(exchange_ruleset(exchange), host, pair->port);
	struct report_details details = exchange_details(exchange, decision.rule, NULL);

	details.host = host;
	if (method_echoes(exchange->request.method)) {
		exchange_fail(exchange, 403, "this method would echo the upstream proxy's login");
	} else if (!names_port(authority, pair->port) || strchr(host, ':')) {
		exchange_fail(exchange, 400, "Host has another port, or an IPv6 address");
	} else if (!decision.allowed && client_refuse(&pair->client, details)) {
		exchange_answer_text(exchange, 403, "network.allow does not list this Host");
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
		route_gateway(exchange_server(exchange)->config, exchange->pair->name);

	for_each(header, &exchange->request.headers)
		if (gateway && (http_name_is(header, "host") || http_name_is(header, ":authority")))
			replace(&header->value, xstrdup(gateway->authority));
}

static void begin_for_server(struct exchange *exchange, const char *host, const char *authority)
{
	const struct tls_pair *pair = exchange->pair;
	const struct policy *policy = exchange_ruleset(exchange)->policy;
	struct request request = {.host = pair->name,
	                          .port = pair->port,
	                          .method = exchange->request.method,
	                          .target = exchange->request.target,
	                          .placeholders = exchange_find_placeholders(exchange)};
	const struct credential *login = request_find_oauth(policy, &request);
	struct credential_match match = request_match(policy, &request);
	bool listed = is_listed(exchange);

	exchange->credential = login ?: match.credential;
	if (!streq(host, pair->name) || !names_port(authority, pair->port)) {
		exchange_forward_without_secret(
			exchange, "Host is not the TLS server name",
			listed &&
				decide_host(exchange_ruleset(exchange), host, pair->port).allowed);
		return;
	}
	name_gateway(exchange);
	if (login)
		await_body(exchange, MAX_REFRESH_BODY, on_token_request);
	else if (match.refusal)
		exchange_forward_without_secret(exchange, match.refusal, listed);
	else if (has_override(&exchange->request))
		exchange_forward_without_secret(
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

void exchange_inspect(struct exchange *exchange, struct evbuffer *body, bool whole)
{
	size_t size = evbuffer_get_length(body);
	_cleanup_free_ char *why = NULL;

	assert(exchange->action == ACTION_INSPECT);
	if (exchange->push) {
		exchange_inspect_push(exchange, body, whole);
	} else if (size > exchange->body_limit) {
		why = xformat("a body that the proxy has to read is limited to %zu KiB",
		              exchange->body_limit >> 10);
		exchange_fail(exchange, 400, why);
	} else if (!exchange_may_hold(exchange, size - TAKE_AS(exchange->inspected, size))) {
		exchange_fail(exchange, 502, "the bodies that wait in the proxy pass 256 MiB");
	} else if (whole) {
		exchange->on_body(exchange, size ? must(evbuffer_pullup(body, -1)) : "", size);
	}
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
	for_each(header, &exchange_server(exchange)->config->secrets->headers)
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
	exchange_forget_body(exchange);
	exchange_server(exchange)->held_bytes -= exchange->held_bytes;
	*exchange = (struct exchange){
		.pair = exchange->pair, .resume = exchange->resume, .owner = exchange->owner};
}
