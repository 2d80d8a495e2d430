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

/* Adds to policy->doubts. Quotes take each slip down a step, so that any name can be written. */
void policy_note_slips(struct policy *policy, int list, const char *text, enum quoting quoting,
                       const struct origin *origin);

/*
 * Fails if a grave slip had no quotes. An attached policy passes with its warning: refused at boot,
 * it would leave its cgroups with no rule at all.
 */
int policy_refuse_slips(const struct policy *policy, char **error);

/* Adds to an error about `text`, if that has a character which passes for another, or for none. */
void mention_lookalike(const char *text, size_t length, char **error);
