/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes a refused event, and what to do about it, for people and for programs. */
#pragma once

#include "audit/remedy.h"

/* Advice is printed with an indent, and its later lines start with this. */
#define ADVICE_NEW_LINE "\n      "

/* Advice that offers options ends with this and the options. */
#define ADVICE_BEFORE_OPTIONS "allow with "

/* These return what was tried, and what to do about it. Both are escaped for a terminal. */
char *event_action(const struct event *event);
char *event_advice(const struct event *event, const struct ruleset *ruleset,
                   const struct remedy *remedy);

/*
 * Returns the `remedy` field of a refusal as remedy_json() describes it, or NULL if no remedy is
 * safe. `ruleset` is the one that refused the event, so call this when the event arrives.
 */
json_t *event_remedy(const struct event *event, const struct ruleset *ruleset);

#define ADVICE_ATTACHED "a policy of the host refuses it, and only an administrator can change that"
