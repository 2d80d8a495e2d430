/* SPDX-License-Identifier: GPL-2.0-only */
/* The caller's side of `cordon exec`. spawner/protocol.h describes the other side. */
#pragma once

#include "base/util.h"
#include <jansson.h>

struct exec_options {
	const char *sandbox; /* an id or a name */
	char *const *arguments;
	const char *directory; /* NULL for the sandbox's */
	strings variables;     /* NAME=VALUE */
	uint64_t milliseconds; /* the time limit, or 0 */
	uint64_t output_limit; /* of each stream, past which it is dropped; or 0 */
	bool without_terminal; /* the command gets none, even if the caller has one */
};

/*
 * Runs a command with this process's standard streams, and leaves all signals blocked. Returns the
 * object for --result, which tells of any failure as the status EXIT_CORDON. Logs its failures.
 */
json_t *exec_in_sandbox(const struct exec_options *options);
