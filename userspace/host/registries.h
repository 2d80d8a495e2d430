/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks the user's package managers which registries they use. */
#pragma once

#include "host/plan.h"

/* cordon's directory in the home. No sandbox may write there. */
#define STATE_DIRECTORY ".local/state/cordon"
#define GUEST_STORE STATE_DIRECTORY "/microvm"

/*
 * Replaces {npm} and its like with hosts, in a policy derived from the plan's. If a package manager
 * cannot be run safely, its entry allows nothing, and a notice says why.
 */
int registries_expand(const struct plan *plan, struct policy *policy);
