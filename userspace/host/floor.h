/* SPDX-License-Identifier: GPL-2.0-only */
/* The floor is what the administrator requires of every run on this host. */
#pragma once

#include "policy/model/policy.h"
#include "policy/resolve/rule_names.h"

#define FLOOR_DIRECTORY INSTALLED_POLICIES "/floor.d"

/*
 * Adds the floor to a policy that has all of the user's settings. Fails if one of those is below
 * it, or if the floor cannot be read. Logs its failures.
 */
int floor_apply(struct policy *policy);

/*
 * Fails, and logs, unless a run on the BPF back end has the floor's isolation, and a rule from each
 * of its lines that deny a host. The arguments are a client's word, so this finds only mistakes.
 */
int floor_check(enum isolation_choice isolation, enum mode mode, const struct rule_names *rules);
