/* SPDX-License-Identifier: GPL-2.0-only */
/* A sandbox's audit file: one JSON object a line, with repeats folded and losses counted. */
#pragma once

#include "audit/event.h"

struct trail {
	int fd; /* negative if there is no file */
	const char *sandbox, *policy;
	json_t *held; /* the latest event's fields, in case it repeats */
	struct timespec held_time;
	uint64_t held_count;
	uint64_t unreported; /* lost, and not yet in a `lost` event */
	uint64_t unwritten;  /* all that the file would not take */
	int error;           /* why */
	bool torn;           /* the file's last line is incomplete */
};

void trail_add(struct trail *trail, const struct event *event, const char *rule_name);
void trail_lose(struct trail *trail, uint64_t count);

/* Writes what is held, and owns up to losses. */
void trail_flush(struct trail *trail);
