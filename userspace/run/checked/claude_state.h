/* SPDX-License-Identifier: GPL-2.0-only */
/* Claude Code keeps its state in one file with its MCP servers, and saves that all the time. */
#pragma once

#include "run/checked/target.h"

#define CLAUDE_STATE ".claude.json"

/* Returns 0 if a change gives a later session nothing new to run, and otherwise -EPERM with
 * *reason. */
int claude_state_check(const struct contents *before, const struct contents *after, char **reason);
