/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the submodules and the hidden files in a repository's index. Nothing here logs. */
#pragma once

#include "host/plan.h"

/* Both hold absolute paths. */
struct index_findings {
	strings gitlinks;
	strings tracked_hidden; /* files with a hidden name that hold just what the index has */
};

/*
 * Fills in *ret. An index that git itself has written is searched as bytes first, which mostly
 * spares starting git. `may_be_forged` turns that off.
 */
int git_index_search(const struct plan *plan, const struct repository *repository,
                     bool may_be_forged, struct index_findings *ret);

void index_findings_clear(struct index_findings *findings);
