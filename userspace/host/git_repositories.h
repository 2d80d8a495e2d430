/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the repositories of a project. Files are opened with the caller's rights, and nothing here
 * logs. */
#pragma once

#include "host/git_index.h"

struct project_repositories {
	/* The project's own, or if it has none those beneath it; then their submodules and linked
	 * worktrees. */
	repository_list list;
	struct index_findings findings; /* of all their indexes */
};

/* What cannot be read is left out. */
void project_repositories_find(const struct plan *plan, struct project_repositories *ret);
void project_repositories_clear(struct project_repositories *project);
