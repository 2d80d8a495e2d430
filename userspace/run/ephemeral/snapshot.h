/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A snapshot is a copy of what the sandbox has changed, so its cost does not depend on the size of
 * the project. It lies beside the upper layers, and shares their space. `store` is the directory
 * for the snapshots. These functions log their failures.
 */
#pragma once

#include "run/ephemeral/baseline.h"

/* Sets *ret_name to the new snapshot's. */
int snapshot_take(const struct baseline *baseline, int store, char **ret_name);

int snapshot_restore(struct baseline *baseline, int store, const char *name);
