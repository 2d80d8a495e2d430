/* SPDX-License-Identifier: GPL-2.0-only */
/* cgroup v2. Paths start at the root of the hierarchy. Nothing here logs. */
#pragma once

#include "base/util.h"

int cgroup_of_self(char **ret);

/* Makes it, and returns the id by which the kernel knows it. */
int cgroup_make(const char *path, uint64_t *ret_id);
int cgroup_admit(const char *path, pid_t pid);

/* Kills all that is in it or beneath it, and waits for that. One that is gone counts as empty. */
int cgroup_empty(const char *path);
int cgroup_remove(const char *path);
