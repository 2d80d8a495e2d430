/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts the refusals in a log of any size, in bounded memory, and ranks them. */
#pragma once

#include "audit/log_fields.h"

/* The refusals that differ in nothing but their time, sandbox and process. */
struct refusal_group {
	struct log_fields fields; /* of the first; the texts lie behind this struct */
	uint64_t count;
};

/* A zeroed ranking is empty. */
struct ranking {
	VEC(struct refusal_group *) groups;
	json_t *index; /* maps a group's key to its position */
	VEC(char) key;
	size_t bytes;
	uint64_t denied, would_deny, lost;
	uint64_t untargeted;  /* how many were counted without their target, for lack of room */
	uint64_t first, last; /* the times of the refusals, in microseconds */
};

/* Counts an event, if it is a refusal or a `lost` one. */
void ranking_add(struct ranking *ranking, const struct log_fields *event, uint64_t time);

void ranking_clear(struct ranking *ranking);

/* Returns the operation and what it was done to, as in "connect example.com:443". */
char *refusal_group_target(const struct refusal_group *group);

/*
 * Returns the totals, and the arrays "rules", "users" and "targets" with the most refused first.
 * Each has at most `most` rows. A row has its count, and the most frequent values of the other two.
 */
json_t *ranking_json(const struct ranking *ranking, size_t most);

/* Prints a result of ranking_json() as tables. */
void ranking_print(json_t *ranking, FILE *out);

/*
 * Makes a policy that allows what was refused only because no entry allowed it. It lifts no
 * restriction, and has comments on all that it leaves refused. Fails if several policies have
 * refused.
 */
int ranking_propose(const struct ranking *ranking, char **ret, char **error);
