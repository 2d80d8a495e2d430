/* SPDX-License-Identifier: GPL-2.0-only */
/* Compares two policies as they are written, whatever the order and the origin of their values. */
#pragma once

#include "policy/parse/schema.h"

/* `name` is the key's with those of its sections, as in "files.deny". */
typedef void policy_value_fn(const struct key *key, const char *name, const char *value,
                             void *context);

/* Calls `visit` for each value that the policy's files give. */
void policy_for_each_value(const struct policy *policy, policy_value_fn *visit, void *context);

/* Appends "- KEY: VALUE" for each value that has gone and "+ KEY: VALUE" for each new one, sorted.
 */
void policy_difference(const struct policy *before, const struct policy *after, strings *out);
