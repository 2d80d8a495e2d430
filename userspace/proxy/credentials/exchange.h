/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An exchange is one request and its response. These functions decide what becomes of it, in either
 * version of HTTP, and are the only ones that add a secret.
 */
#pragma once

#include "policy/model/request.h"
#include "proxy/credentials/push.h"
#include "proxy/credentials/renewal.h"
#include "proxy/credentials/sigv4.h"
#include "proxy/tls/intercept.h"

/* A request is repeated after a 401 only if its body is no longer than this. */
#define MAX_REPEATED_BODY (1 << 20)
#define MAX_HELD_BYTES (256 << 20) /* of bodies that are inspected or kept, in all exchanges */

enum exchange_action {
	ACTION_NONE,    /* the request's head has not come yet */
	ACTION_FORWARD, /* send the request, as it now stands, to the server */
	ACTION_INSPECT, /* keep the body back, and show it to exchange_inspect() */
	ACTION_WAIT,    /* move nothing until the exchange calls `resume` */
	ACTION_DRAIN,   /* throw the body away, and answer when it has ended */
	ACTION_ANSWER,  /* answer now */
};

struct exchange {
	const struct tls_pair *pair;
	void (*resume)(void *owner); /* is called from the event loop, when ACTION_WAIT is over */
	void *owner;

	struct http_head request;
	enum exchange_action action;
	bool without_secret; /* it is forwarded though no credential covers it */
	bool owes_continue;  /* the client waits for a 100 that the server will not send */

	struct http_head answer;
	struct evbuffer *answer_body;

	const struct credential *credential;
	char *detail; /* for the report */
	struct push *push;
	size_t inspected;
	/* If set, this takes the whole body, of at most `body_limit` bytes, and decides. */
	void (*on_body)(struct exchange *exchange, const char *body, size_t size);
	size_t body_limit;
	struct sigv4_scope aws;

	struct renewal_waiter waiter;
	unsigned generation;   /* of the secret that was sent */
	struct evbuffer *kept; /* a copy of the body, for as long as the request can be repeated */
	bool repeats;          /* the response is to be dropped, and the request sent with `kept` */
	size_t held_bytes;     /* its share of server->held_bytes */
};

/* Checks exchange->request, whose Host is `authority`, and sets exchange->action. */
void exchange_begin(struct exchange *exchange, const char *authority);

/* Examines the request's body, of which `body` is all so far. It may change exchange->action. */
void exchange_inspect(struct exchange *exchange, struct evbuffer *body, bool whole);

/* Takes note of the next bytes of the request's body, in case the request has to be repeated. */
void exchange_keep(struct exchange *exchange, const void *data, size_t size);

/*
 * Examines the head of a final response, and may change it. `can_repeat` says that the whole
 * request has come, and that the connection can take another. If so, a 401 may set
 * exchange->repeats, at once or after ACTION_WAIT.
 */
void exchange_check_response(struct exchange *exchange, struct http_head *response,
                             bool can_repeat);

/* Moves the kept body into `body`. A request is repeated only once. */
void exchange_start_over(struct exchange *exchange, struct evbuffer *body);

/* Reports a fault, prepares an answer that names it, and sets ACTION_ANSWER. */
void exchange_fail(struct exchange *exchange, unsigned status, const char *why);

/* Removes the trailers that would matter to a server that merges them into the checked head. */
void exchange_filter_trailers(const struct exchange *exchange, struct http_head *trailers);

/* Frees what the exchange holds, and makes it ready for the next request on its pair. */
void exchange_reset(struct exchange *exchange);
