/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads a log back as it comes, in bounded memory. It goes object by object and not line by line,
 * as jq may have spread the events out, or put them in an array.
 */
#pragma once

#include "audit/log_fields.h"
#include "base/log.h"

#define MAX_EVENT_SIZE (1 << 20)

enum log_item {
	LOG_END,
	LOG_OBJECT,
	LOG_TORN,    /* an object that was cut short */
	LOG_FOREIGN, /* a line that is not JSON */
};

/* The caller sets the first three members, and zeroes the rest. */
struct log_reader {
	int fd; /* borrowed */
	const char *label;
	bool scans; /* `object` may stay NULL until log_reader_object() is called, which is faster
	             */

	size_t line;              /* where the latest item starts */
	json_t *object;           /* after LOG_OBJECT */
	struct log_fields fields; /* after LOG_OBJECT */
	json_error_t problem;     /* after LOG_FOREIGN */

	const char *encoding;
	VEC(char) bytes; /* not yet decoded */
	VEC(char) text;
	size_t taken, lines; /* of the text */
	bool started, ended, after_return, skips_line;
	size_t scanned; /* the length of the latest object, if it has not been parsed */
	char scanned_texts[MAX_SCANNED_EVENT];
};

/*
 * Reads the next item. Returns an enum log_item, or a negative errno. After -E2BIG, for an item
 * that passes a limit, the next call goes on with the next line.
 */
int log_reader_next(struct log_reader *reader, char **error);

/* Returns the latest object, which is borrowed. */
json_t *log_reader_object(struct log_reader *reader);

void log_reader_clear(struct log_reader *reader);
