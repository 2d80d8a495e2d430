/* SPDX-License-Identifier: GPL-2.0-only */
/* The users whom a guard leaves alone. */
#pragma once

#include "policy/model/policy.h"
#include <sys/types.h>

typedef VEC(uid_t) uids;

/*
 * Appends the uid of each user in attach.exempt_users, and of each member of attach.exempt_groups.
 * An unknown name exempts nobody, and draws a warning: its directory service may only be down.
 */
void exemptions_resolve(const struct policy *policy, uids *out);

/* Returns whether the list has this uid. */
bool uids_have(const uids *list, uid_t uid);
