/* SPDX-License-Identifier: GPL-2.0-only */
/* Messages for people. Whatever goes into one comes out as harmless text. */
#pragma once

#include "base/util.h"

/* Prints "cordon: MESSAGE" to standard error. With `error`, errno is set to it for %m. */
void log_message(int error, const char *format, ...) _printf_(2, 3);

/* Until this is called with NULL, messages are added to *lines, a line each, and not printed. */
void log_capture(char **lines);

/* For an error that starts with its own place, as in a policy file. */
void log_plain(const char *text);

/* Replaces *message. For code that never logs, but knows more than an errno can say. */
void set_message(char **message, int error, const char *format, ...) _printf_(3, 4);

static inline int negative(int error)
{
	return error < 0 ? error : error > 0 ? -error : -EIO;
}

#define log_notice(...) log_message(0, __VA_ARGS__)

/* Both evaluate to the negative errno, for returning. */
#define log_error(error, ...)                                                                      \
	({                                                                                         \
		int error_ = negative(error);                                                      \
		log_message(-error_, __VA_ARGS__);                                                 \
		error_;                                                                            \
	})

#define fail(message, error, ...)                                                                  \
	({                                                                                         \
		int error_ = negative(error);                                                      \
		set_message(message, -error_, __VA_ARGS__);                                        \
		error_;                                                                            \
	})
