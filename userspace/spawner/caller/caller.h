/* SPDX-License-Identifier: GPL-2.0-only */
/* The caller's side of spawner/protocol.h: it has a monitor run a command, and stands in for that.
 */
#pragma once

#include "base/util.h"

struct exec_options {
	char *const *arguments;
	const char *directory; /* NULL for the sandbox's */
	strings variables;     /* NAME=VALUE */
	uint64_t milliseconds; /* the time limit, or 0 */
	uint64_t output_limit; /* of each stream, past which it is dropped; or 0 */
	bool without_terminal; /* the command gets none, even if the caller has one */
};

struct monitor_link {
	int channel;      /* the socket to the monitor */
	uid_t user;       /* the sandbox's */
	bool is_isolated; /* the monitor runs on another kernel */
};

struct exec_outcome {
	int status;
	bool timed_out;
	uint64_t cpu_milliseconds, peak_memory;
};

/*
 * Runs a command with this process's standard streams. Closes the channel, and leaves all signals
 * blocked. Logs its failures, and gives the status EXIT_CORDON for them.
 */
struct exec_outcome caller_run(const struct exec_options *options, const struct monitor_link *link);
