// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/exchange_parts.h"

#include "base/text.h"

struct report_details exchange_details(const struct exchange *exchange, uint32_t rule,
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

void exchange_start_answer(struct exchange *exchange, unsigned status, const char *type)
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

void exchange_finish_answer(struct exchange *exchange, enum exchange_action action)
{
	_cleanup_free_ char *length = xformat("%zu", evbuffer_get_length(exchange->answer_body));

	http_add(&exchange->answer, "content-length", length);
	if (streq(exchange->request.method ?: "", "HEAD"))
		buffer_empty(exchange->answer_body);
	exchange->action = action;
}

void exchange_answer_text(struct exchange *exchange, unsigned status, const char *why)
{
	_cleanup_free_ char *text = text_printable(why);

	exchange_start_answer(exchange, status, "text/plain; charset=utf-8");
	buffer_printf(exchange->answer_body, "cordon: %s: %s\n", exchange->pair->name, text);
	/* gRPC clients show this header, and never the body. */
	http_add(&exchange->answer, "grpc-message", text);
	exchange_finish_answer(exchange, ACTION_ANSWER);
}

void exchange_fail(struct exchange *exchange, unsigned status, const char *why)
{
	client_report(&exchange->pair->client, VERDICT_DENY,
	              exchange_details(exchange, BUILTIN_PROXY, why));
	exchange_answer_text(exchange, status, why);
}

char *exchange_cite_rule(const struct exchange *exchange, const char *why)
{
	if (!exchange->credential)
		return xstrdup(why);
	return xformat("%s (credential %s, %s)", why,
	               credential_text(exchange->credential, FIELD_NAME),
	               exchange_credential_rule(exchange)->name);
}

void exchange_forbid(struct exchange *exchange, const char *why)
{
	_cleanup_free_ char *text = exchange_cite_rule(exchange, why);

	exchange_answer_text(exchange, 403, text);
}
