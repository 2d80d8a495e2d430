// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/claude_state.h"

#include <jansson.h>

/* The keys that name a program, or approve one. They count at the top, and in each project. */
static const char *const running_keys[] = {
	"mcpServers",
	"enabledMcpjsonServers",
	"enableAllProjectMcpServers",
	"allowedTools",
	"env",
	"apiKeyHelper",
	"hooks",
	"statusLine",
};

static bool is_empty(const json_t *value)
{
	return !value || json_is_null(value) || json_is_false(value) ||
	       (json_is_object(value) && !json_object_size(value)) ||
	       (json_is_array(value) && !json_array_size(value));
}

static int check_keys(const json_t *before, const json_t *after, char **reason)
{
	for (size_t i = 0; i < ELEMENTS(running_keys); i++) {
		const json_t *value = json_object_get(after, running_keys[i]);

		if (!is_empty(value) &&
		    !json_equal(value, json_object_get(before, running_keys[i])))
			return fail(reason, EPERM, "%s would have a later session run something",
			            running_keys[i]);
	}
	return 0;
}

/*
 * JavaScript writes half of a surrogate pair, as in a prompt that was cut short, and jansson
 * refuses that. Such escapes are read as characters for private use.
 */
static json_t *parse(const struct contents *contents)
{
	_cleanup_free_ char *text = contents_copy(contents).bytes;

	for (char *at = text; at && (at = strchr(at, '\\')) && at[1]; at += 2)
		if (at[1] == 'u' && (at[2] == 'd' || at[2] == 'D') && at[3] &&
		    strchr("89abcdefABCDEF", at[3]))
			at[2] = 'e';
	return text ? json_loadb(text, contents->size,
	                         JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
	                         NULL)
	            : NULL;
}

int claude_state_check(const struct contents *before, const struct contents *after, char **reason)
{
	json_auto_t *old = parse(before), *new = parse(after);
	json_t *projects = json_object_get(new, "projects"), *project;
	const char *path;
	int r;

	if (!json_is_object(new) || (projects && !json_is_object(projects)))
		return fail(reason, EPERM, "it is not a JSON object as Claude Code writes one");
	r = check_keys(old, new, reason);
	if (r < 0)
		return r;
	json_object_foreach(projects, path, project) {
		r = check_keys(json_object_get(json_object_get(old, "projects"), path), project,
		               reason);
		if (r < 0)
			return r;
	}
	return 0;
}
