/* SPDX-License-Identifier: GPL-2.0-only */
/* A target is a cgroup or a unit that a policy names under `attach`. */
#pragma once

#include "daemon/daemon.h"

/* Fails, and logs, if too many policies bind a cgroup, or one would confine the daemon or systemd.
 */
int targets_check(const struct daemon *daemon, const pending_policies *list);

/* Returns whether two policies of one list bind a cgroup in common. */
bool targets_overlap(const struct pending_policy *a, const struct pending_policy *b);

/* Logs a warning for each target that binds nothing, or more than is likely to be meant. */
void targets_warn(const struct policy *policy);

/*
 * Fails, and logs, if a deny policy would newly bind root's logins or a service that logins need,
 * or if it binds the cgroup `caller`, which may be NULL.
 */
int targets_check_lockout(const struct daemon *daemon, const pending_policies *list,
                          const char *caller);

/* Enters the targets, exempt users and proxies' cgroups in the inactive bank. Logs its failures. */
int targets_publish(const struct daemon *daemon, const pending_policies *list);

/* Leaves a marker in ATTACHED_UNITS for each unit that these policies bind, and removes all others.
 */
void targets_write_markers(const pending_policies *list);

/* Returns the path of the cgroup in which an attached policy's proxy runs. */
char *proxy_cgroup(const struct daemon *daemon, const struct attachment *attachment);
