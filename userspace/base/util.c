// SPDX-License-Identifier: GPL-2.0-only

#include "base/util.h"

#include <sys/param.h>

void *must(void *allocation)
{
	if (!allocation) {
		fputs("cordon: out of memory\n", stderr);
		_exit(EXIT_CORDON);
	}
	return allocation;
}

void *xcalloc(size_t count, size_t size)
{
	return must(calloc(count ? count : 1, size));
}

char *xstrdup(const char *text)
{
	return must(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return must(strndup(text, length));
}

char *xvformat(const char *format, va_list arguments)
{
	char *text;

	return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xformat(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvformat(format, arguments);
	va_end(arguments);
	return text;
}

void *vec_grow(void *items, size_t *capacity, size_t count, size_t size)
{
	size_t wanted = MAX(count, *capacity + *capacity / 2) + 4;

	if (items && count <= *capacity)
		return items;
	items = must(reallocarray(items, wanted, size));
	memset((char *)items + *capacity * size, 0, (wanted - *capacity) * size);
	*capacity = wanted;
	return items;
}

void strings_clear(strings *list)
{
	for_each(text, list)
		free(*text);
	free(list->items);
	*list = (strings){};
}

bool strings_have(const strings *list, const char *text)
{
	for_each(each, list)
		if (streq(*each, text))
			return true;
	return false;
}

void strings_drop(strings *list, const char *prefix)
{
	size_t kept = 0;

	for_each(each, list)
		if (startswith(*each, prefix))
			free(*each);
		else
			list->items[kept++] = *each;
	list->count = kept;
}

void variable_set(strings *environment, const char *name, const char *value)
{
	_cleanup_free_ char *prefix = xformat("%s=", name);

	strings_drop(environment, prefix);
	if (value)
		vec_push(environment, xformat("%s%s", prefix, value));
}
