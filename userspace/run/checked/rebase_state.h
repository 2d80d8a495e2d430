/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An unfinished rebase or cherry-pick can name programs, which `--continue` runs: the exec lines of
 * its list, and its merge strategy. git has to write those files inside, so they are checked when
 * the run ends. Nothing here logs.
 */
#pragma once

#include "host/plan.h"

/* Appends the exec lines that the project has now. Call it before the command starts. */
void rebase_state_list_commands(const struct plan *plan, strings *out);

/*
 * Call this once the sandbox is empty. It disables all but the `known` commands, in the project's
 * git directories and in `more`, and appends what it did to `notes`.
 */
void rebase_state_disable(const struct plan *plan, const strings *more, const strings *known,
                          strings *notes);
