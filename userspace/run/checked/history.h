/* SPDX-License-Identifier: GPL-2.0-only */
/* What the user's commits held before the run. Nothing here logs. */
#pragma once

#include "run/checked/target.h"

/* Appends the ids that a repository's HEAD and references have now. Call it before the command
 * starts. */
void history_list_tips(const struct plan *plan, const struct repository *repository, strings *out);

/* Whether a commit among `tips` or their ancestors has these contents at `path`, which starts at
 * the worktree's top. */
bool history_has_file(const struct plan *plan, const struct repository *repository,
                      const strings *tips, const char *path, const struct contents *contents);

/* Whether the repository stores these contents at all, as it does after `git stash`. */
bool history_has_blob(const struct plan *plan, const struct repository *repository,
                      const struct contents *contents);
