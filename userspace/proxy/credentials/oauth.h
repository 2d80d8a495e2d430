/* SPDX-License-Identifier: GPL-2.0-only */
/* Refreshes an OAuth login (RFC 6749, section 6) when a client that holds placeholders asks to. */
#pragma once

#include "proxy/credentials/renewal.h"
#include "proxy/tls/intercept.h"

#define MAX_REFRESH_BODY (16 << 10)

/* What the proxy takes over from the client's request. */
struct refresh_request {
	bool is_json;                    /* or else it is a form */
	char *client_id, *client_secret; /* as they were spelled; may be NULL */
};

/* Returns false unless the body asks to refresh with this placeholder. */
bool refresh_request_parse(const char *body, size_t size, const char *placeholder,
                           struct refresh_request *ret);
void refresh_request_clear(struct refresh_request *request);

/*
 * Starts a refresh at the pair's host, or joins the one that is under way for this credential.
 * Takes `request` over. Calls `done` later, from the event loop. renewal_cancel() stops the
 * waiting, but not the refresh.
 */
void oauth_refresh(const struct tls_pair *pair, size_t credential, const struct http_head *head,
                   struct refresh_request *request, struct renewal_waiter *waiter,
                   void (*done)(void *context), void *context);

/*
 * The outcome, while `done` runs. With a status it is JSON for the client, which holds no token.
 * With status 0 it says why the refresh has failed.
 */
const char *oauth_outcome(const struct server *server, size_t credential, unsigned *ret_status);
