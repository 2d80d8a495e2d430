/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads audit logs back. */
#pragma once

#include "audit/event.h"

#define MAX_LOG_SIZE (1 << 30)

struct log_totals {
	uint64_t events, refusals;
	uint64_t lost;    /* by the logs' own account */
	unsigned torn;    /* lines that were cut short */
	unsigned torn_at; /* the number of the last of them */
};

/* The event has its op, verdict, destination, path and count, and `rule` if that is WALL_OWN. */
int logs_read(const char *label, const char *text, size_t size, event_fn *on_event, void *context,
              struct log_totals *totals, char **error);
