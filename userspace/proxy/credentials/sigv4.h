/* SPDX-License-Identifier: GPL-2.0-only */
/* Signs a request with AWS Signature Version 4, in place of the signature that its client made. */
#pragma once

#include "policy/model/credential.h"
#include "proxy/http/http.h"
#include <time.h>

/* A body that has to be hashed waits in the proxy's memory. */
#define MAX_SIGNED_BODY (32 << 20)

#define SIGV4_WORD_SIZE 65

/* What a signature covers besides the request's head. */
struct sigv4_scope {
	char region[SIGV4_WORD_SIZE], service[SIGV4_WORD_SIZE];
	char payload[SIGV4_WORD_SIZE]; /* the body's hash; empty until that is known */
};

/*
 * Takes the region and the service from the client's own signature, or else from the credential.
 * Returns NULL, or why the credential does not cover the request.
 */
const char *sigv4_find_scope(const struct credential *credential, const struct http_head *request,
                             struct sigv4_scope *ret);

/* Sets scope->payload from the whole body. */
void sigv4_hash_body(struct sigv4_scope *scope, const void *body, size_t size);

/* Sets the request's date, token and signature. `keys` is "KEY_ID SECRET_KEY[ SESSION_TOKEN]". */
void sigv4_sign(struct http_head *request, const struct sigv4_scope *scope, const char *keys,
                time_t now);
