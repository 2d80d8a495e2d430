/* SPDX-License-Identifier: GPL-2.0-only */
/* A problem is a fault that needs an operator. `status` lists them, and counts them by kind. */
#pragma once

#include "audit/event.h"

enum problem_kind {
	PROBLEM_HOOKS,
	PROBLEM_DAEMON,
	PROBLEM_POLICY,
	PROBLEM_PROXY,
	PROBLEM_AUDIT_FILE,
	PROBLEM_JOURNAL,
	PROBLEM_KINDS,
};

/* Returns a kind's name in JSON and in metrics. */
static inline const char *problem_name(enum problem_kind kind)
{
	static const char *const names[PROBLEM_KINDS] = {"hooks", "daemon",     "policy",
	                                                 "proxy", "audit-file", "journal"};

	return names[kind];
}

/* Appends a problem to the array "problems" of a status. */
static inline _printf_(3, 4) void problem_add(json_t *status, enum problem_kind kind,
                                              const char *format, ...)
{
	json_t *problem = must(json_pack("{ss}", "kind", problem_name(kind)));
	_cleanup_free_ char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = xvformat(format, arguments);
	va_end(arguments);
	json_set_bytes(problem, "text", text);
	json_array_append_new(json_object_get(status, "problems"), problem);
}
