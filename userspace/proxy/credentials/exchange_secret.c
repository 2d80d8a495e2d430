// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/exchange_parts.h"

#include "proxy/credentials/page_links.h"
#include <openssl/evp.h>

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

uint64_t exchange_find_placeholders(const struct exchange *exchange)
{
	const struct proxy_config *config = exchange_server(exchange)->config;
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
	for_each(header, &exchange_server(exchange)->config->secrets->headers)
		if (holds_placeholder(&exchange->request, header->name, NULL))
			http_remove(&exchange->request, header->name);
}

/* Puts the credential's present secret into the request, in place of whatever was there. */
static void attach_secret(struct exchange *exchange, const char *detail)
{
	const struct secret_header *secret = exchange_secret(exchange);
	struct report_details details = exchange_details(exchange, exchange_rule(exchange), detail);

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
	if (!renewal_await(exchange_server(exchange), exchange_credential_index(exchange),
	                   &exchange->waiter, done, exchange))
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

void exchange_forward_with_secret(struct exchange *exchange, const char *detail)
{
	if (detail)
		exchange->detail = xstrdup(detail);
	if (!awaits_renewal(exchange, on_secret_is_fresh))
		attach_secret(exchange, detail);
}

void exchange_forward_without_secret(struct exchange *exchange, const char *why, bool listed)
{
	const struct tls_pair *pair = exchange->pair;
	_cleanup_free_ char *detail = xformat("without a secret: %s", why);

	if (!listed && client_refuse(&pair->client,
	                             exchange_details(exchange, exchange_rule(exchange), why))) {
		exchange_forbid(exchange, why);
	} else if (has_server(exchange)) {
		if (listed)
			client_report(&pair->client, VERDICT_ALLOW,
			              exchange_details(exchange, pair->verdict.rule, detail));
		drop_placeholders(exchange);
		exchange->without_secret = true;
		exchange->action = ACTION_FORWARD;
	}
}

bool exchange_may_hold(struct exchange *exchange, size_t size)
{
	if (exchange_server(exchange)->held_bytes + size > MAX_HELD_BYTES)
		return false;
	exchange_server(exchange)->held_bytes += size;
	exchange->held_bytes += size;
	return true;
}

void exchange_forget_body(struct exchange *exchange)
{
	evbuffer_freep(&exchange->kept);
	exchange->kept = NULL;
}

void exchange_keep(struct exchange *exchange, const void *data, size_t size)
{
	if (!exchange->kept || !size)
		return;
	if (evbuffer_get_length(exchange->kept) + size <= MAX_REPEATED_BODY &&
	    exchange_may_hold(exchange, size))
		buffer_add(exchange->kept, data, size);
	else
		exchange_forget_body(exchange);
}

static void repeat_if_renewed(struct exchange *exchange)
{
	exchange->action = ACTION_FORWARD;
	exchange->repeats = exchange_secret(exchange)->generation != exchange->generation &&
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
	if (response->status == 401 &&
	    exchange_secret(exchange)->generation == exchange->generation)
		renewal_note_rejection(exchange_server(exchange),
		                       exchange_credential_index(exchange));
	if (response->status != 401 || !can_repeat)
		exchange_forget_body(exchange);
	if (exchange->kept && !awaits_renewal(exchange, on_renewed_after_rejection))
		repeat_if_renewed(exchange);
}

void exchange_start_over(struct exchange *exchange, struct evbuffer *body)
{
	assert(exchange->repeats);
	exchange->repeats = false;
	buffer_move(exchange->kept, body, evbuffer_get_length(exchange->kept));
	exchange_forget_body(exchange);
}
