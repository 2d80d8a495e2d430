/* SPDX-License-Identifier: GPL-2.0-only */
/* The keys of a policy file. */
#pragma once

#include "policy/model/policy.h"

enum key_type {
	KEY_VERSION,
	KEY_INCLUDE,
	KEY_SECTION,
	KEY_SETTING,
	KEY_LIST,
	KEY_VARIABLES,
	KEY_CREDENTIALS,
	KEY_FIELD,  /* of a credential: one value */
	KEY_FIELDS, /* or a list */
};

struct key {
	const char *name;
	enum key_type type;
	int slot;               /* in policy->settings, policy->lists or credential->fields */
	const struct key *keys; /* of a section; ends with one that has no name */
};

#define MAX_KEYS 24

extern const struct key policy_keys[], credential_keys[];

/*
 * Reads a file's keys into `policy`. `include` is called for each include, before the other keys.
 */
typedef int include_fn(const char *name, struct origin origin, void *context, char **error);

int schema_read(struct policy *policy, const char *label, const char *text, size_t size,
                include_fn *include, void *context, char **error);

/* Returns the key of a list, such as "files.deny". */
char *schema_list_name(int list);
