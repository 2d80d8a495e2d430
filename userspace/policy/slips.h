/* SPDX-License-Identifier: GPL-2.0-only */
/* Values that are valid, but hardly what was meant: a rule on "a, b" would protect neither. */
#pragma once

#include "policy/policy.h"

enum quoting {
	QUOTING_NONE,
	QUOTING_FOLDED, /* none, and YAML has joined several lines */
	QUOTING_DOUBLE,
	QUOTING_SINGLE,
	QUOTING_UNKNOWN, /* an option's value, which a shell has seen */
};

/* In place of a list, for a value that is in none. */
#define LIST_NONE (-1)

struct slip {
	char *cause; /* NULL if there is none */
	bool grave;  /* nobody would mean it */
};

struct slip slip_find(int list, const char *text, enum quoting quoting);

/*
 * Without quotes a grave slip is an error, and any other goes to policy->doubts. Quotes take each
 * down a step, so that every name can still be written.
 */
int policy_check_slips(struct policy *policy, int list, const char *text, enum quoting quoting,
                       const struct origin *origin, char **error);

/* Adds to an error about `text`, if that has a character which passes for another, or for none. */
void mention_lookalike(const char *text, size_t length, char **error);
