/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields of a logged event by which it is selected and ranked. */
#pragma once

#include "audit/event.h"

/* The texts are borrowed. An absent one is "", and an absent number is -1. */
struct log_fields {
	const char *time, *sandbox, *policy, *verdict, *op, *path, *new_path, *host, *addr, *detail,
		*rule, *comm, *cgroup;
	int64_t uid, port, count;
};

#define MAX_SCANNED_EVENT 8192

/* Takes the fields from a parsed event. */
void log_fields_from_json(json_t *event, struct log_fields *ret);

/*
 * Takes them from the event that `text` starts with, many times faster than a JSON parser would,
 * and copies them to `buffer`. Returns the event's length. Returns 0 for anything but a flat,
 * compact object of whole numbers and of ASCII texts with no escapes, which is what cordon mostly
 * writes.
 */
size_t log_fields_scan(const char *text, char buffer[MAX_SCANNED_EVENT], struct log_fields *ret);

/* Returns how many events this one stands for. */
static inline uint64_t log_fields_count(const struct log_fields *fields)
{
	return fields->count < 0 ? 1 : fields->count;
}

/* Remembers the last minute that was parsed, as the next event is mostly in the same. Starts
 * zeroed. */
struct log_clock {
	char minute[sizeof("2026-12-25T10:00:")];
	uint64_t microseconds;
};

/* Does as event_time_parse(). */
bool log_clock_parse(struct log_clock *clock, const char *text, uint64_t *ret);

/* Returns the innermost service or scope in a cgroup's path, or else its innermost slice, or NULL.
 */
char *cgroup_unit(const char *cgroup);

/* Whether the cgroup is in this unit or slice. A name with no suffix is a service's. */
bool cgroup_is_in_unit(const char *cgroup, const char *unit);
