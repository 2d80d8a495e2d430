/* SPDX-License-Identifier: GPL-2.0-only */
/* The part of loading that only the commands which write policies need. */
#pragma once

#include "policy/model/policy.h"

/* Does as policy_load(), and also returns the top file's text and the label in its origins. */
int policy_load_with_text(struct policy *policy, const char *name_or_file, const char **ret_label,
                          char **ret_text, size_t *ret_size, char **error);

/* Does as policy_load_text(), but fails on an include of a file. Names can be included. */
int policy_load_self_contained(struct policy *policy, const char *label, const char *text,
                               size_t size, char **error);

/* Whether an include or a -p is a path, and not a name. */
bool policy_is_file(const char *reference);

/* Whether the origins that have this label lie in a shipped policy. */
bool policy_is_shipped(const struct policy *policy, const char *label);
