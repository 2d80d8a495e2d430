/* SPDX-License-Identifier: GPL-2.0-only */
/* Error messages and notices. Control characters in a formatted message are escaped. */
#pragma once

#include "base/util.h"

/* Prints "cordon: MESSAGE" to standard error. %m describes `error`, which may have either sign. */
void log_message(int error, const char *format, ...) _printf_(2, 3);

/*
 * Appends messages to *lines, one on each line, in place of printing them. NULL ends that. Returns
 * where they went before.
 */
char **log_capture(char **lines);

/* Does the same for this thread alone, whatever log_capture() says. */
void log_capture_thread(char **lines);

/* Logs a line as it is, for a message that starts with its own FILE:LINE. */
void log_plain(const char *text);

/* Replaces *message with a formatted one, for code that explains a failure but never logs. */
void set_message(char **message, int error, const char *format, ...) _printf_(3, 4);

/* Returns an errno of either sign as a negative one, and -EIO for 0. */
static inline int negative(int error)
{
	return error < 0 ? error : error > 0 ? -error : -EIO;
}

/* Logs a message that has no errno. */
#define log_notice(...) log_message(0, __VA_ARGS__)

/* Logs a message, and evaluates to the negative errno for the caller to return. */
#define log_error(error, ...)                                                                      \
	({                                                                                         \
		int error_ = negative(error);                                                      \
		log_message(-error_, __VA_ARGS__);                                                 \
		error_;                                                                            \
	})

/* Sets *message, and evaluates to the negative errno for the caller to return. */
#define fail(message, error, ...)                                                                  \
	({                                                                                         \
		int error_ = negative(error);                                                      \
		set_message(message, -error_, __VA_ARGS__);                                        \
		error_;                                                                            \
	})
