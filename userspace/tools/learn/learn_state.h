/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * `cordon learn` collects the accesses that a run needed, and proposes a policy that allows them.
 */
#pragma once

#include "audit/summary.h"
#include "tools/draft.h"

#define MAX_NEEDS 500000

enum need_type {
	NEED_READ,
	NEED_WRITE,
	NEED_DEVICE,
	NEED_SOCKET,
	NEED_HOST,   /* `what` is an entry of network.allow */
	NEED_LOOKUP, /* a name that was looked up, whether or not it was then used */
	NEED_LISTEN,
	NEED_PROGRAM, /* the name of one that was started */
};

struct need {
	enum need_type type;
	char *what;
	char *renamed_to; /* where a rename took it */
	bool created;     /* the run created it */
	strings users;
};

typedef VEC(struct need *) needs;

/* The caller sets `ruleset`, compiled by the first event, and zeroes the rest. It must not move. */
struct learn_state {
	const struct ruleset *ruleset;
	needs needs;
	json_t *index;        /* maps "TYPE WHAT" to a position in `needs` */
	struct summary noise; /* filters out quiet and routine events */
	lines left_out;       /* what was tried, and why no entry is proposed */
	uint64_t more_left_out, lost;
	bool started;
};

/* An event_fn that records what the event needed. */
void learn_event(const struct event *event, void *state);

/* Records an action for which no entry is proposed, and why. */
void learn_leave_out(struct learn_state *state, const char *action, const char *why);
void learn_clear(struct learn_state *state);

/* These keep and print a short list of the programs that needed something. */
void users_add(strings *users, const char *name);
char *users_format(const strings *users);

/* A shipped policy, which is proposed if one of its programs ran and one of its hosts was used. */
struct shipped_candidate {
	const char *name;
	const char *programs[5];       /* prefixes of their names; with none, any program will do */
	const char *manifests[4];      /* files that show that a project uses it */
	const struct ruleset *ruleset; /* the policy compiled alone, or NULL */
};

#define SHIPPED_CANDIDATES 12
extern const struct shipped_candidate shipped_candidates[SHIPPED_CANDIDATES];

/*
 * Whether the project or the command suggests this policy. Compiling one may run a package manager.
 */
bool candidate_may_fit(const struct shipped_candidate *candidate, const struct scope *scope,
                       char *const *arguments);

/* Adds the needs to a draft that includes the run's own policies. `candidates` has
 * SHIPPED_CANDIDATES members. */
int learn_propose(struct learn_state *state, const struct shipped_candidate *candidates,
                  struct draft *draft, char **error);
