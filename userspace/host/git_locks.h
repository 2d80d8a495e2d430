/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Extends a policy's readonly rules on git's hooks and configuration to wherever those really are.
 */
#pragma once

#include "host/plan.h"

/*
 * Adds files.readonly entries to a policy derived from the plan's, if that restricts
 * {git}/hooks or {git}/config. Fails, and logs why, if git's configuration cannot be read.
 */
int git_locks_add(struct plan *plan, struct policy *policy);

/* Appends the paths that would be locked for a run in another scope. Does not log. */
int git_locks_list(const struct plan *plan, const struct scope *scope, strings *out);
