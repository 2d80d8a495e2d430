/* SPDX-License-Identifier: GPL-2.0-only */
/* A refused event that is kept for later, with the advice on it. */
#pragma once

#include "audit/advice.h"

struct refusal {
	struct event event; /* its texts point into `texts` */
	strings texts;
	char *action;
	uint64_t count;
	bool told; /* an agent's hook has been given it */

	/* refusal_describe() sets these. */
	char *advice, *rule_name;
	struct remedy remedy;
	bool seemed_allowed; /* by its path or name alone, as when another path to the file is
	                        denied */
};

/* Copies an event. `action` is what event_action() returns for it. */
struct refusal refusal_of(const struct event *event, const char *action);
void refusal_clear(struct refusal *refusal);

/* Works the advice out, unless that has been done. `ruleset` is the one that refused the event. */
void refusal_describe(struct refusal *refusal, const struct ruleset *ruleset);

/* Whether these rules, which are later than a described refusal, allow what it refused. */
static inline bool refusal_is_granted(const struct refusal *refusal, const struct ruleset *ruleset)
{
	return !refusal->seemed_allowed && event_is_now_allowed(&refusal->event, ruleset);
}

/* Returns the name if a DNS query was refused, or else NULL. */
static inline const char *refusal_lookup(const struct refusal *refusal)
{
	return refusal->event.op == OP_RESOLVE ? refusal->event.host : NULL;
}

/* Returns a described refusal's audit fields with `action`, `advice`, and `remedy` if one is safe.
 */
json_t *refusal_json(const struct refusal *refusal);
