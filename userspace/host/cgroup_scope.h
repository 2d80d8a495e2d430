/* SPDX-License-Identifier: GPL-2.0-only */
/* Gets an ordinary user a cgroup of their own: a scope that their systemd user manager delegates.
 */
#pragma once

#include "host/user.h"

/* Whether this process is in a session or a service of that user's, whose manager is running. */
bool cgroup_scope_is_offered(const struct user *user);

/*
 * Has the manager move a child of this process into the new scope `name`. Sets *ret_path as
 * host/cgroup.h takes it. The manager removes the scope once it is empty. Does not log.
 */
int cgroup_scope_start(const struct user *user, const char *name, int child, char **ret_path);
