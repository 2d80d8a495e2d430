// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/exchange_parts.h"

#include "base/text.h"

void exchange_begin_push(struct exchange *exchange)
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
	exchange_hold_body_back(exchange);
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
		text = exchange_cite_rule(exchange, why);
		replace(&text, text_printable(text));
		update->refusal = xformat("cordon: %s", text);
		detail = xformat("%s: %s", update->ref, why);
		client_report(&exchange->pair->client, VERDICT_DENY,
		              exchange_details(exchange, exchange_rule(exchange), detail));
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
		exchange_forward_with_secret(exchange, detail);
	} else if (!push->wants_report) {
		exchange_forbid(exchange, refusal);
	} else {
		for_each(update, &push->updates)
			if (!update->refusal)
				update->refusal =
					xstrdup("cordon: another ref of this push is refused");
		exchange_start_answer(exchange, 200, "application/x-git-receive-pack-result");
		push_write_report(push, exchange->answer_body);
		/* git reads no answer until it has sent its pack. */
		exchange_finish_answer(exchange, ACTION_DRAIN);
	}
}

void exchange_inspect_push(struct exchange *exchange, struct evbuffer *body, bool whole)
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
