/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * overlayfs refuses to rename a directory of its lower layer, and `git mv` does not fall back to
 * copying. So in an ephemeral run such a directory is first rebuilt in the upper layer, at the same
 * path. The back end then checks the rename as any other.
 */
#pragma once

#include "run/checked/target.h"

/* Leaves all at its path, also if it fails. Does not log. */
int directory_copy_up(const struct ruleset *ruleset, const struct target *target);
