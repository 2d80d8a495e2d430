/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the slips in an attached policy that bind nobody, or lock everybody out. They are only
 * warnings: if the policy were refused at boot, its cgroups would have no rules at all.
 */
#pragma once

#include "policy/model/policy.h"

/* Returns the first entry of attach.cgroups that covers the cgroup at this path, or NULL. */
const struct entry *attach_find_target(const struct policy *policy, const char *cgroup);

/* Returns whether this target's spelling already draws a warning. */
bool attach_target_is_suspect(const char *text);

/* Returns whether the target is a service that logins need, such as ssh.service, or its slice. */
bool attach_target_serves_logins(const char *text);

/* Appends each "FILE:LINE:COLUMN: warning: cause". */
void attach_lint(const struct policy *policy, strings *out);
