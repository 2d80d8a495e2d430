/* SPDX-License-Identifier: GPL-2.0-only */
/* Works out the entries that would allow a refused event in the next run, and what they cost. */
#pragma once

#include "audit/event.h"
#include "policy/model/widening.h"
#include "policy/resolve/ruleset.h"

struct remedy {
	widening_entries entries; /* empty if no option allows the event */
	char *warning;            /* what the entries hand over besides, as a clause, or NULL */

	/* The entries hand over a secret or a way out. Only a person should choose them. */
	bool unsafe;
	const char *safe_way; /* what to do in their place, if they are unsafe */
};

/* Returns the remedy for an event that this ruleset has refused. */
struct remedy remedy_for(const struct event *event, const struct ruleset *ruleset);
void remedy_clear(struct remedy *remedy);

/* Whether a directory, given as a pattern, holds too much to be granted for the sake of a file in
 * it. */
bool remedy_is_too_wide(const char *directory, const struct scope *scope);

/* Returns the entries as options, quoted for a shell. */
char *remedy_options(const struct remedy *remedy);

/*
 * Returns NULL if the remedy is empty or unsafe. Otherwise the object has `option` (for a shell),
 * `arguments` (the same as an array), `policy` (YAML with one line for each top-level key) and
 * perhaps `warning`.
 */
json_t *remedy_json(const struct remedy *remedy);

/* Returns HOST[:PORT] or ADDRESS:PORT for an event that has either. */
char *event_destination(const struct event *event);

/*
 * Returns advice if the refused destination is a proxy, which no option should allow, or else NULL.
 */
char *event_proxy_advice(const struct event *event, const struct policy *policy);

/* Whether these rules allow the event's path, name or address. See refusal_is_granted(). */
bool event_is_now_allowed(const struct event *event, const struct ruleset *ruleset);
