/* SPDX-License-Identifier: GPL-2.0-only */
/* An audit event. Its strings are borrowed, and need not be UTF-8. NULL and 0 mean absent. */
#pragma once

#include "base/util.h"
#include "record.h"
#include <jansson.h>
#include <time.h>

#define ID_SIZE sizeof("4f2a9c") /* of a sandbox's id */
#define MICROSECONDS 1000000ULL

/* The actor is the process that caused an event. */
struct actor {
	uint32_t pid, ppid, uid;
	const char *comm, *exe, *cgroup;
};

struct event {
	struct timespec time;
	enum op op;
	enum verdict verdict;
	uint32_t rule;
	const char *path, *new_path;
	const char *host, *detail;
	const char *backend, *isolation; /* of a start */
	const char *method, *credential; /* of an HTTP request, whose URL's path is in `path` */
	struct endpoint endpoint;
	bool has_endpoint;
	uint8_t protocol;
	uint32_t target_pid;
	uint64_t count;
	int status; /* of an exit */
	struct actor actor;
};

typedef void event_fn(const struct event *event, void *context);

/* These are the values of the fields `op` and `verdict`. */
extern const char *const op_names[OPS], *const verdict_names[VERDICTS];

/* Returns the event's fields as a JSON object, without `time`, `sandbox`, `policy` and `count`. */
json_t *event_fields(const struct event *event, const char *rule_name);

/* Sets a field to text that need not be UTF-8; if it is not, KEY_hex holds the exact bytes. */
void json_set_bytes(json_t *object, const char *key, const char *bytes);

/* Formats a time as RFC 3339, in UTC, to the microsecond. */
char *event_time(const struct timespec *time);

/*
 * Parses such a time into microseconds. Its last parts may be left out, and it is local time
 * unless it has Z or an offset.
 */
bool event_time_parse(const char *text, uint64_t *ret);

/* This buffer holds the strings of a kernel record, once they have been decoded. */
struct record_texts {
	char bytes[RECORD_TEXT_SIZE + 8 * TEXTS + sizeof(((struct record *)0)->comm) + 1];
};

/*
 * Decodes a kernel record into an event that borrows from `texts`. Returns false if it is
 * malformed.
 */
bool event_from_record(const struct record *record, size_t size, struct record_texts *texts,
                       struct event *ret);
