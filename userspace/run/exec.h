/* SPDX-License-Identifier: GPL-2.0-only */
/* `cordon exec`: asks a sandbox's `run` for a monitor, and has that start a command. */
#pragma once

#include "spawner/caller/caller.h"
#include <jansson.h>

/*
 * Does as caller_run() in the sandbox with this id or name. Returns the object for --result, which
 * tells of any failure as the status EXIT_CORDON. Logs its failures.
 */
json_t *exec_in_sandbox(const char *sandbox, const struct exec_options *options);
