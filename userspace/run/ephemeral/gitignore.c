// SPDX-License-Identifier: GPL-2.0-only
/*
 * git cannot be asked, as it needs a worktree that has a path, and the overlays have none outside
 * the sandbox.
 */

#include "run/ephemeral/gitignore.h"

#include <fnmatch.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void trim(char *line)
{
	char *end = line;

	for (char *at = line; *at && !streq(at, "\r"); at++) {
		bool escaped = *at == '\\' && at[1];

		at += escaped;
		if (escaped || *at != ' ')
			end = at + 1;
	}
	*end = 0;
}

static void add_line(ignore_rules *rules, char *line, size_t skip)
{
	struct ignore_rule rule = {.skip = skip, .negated = line[0] == '!'};

	line += rule.negated;
	rule.directories_only = endswith(line, "/");
	if (rule.directories_only)
		line[strlen(line) - 1] = 0;
	if (!strchr(line, '/'))
		vec_push(&rule.names, xstrdup("**"));
	line += line[0] == '/';
	for (const char *name; (name = strsep(&line, "/"));) {
		/* A final ** stands for at least one name, and any other for none or more. */
		if (streq(name, "**") && !line)
			vec_push(&rule.names, xstrdup("*"));
		vec_push(&rule.names, xstrdup(name));
	}
	vec_push(rules, rule);
}

void ignore_rules_add(ignore_rules *rules, const char *text, size_t skip)
{
	_cleanup_free_ char *copy = xstrdup(startswith(text, BYTE_ORDER_MARK) ?: text);
	char *rest = copy;

	for (char *line; (line = strsep(&rest, "\n"));) {
		trim(line);
		if (*line && *line != '#')
			add_line(rules, line, skip);
	}
}

/* Only the latest ** is tried again, so no pattern takes more than quadratic time. */
static bool names_match(const strings *pattern, char *const *names, size_t count)
{
	size_t at = 0, next = 0, star = SIZE_MAX, star_next = 0;

	while (next < count) {
		if (at < pattern->count && streq(pattern->items[at], "**")) {
			star = ++at;
			star_next = next;
		} else if (at < pattern->count &&
		           fnmatch(pattern->items[at], names[next], 0) == 0) {
			at++;
			next++;
		} else if (star != SIZE_MAX) {
			at = star;
			next = ++star_next;
		} else {
			return false;
		}
	}
	while (at < pattern->count && streq(pattern->items[at], "**"))
		at++;
	return at == pattern->count;
}

bool ignore_rules_match(const ignore_rules *rules, const char *path, bool is_directory)
{
	_cleanup_free_ char *copy = xstrdup(path);
	const struct ignore_rule *found = NULL;
	VEC(char *) names = {};
	size_t first = 0;

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
		vec_push(&names, name);
	for_each(rule, rules) {
		while (first < names.count && (size_t)(names.items[first] - copy) < rule->skip)
			first++;
		if ((is_directory || !rule->directories_only) &&
		    names_match(&rule->names, names.items + first, names.count - first))
			found = rule;
	}
	free(names.items);
	return found && !found->negated;
}

void ignore_rules_truncate(ignore_rules *rules, size_t count)
{
	while (rules->count > count)
		strings_clear(&rules->items[--rules->count].names);
	if (count)
		return;
	free(rules->items);
	*rules = (ignore_rules){};
}
