/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A repository that the sandbox makes is its own, and can name any program. That matters little
 * until the project's index lists it as a submodule: `git status` then runs git inside it.
 */
#pragma once

#include "host/plan.h"

/*
 * Call this once the sandbox is empty. It renames the .git of each such repository, and of each new
 * linked worktree, that has a hook or a key that may run a program. It appends what it did to
 * `notes`, and the git directories of the others to `kept`.
 */
void embedded_repositories_disable(const struct plan *plan, const struct timespec *started,
                                   strings *kept, strings *notes);
