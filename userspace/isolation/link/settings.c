// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/link/settings.h"

#include "base/file.h"

void settings_add(strings *settings, const char *key, const char *format, ...)
{
	_cleanup_free_ char *value = NULL;
	va_list arguments;

	va_start(arguments, format);
	value = xvformat(format, arguments);
	va_end(arguments);
	vec_push(settings, xformat("%s=%s", key, value));
}

const char *settings_next(const strings *settings, const char *key, size_t *position)
{
	while (*position < settings->count) {
		const char *rest = startswith(settings->items[(*position)++], key);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

const char *settings_get(const strings *settings, const char *key)
{
	return settings_next(settings, key, &(size_t){0});
}

uint64_t settings_number(const strings *settings, const char *key)
{
	return strtoull(settings_get(settings, key) ?: "0", NULL, 10);
}

/* The size of the whole comes first, and then each text with its NUL. */
int settings_write(const strings *settings, int fd)
{
	_cleanup_free_ char *bytes = NULL;
	uint32_t size = 0;
	char *end;

	for_each(text, settings)
		size += strlen(*text) + 1;
	bytes = xcalloc(1, sizeof(size) + size);
	end = mempcpy(bytes, &size, sizeof(size));
	for_each(text, settings)
		end = stpcpy(end, *text) + 1;
	return stream_write(fd, bytes, sizeof(size) + size);
}

int settings_read(int fd, strings *out)
{
	_cleanup_free_ char *bytes = NULL;
	uint32_t size;
	int r = stream_read(fd, &size, sizeof(size));

	if (r < 0)
		return r;
	bytes = xcalloc(size + 1UL, 1);
	r = stream_read(fd, bytes, size);
	for (size_t at = 0; r >= 0 && at < size; at += strlen(bytes + at) + 1)
		vec_push(out, xstrdup(bytes + at));
	return r;
}
