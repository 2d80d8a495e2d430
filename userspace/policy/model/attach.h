/* SPDX-License-Identifier: GPL-2.0-only */
/* The policies that the daemon attaches to cgroups: their targets, and the keys that they take. */
#pragma once

#include "policy/model/policy.h"

/* Checks an entry of attach.cgroups: a systemd unit, or a cgroup's path. */
int attach_check_target(const char *text, char **cause);

/* Checks an entry of attach.exempt_users or attach.exempt_groups. */
int attach_check_account(const char *text, char **cause);

/*
 * Returns the path from the cgroup root for a checked target. A unit other than a slice can be in
 * any slice, so for it the result is the bare name.
 */
char *attach_target_path(const char *text);

/* Whether a result of attach_target_path() covers the cgroup whose path is `cgroup`. */
bool attach_target_binds(const char *target, const char *cgroup);

/* These fail at the first key that the daemon, or `cordon run`, cannot enforce. */
int policy_check_for_daemon(const struct policy *policy, char **error);
int policy_check_for_run(const struct policy *policy, char **error);
