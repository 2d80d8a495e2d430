// SPDX-License-Identifier: GPL-2.0-only
#include "audit/patterns.h"

#include "base/text.h"
#include "policy/resolve/pattern.h"
#include <ctype.h>

#define REPLACEMENT "\xef\xbf\xbd"
#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define MIN_LITERAL_BYTES 3
#define DIGITS_OF_PID 2 /* at least */
#define RANDOM_BYTES 6  /* in a name from mkstemp() */

/* Appends a star unless there is one, as ** means more. Each escape in `start` must be whole. */
static char *put_star(const char *start, char *out)
{
	bool starred = false;

	for (const char *at = start; at < out; at += 1 + (*at == '\\'))
		starred = *at == '*';
	return starred ? out : stpcpy(out, "*");
}

char *pattern_from_path(const char *path)
{
	_cleanup_free_ char *text = text_utf8(path), *escaped = pattern_escape(text);
	char *pattern = xcalloc(strlen(escaped) + 1, 1), *out = pattern;

	for (const char *at = escaped; *at; at++) {
		if (startswith(at, REPLACEMENT)) {
			out = put_star(pattern, out);
			at += strlen(REPLACEMENT) - 1;
		} else {
			/* An entry may not end in white space, and any name may become the last. */
			*out++ = (char)(strchr(" \n", *at) && (!at[1] || at[1] == '/') ? '?' : *at);
		}
	}
	return pattern;
}

/* Whether enough of a name is literal for the pattern to stand for one thing. */
static bool has_enough_literals(const char *pattern)
{
	size_t literal;
	bool wild;

	pattern_name(basename(pattern), &literal, &wild);
	return literal >= MIN_LITERAL_BYTES;
}

char *pattern_wildcard_numbers(const char *pattern, size_t digits)
{
	const char *at = basename(pattern);
	_cleanup_free_ char *result = xcalloc(strlen(pattern) + 1, 1);
	char *out = mempcpy(result, pattern, at - pattern);

	while (*at) {
		size_t length = strspn(at, DIGITS);

		if (length >= digits)
			out = put_star(result, out);
		else
			out = mempcpy(out, at, length ?: 1);
		at += length ?: 1;
	}
	return has_enough_literals(result) ? TAKE_PTR(result) : xstrdup(pattern);
}

/* Returns where a suffix like mktemp's starts: six or more letters and digits that are no word. */
static size_t random_tail(const char *name)
{
	size_t length = strlen(name), start = length;
	bool odd = false;

	while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
		odd |= !islower((unsigned char)name[--start]);
	if (start < MIN_LITERAL_BYTES && startswith(name + start, "tmp"))
		start += strlen("tmp");
	return (odd || length - start == 6) && length - start >= 6 ? start : length;
}

char *pattern_for_temporary_file(const char *pattern, const char *renamed_to)
{
	const char *name = basename(pattern);
	_cleanup_free_ char *result = NULL;
	size_t kept = name - pattern + random_tail(name);

	if (renamed_to && startswith(pattern, renamed_to) &&
	    !strchr(pattern + strlen(renamed_to), '/'))
		kept = strlen(renamed_to);
	if (!pattern[kept])
		return pattern_wildcard_numbers(pattern, 1);
	result = xcalloc(kept + 2, 1);
	put_star(result, mempcpy(result, pattern, kept));
	return has_enough_literals(result) ? TAKE_PTR(result) : xstrdup(pattern);
}

static char *star_after(const char *pattern, size_t length)
{
	char *result = xcalloc(length + 2, 1);

	put_star(result, mempcpy(result, pattern, length));
	return result;
}

char *pattern_for_replacement(const char *pattern)
{
	static const char *const suffixes[] = {".tmp", ".temp", "-tmp", ".lock", ".part", ".new"};
	const char *name = basename(pattern);

	for (const char *at = name + strnlen(name, MIN_LITERAL_BYTES); *at; at++) {
		for (size_t i = 0; i < ELEMENTS(suffixes); i++) {
			const char *rest = startswith(at, suffixes[i]);
			_cleanup_free_ char *stem = NULL, *varying = NULL;

			/* A word may only begin like a suffix, as in index.template. */
			if (!rest || (*rest && !rest[strspn(rest, LOWER_CASE)]))
				continue;
			stem = xstrndup(pattern, at - pattern);
			varying = pattern_wildcard_numbers(stem, DIGITS_OF_PID);
			if (streq(varying, stem))
				return star_after(stem, strlen(stem));
		}
	}
	return NULL;
}

/* Whether the letters and digits look like those of mkstemp(), and not like a word or "Makefile".
 */
static bool looks_random(const char *tail)
{
	return tail[0] && (strpbrk(tail, DIGITS) || tail[1 + strspn(tail + 1, LOWER_CASE "_")]);
}

char *pattern_for_varying_name(const char *pattern)
{
	const char *name = basename(pattern);
	size_t tail = random_tail(name);
	_cleanup_free_ char *result = NULL;

	if (strlen(name) >= DIGITS_OF_PID && !name[strspn(name, DIGITS)])
		return star_after(pattern, name - pattern);
	if (startswith(name, "tmp") || startswith(name, ".tmp"))
		return star_after(pattern, strstr(name, "tmp") + strlen("tmp") - pattern);
	/* sed -i names its file sedXXXXXX. */
	if (!tail && strlen(name) == MIN_LITERAL_BYTES + RANDOM_BYTES)
		tail = MIN_LITERAL_BYTES;
	if (tail >= MIN_LITERAL_BYTES && looks_random(name + tail))
		return star_after(pattern, name + tail - pattern);
	result = pattern_wildcard_numbers(pattern, DIGITS_OF_PID);
	return streq(result, pattern) ? NULL : TAKE_PTR(result);
}
