/* SPDX-License-Identifier: GPL-2.0-only */
/* The options that let a sandbox do more, and the policy key that each stands for. */
#pragma once

#include "policy/model/policy.h"

struct widening {
	const char *option;        /* such as "--write" */
	const char *section, *key; /* such as "files" and "write" */
	int slot;                  /* an enum list, or with is_setting an enum setting */
	bool is_setting;
};

/* The last element has no `option`. The options of one section are adjacent. */
extern const struct widening widenings[];

/* Looks an option up by its name without the dashes. Returns NULL for any other option. */
const struct widening *widening_find(const char *name);

/* Whether a sandbox that runs under this policy can be given the option, or only the next one. */
static inline bool widening_is_possible_while_running(const struct widening *kind,
                                                      const struct policy *policy)
{
	if (kind->is_setting)
		return kind->slot == SETTING_LISTEN || kind->slot == SETTING_TIME;
	/* An ephemeral run's overlays are mounted when it starts. */
	return kind->slot != PATH_WRITE || !policy->ephemeral;
}

/* An option with its value. */
struct widening_entry {
	const struct widening *kind;
	char *value;
};

typedef VEC(struct widening_entry) widening_entries;

/* Returns the entry with this option and value, or NULL. */
struct widening_entry *widening_entries_find(const widening_entries *list,
                                             const struct widening *kind, const char *value);

/* Appends a copy of the value, unless the list has that entry. Returns whether it did. */
bool widening_entries_add(widening_entries *list, const struct widening *kind, const char *value);

/* Returns the entries as options, quoted for a shell and escaped for a terminal. */
char *widening_entries_format(const widening_entries *list);

void widening_entries_clear(widening_entries *list);

/* Checks the value, and adds it to the policy or sets it. `label` must outlive the policy. */
int policy_widen(struct policy *policy, const struct widening_entry *entry, const char *label,
                 char **error);
