/* SPDX-License-Identifier: GPL-2.0-only */
/* Which credential a request gets, and which refs a push may change. */
#pragma once

#include "policy/model/credential.h"
#include "policy/resolve/decide.h"

struct request {
	const char *host;
	uint16_t port;
	const char *method, *target;
	uint64_t placeholders; /* a bit for each credential whose placeholder is in its header */
};

struct credential_match {
	/* The one that matches, or else the first for the host. */
	const struct credential *credential;
	const char *refusal; /* why the request gets no secret, or NULL */
	bool pushes;         /* it is a push, so push_refusal() must pass each ref */
	bool is_graphql;     /* so graphql_is_listed() must pass each of its fields */
	bool unescapes;      /* the caller must apply path_unescape_slashes() */
};

/* Finds the credential for a request. The result has none only if none is for that host. */
struct credential_match request_match(const struct policy *policy, const struct request *request);

/* Returns the credential at whose oauth.url this request is aimed, or NULL. */
const struct credential *request_find_oauth(const struct policy *policy,
                                            const struct request *request);

/* Returns why the credential may not push this ref, or NULL if it may. */
const char *push_refusal(const struct credential *credential, const char *ref, bool deletes);

/* Whether the credential lists a top-level field, given as in "mutation createPullRequest". */
bool graphql_is_listed(const struct credential *credential, const char *field);

/* Whether a URL's path has no dot segment or encoded separator that a server might resolve. */
bool path_is_plain(const char *path);

/* Turns each %2f before the query into a slash. */
void path_unescape_slashes(char *target);

/* Matches a path. `*` matches within one name, and `**` any number of names. */
bool glob_matches(const char *glob, const char *text);
