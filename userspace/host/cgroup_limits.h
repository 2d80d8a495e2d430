/* SPDX-License-Identifier: GPL-2.0-only */
/* Limits memory, CPU, processes and disk I/O through the controllers of cgroup v2. */
#pragma once

#include "policy/model/limits.h"

/*
 * Gives the cgroup at `path`, which is open as `cgroup`, the tighter of `limits` and the limits of
 * the cgroup `callers`, whose cpuset, weights and throttles it also copies. Logs its failures.
 */
int cgroup_limit(const char *path, int cgroup, int callers, struct limits limits);
