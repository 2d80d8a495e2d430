/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes one sandbox's events to one destination. Merges repeats, and counts what is lost. */
#pragma once

#include "audit/event.h"

/* Delivers an object that stands for `events` events. Returns false if it cannot. */
typedef bool deliver_fn(json_t *object, uint64_t events, void *context);

#define MAX_USERS_WITH_LOSSES 16 /* at one time; the losses of further users name nobody */

struct audit_writer {
	deliver_fn *deliver; /* NULL to discard the events */
	void *context;
	const char *sandbox, *policy;
	json_t *held; /* the latest event's fields, in case it repeats */
	struct timespec held_time;
	uint64_t held_count;
	uint64_t unreported; /* lost, by no known user, and not yet in a `lost` event */
	struct user_losses {
		uint32_t uid;
		uint64_t count;
	} unreported_by_user[MAX_USERS_WITH_LOSSES];
	uint64_t unwritten; /* all the events that `deliver` refused */
};

/* Adds an event. It is held back until a different one comes, or until the next flush. */
void audit_writer_add(struct audit_writer *writer, const struct event *event,
                      const char *rule_name);

/* Counts events of a known user as lost. */
void audit_writer_count_lost(struct audit_writer *writer, uint32_t uid, uint64_t count);

/* Delivers the held event, and a `lost` event for each user who has lost any. */
void audit_writer_flush(struct audit_writer *writer);

/* A file with one JSON object a line. */
struct log_file {
	int fd;
	int error; /* the errno of the last failed write */
	bool torn; /* its last line is incomplete */
	bool used; /* `torn` is unknown until this is set */
};

/* Whether a regular file ends in the middle of a line. */
bool log_file_is_torn(int fd);

/* A deliver_fn that appends to a struct log_file. */
bool log_file_deliver(json_t *object, uint64_t events, void *file);
