/* SPDX-License-Identifier: GPL-2.0-only */
/* Has the kernel enforce a rootless sandbox's limits, where systemd delegates a cgroup for that. */
#pragma once

#include "host/plan.h"

/* Fails, and logs that, if the policy has a limit that only a cgroup enforces, and none is offered.
 */
int rootless_cgroup_check(const struct plan *plan);

/*
 * Makes a cgroup with the policy's limits, next to one for `gate`, a pidfd. Sets *ret_directory to
 * where it is, or to NULL if the gate is to enforce the limits. Logs its failures.
 */
int rootless_cgroup_make(const struct plan *plan, const char *id, int gate, char **ret_directory);

/* Moves the command, which has not started yet, into that cgroup. Logs its failures. */
int rootless_cgroup_enter(const char *directory, int command);
