// SPDX-License-Identifier: GPL-2.0-only

#include "tools/lint/unsafe_grants.h"

#include "policy/resolve/pattern.h"

void unsafe_sockets_list(const struct scope *scope, lines *out)
{
	for (const struct unsafe_path *unsafe = escape_sockets; unsafe->entry; unsafe++) {
		_cleanup_(strings_clear) strings aliases = {};

		if (unsafe->entry[0] == '@')
			lines_add(out, unsafe->entry, unsafe->what);
		else
			pattern_list_aliases(unsafe->entry, scope, &aliases);
		for_each(alias, &aliases)
			lines_add(out, *alias, unsafe->what);
	}
}

const char *unsafe_socket_service(const lines *unsafe_sockets, const char *pattern)
{
	if (pattern[0] == '@' && !strchr("/*", pattern[1]))
		return NULL;
	for_each(unsafe, unsafe_sockets)
		if (unsafe->text[0] == pattern[0] && pattern_overlaps(unsafe->text, pattern))
			return unsafe->comment;
	return NULL;
}
