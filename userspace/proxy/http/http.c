// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/http/http.h"

#include <ctype.h>

static void header_clear(struct header *header)
{
	if (header->secret)
		explicit_bzero(header->value, strlen(header->value));
	free(header->name);
	free(header->value);
}

void http_clear(struct http_head *head)
{
	for_each(header, &head->headers)
		header_clear(header);
	free(head->headers.items);
	free(head->method);
	free(head->target);
	free(head->reason);
	*head = (struct http_head){};
}

void http_add(struct http_head *head, const char *name, const char *value)
{
	vec_push(&head->headers, {.name = xstrdup(name), .value = xstrdup(value)});
}

void http_set(struct http_head *head, const char *name, const char *value, bool secret)
{
	http_remove(head, name);
	vec_push(&head->headers,
	         {.name = xstrdup(name), .value = xstrdup(value), .secret = secret});
}

static int fold(char byte)
{
	return byte == '_' ? '-' : tolower((unsigned char)byte);
}

bool http_name_is(const struct header *header, const char *name)
{
	for (const char *own = header->name; fold(*own) == fold(*name); own++, name++)
		if (!*own)
			return true;
	return false;
}

void http_remove(struct http_head *head, const char *name)
{
	size_t kept = 0;

	for_each(header, &head->headers)
		if (http_name_is(header, name))
			header_clear(header);
		else
			head->headers.items[kept++] = *header;
	head->headers.count = kept;
}

size_t http_find(const struct http_head *head, const char *name, const char **ret_value)
{
	size_t count = 0;

	*ret_value = NULL;
	for_each(header, &head->headers) {
		if (!strcasecmp(header->name, name)) {
			*ret_value = header->value;
			count++;
		}
	}
	return count;
}

bool http_lists(const struct http_head *head, const char *name, const char *token)
{
	for_each(header, &head->headers) {
		if (strcasecmp(header->name, name) != 0)
			continue;
		for (const char *at = header->value; *(at += strspn(at, ", \t"));) {
			size_t length = strcspn(at, ", \t");

			if (length == strlen(token) && !strncasecmp(at, token, length))
				return true;
			at += length;
		}
	}
	return false;
}

bool http_target_is_valid(const char *target)
{
	for (const char *at = target; *at; at++)
		if (iscntrl((unsigned char)*at) || *at == ' ' || *at == '#')
			return false;
	return *target;
}
