/* SPDX-License-Identifier: GPL-2.0-only */
/* The floor is what the administrator requires of every run on this host. */
#pragma once

#include "policy/model/policy.h"

#define FLOOR_DIRECTORY INSTALLED_POLICIES "/floor.d"

/*
 * Adds the floor to a policy that has all of the user's settings. Fails if one of those is below
 * it, or if the floor cannot be read. Logs its failures.
 */
int floor_apply(struct policy *policy);
