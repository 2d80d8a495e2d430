/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The index that `apply` gives the host: the host's own, with the entries that differ between the
 * old and the new commit replaced. These log their failures.
 */
#pragma once

#include "run/ephemeral/changes.h"

#define NEXT_INDEX "index" /* in the private repository */

/* Makes it, once the two commits are known. */
int next_index_make(struct changes *changes);

/* Lists the paths in the next index, or in the one that the host had when the sandbox started. */
int index_list_tracked(const struct changes *changes, bool at_start, strings *out);
