// SPDX-License-Identifier: GPL-2.0-only

#include "base/log.h"

#include "base/text.h"

static _printf_(2, 0) char *format_printable(int error, const char *format, va_list arguments)
{
	_cleanup_free_ char *text = NULL;

	errno = abs(error);
	text = xvformat(format, arguments);
	return text_printable(text);
}

static char **captured;
static _Thread_local char **captured_in_thread;

char **log_capture(char **lines)
{
	return TAKE_AS(captured, lines);
}

void log_capture_thread(char **lines)
{
	captured_in_thread = lines;
}

void log_plain(const char *text)
{
	char **lines = captured_in_thread ?: captured;

	if (lines)
		replace(lines, xformat("%s%s\n", *lines ?: "", text));
	else
		fprintf(stderr, "%s\n", text);
}

void log_message(int error, const char *format, ...)
{
	_cleanup_free_ char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = format_printable(error, format, arguments);
	va_end(arguments);
	replace(&text, xformat("cordon: %s", text));
	log_plain(text);
}

void set_message(char **message, int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	replace(message, format_printable(error, format, arguments));
	va_end(arguments);
}
