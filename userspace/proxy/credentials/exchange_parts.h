/* SPDX-License-Identifier: GPL-2.0-only */
/* What exchange.c shares with the files that each do one part of an exchange. */
#pragma once

#include "proxy/credentials/exchange.h"
#include "proxy/credentials/secrets.h"

static inline const struct ruleset *exchange_ruleset(const struct exchange *exchange)
{
	return &exchange->pair->client.server->config->ruleset;
}

static inline struct server *exchange_server(const struct exchange *exchange)
{
	return exchange->pair->client.server;
}

static inline size_t exchange_credential_index(const struct exchange *exchange)
{
	return exchange->credential - exchange_server(exchange)->config->policy.credentials.items;
}

static inline const struct credential_rule *
exchange_credential_rule(const struct exchange *exchange)
{
	return &exchange_server(exchange)
	                ->config->credential_rules[exchange_credential_index(exchange)];
}

static inline const struct secret_header *exchange_secret(const struct exchange *exchange)
{
	return secrets_find(exchange_server(exchange)->config->secrets, exchange->credential);
}

static inline uint32_t exchange_rule(const struct exchange *exchange)
{
	return exchange->credential ? exchange_credential_rule(exchange)->number : BUILTIN_PROXY;
}

/* exchange_answer.c: the answers that the proxy gives in the server's place. */

/* Describes the request for an event. */
struct report_details exchange_details(const struct exchange *exchange, uint32_t rule,
                                       const char *detail);

/* Between these two, the caller fills exchange->answer_body. */
void exchange_start_answer(struct exchange *exchange, unsigned status, const char *type);
void exchange_finish_answer(struct exchange *exchange, enum exchange_action action);

/* Answers with a line of text, and logs nothing. */
void exchange_answer_text(struct exchange *exchange, unsigned status, const char *why);

/* The same with 403, naming the credential's rule. */
void exchange_forbid(struct exchange *exchange, const char *why);

/* Returns "REASON (credential NAME, FILE:LINE)". */
char *exchange_cite_rule(const struct exchange *exchange, const char *why);

/* exchange_secret.c: puts the secret into a request, and repeats that after a 401. */

/* Returns a bit for each optional credential whose placeholder the request has. */
uint64_t exchange_find_placeholders(const struct exchange *exchange);

/* Waits for a renewal first, if one is due. `detail` is for the event, and may be NULL. */
void exchange_forward_with_secret(struct exchange *exchange, const char *detail);

/* Forwards a request if network.allow has `listed` its host, and otherwise refuses it. Audit mode
 * forwards it too, but never widens the use of a secret. */
void exchange_forward_without_secret(struct exchange *exchange, const char *why, bool listed);

/* Books more memory for bodies. Returns false if all exchanges together would hold too much. */
bool exchange_may_hold(struct exchange *exchange, size_t size);

/* Drops the copy of the body, so that the request cannot be repeated. */
void exchange_forget_body(struct exchange *exchange);

/* exchange_push.c: checks the refs of a git push. */

void exchange_begin_push(struct exchange *exchange);
void exchange_inspect_push(struct exchange *exchange, struct evbuffer *body, bool whole);

/* exchange.c */

/* The server sees nothing until the body has come, so the proxy has to ask for it. */
void exchange_hold_body_back(struct exchange *exchange);
