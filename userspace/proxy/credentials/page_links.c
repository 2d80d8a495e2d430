// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/page_links.h"

#define MAX_LINKS 4 /* first, prev, next and last */

/* Whether `linked` is PREFIX/repositories/ID/REST, or the like, for a path PREFIX/.../REST. */
static bool is_same_list(const char *linked, const char *path)
{
	static const char *const kinds[] = {"/repositories/", "/organizations/", "/user/"};

	for (size_t i = 0; i < ELEMENTS(kinds); i++) {
		const char *kind = strstr(linked, kinds[i]);
		const char *id = kind ? kind + strlen(kinds[i]) : "";
		const char *rest = id + strspn(id, "0123456789");

		if (rest > id && *rest == '/' && !strncmp(linked, path, kind - linked) &&
		    endswith(path, rest))
			return true;
	}
	return false;
}

/* `links` is a list of <URL>; PARAMETERS. */
static char *rewrite(const char *links, const char *path)
{
	char *result = xstrdup("");
	const char *url;

	for (int i = 0; i < MAX_LINKS && (url = strstr(links, "<https://")); i++) {
		const char *host = url + strlen("<https://"), *start = host + strcspn(host, "/?>");
		_cleanup_free_ char *linked = xstrndup(start, strcspn(start, "?>"));

		replace(&result, xformat("%s%.*s%s", result, (int)(start - links), links,
		                         is_same_list(linked, path) ? path : linked));
		links = start + strlen(linked);
	}
	replace(&result, xformat("%s%s", result, links));
	return result;
}

void page_links_rewrite(struct http_head *response, const char *target)
{
	_cleanup_free_ char *path = xstrndup(target, strcspn(target, "?"));

	for_each(header, &response->headers) {
		if (http_name_is(header, "link") && !strpbrk(path, "<>")) {
			replace(&header->value, rewrite(header->value, path));
			return;
		}
	}
}
