// SPDX-License-Identifier: GPL-2.0-only
/* The exceptions and locks that make imported rules about files win over each other as they did. */

#include "author/import.h"

#include "policy/pattern.h"

static const char *expanded(struct import *import, const char *entry)
{
	json_t *known = json_object_get(import->patterns, entry);

	if (!known) {
		_cleanup_free_ char *pattern = pattern_expand(entry, import->scope);

		known = pattern ? must(json_string_nocheck(pattern)) : json_null();
		json_object_set_new_nocheck(import->patterns, entry, known);
	}
	return json_string_value(known);
}

/* Past MAX_IMPORT_WORK the answer does not matter, as the import fails. */
static bool covers(struct import *import, const char *outer, const char *inner)
{
	const char *a, *b;

	if (import->work > MAX_IMPORT_WORK)
		return false;
	a = expanded(import, outer);
	b = expanded(import, inner);
	import->work += strlen(outer) + strlen(inner) + 32;
	return a && b && pattern_covers(a, b);
}

static bool is_relative(const char *entry)
{
	return !strchr("/~", entry[0]);
}

/* Whether a denial reaches the entry, with no exception in between. */
static bool is_denied(struct import *import, const char *entry)
{
	for_each(deny, &import->draft.lists[PATH_DENY]) {
		/* Projects lie in the home, wherever the import is run. */
		bool holds = covers(import, deny->text, entry) ||
		             (is_relative(entry) && covers(import, deny->text, "~"));

		if (!holds)
			continue;
		for_each(except, &import->draft.lists[PATH_EXCEPT])
			if (holds && is_relative(except->text) == is_relative(entry) &&
			    covers(import, except->text, entry) &&
			    !covers(import, except->text, deny->text))
				holds = false;
		if (holds)
			return true;
	}
	return false;
}

/* There an allowance wins over a denial of the same path. Here the denial would. */
static void drop_denial(struct import *import, const char *entry)
{
	lines *denials = &import->draft.lists[PATH_DENY];

	for (size_t i = denials->count; i--;)
		if (!denials->items[i].comment &&
		    is_relative(entry) == is_relative(denials->items[i].text) &&
		    covers(import, entry, denials->items[i].text) &&
		    covers(import, denials->items[i].text, entry))
			lines_remove(denials, &denials->items[i]);
}

/* Whether one name may match both, each of which starts with its slash. In doubt, yes. */
static bool may_meet(const char *a, const char *b)
{
	const char *end_a = strchr(a, 0), *end_b = strchr(b, 0);

	if (!strpbrk(a, "*?") || !strpbrk(b, "*?"))
		return pattern_overlaps(a, b);
	for (; !strchr("*?\\", *a) && !strchr("*?\\", *b); a++, b++)
		if (*a != *b)
			return false;
	while (!strchr("*?\\", *--end_a) && !strchr("*?\\", *--end_b))
		if (*end_a != *end_b)
			return false;
	return true;
}

/*
 * An exception with wildcards may match a locked name or one beneath it, and lifts what is less
 * specific there. Adds the lock that is as specific. Returns false if there is none.
 */
static bool lock_wildcard(struct import *import, const char *lock, const char *except, lines *more)
{
	const char *wild = expanded(import, except), *locked = expanded(import, lock), *name;
	_cleanup_free_ char *top = NULL, *beneath = NULL;

	if (!wild || !locked)
		return true;
	import->work += 8 * (strlen(wild) + strlen(locked) + 32);
	name = strrchr(wild, '/');
	top = pattern_stem(wild);
	replace(&top, pattern_escape(top));
	if (!pattern_covers(top, locked) && !strpbrk(lock, "*?"))
		return true;
	beneath = xformat("%s/**%s", lock, name);
	lines_add(more, beneath, "holds beneath an exception too");
	if (pattern_specificity(wild) > pattern_specificity(expanded(import, beneath)))
		return false;
	return pattern_specificity(wild) <= pattern_specificity(locked) ||
	       !may_meet(name, strrchr(locked, '/'));
}

static void lock_whole(struct import *import, const char *lock, const char *except, lines *more)
{
	if (!lines_have(more, except))
		import_remark(
			import, FATE_NOTE, NULL,
			"warning: all of %s is locked, as its exception could lift the lock on %s",
			except, lock);
	lines_add(more, except, "its exception must not unlock it");
}

/* An exception lifts readonly too, but there denyWrite always wins. */
static void lock_again(struct import *import)
{
	_cleanup_(lines_clear) lines more = {};
	lines *locks = &import->draft.lists[PATH_READONLY];

	for_each(lock, locks) {
		_cleanup_free_ char *beneath = xformat("%s/**/*", lock->text);

		for_each(except, &import->draft.lists[PATH_EXCEPT]) {
			if (import->work > MAX_IMPORT_WORK)
				break;
			if (covers(import, lock->text, except->text))
				lines_add(&more, except->text, "its exception must not unlock it");
			else if (strpbrk(except->text, "*?") &&
			         !lock_wildcard(import, lock->text, except->text, &more))
				lock_whole(import, lock->text, except->text, &more);
			/* In another working directory, one may yet hold the other. */
			else if (!lock->comment &&
			         is_relative(lock->text) != is_relative(except->text))
				lines_add(&more, beneath, "holds beneath an exception too");
		}
	}
	for_each(lock, &more)
		lines_add(locks, lock->text, lock->comment);
}

/* Both lock these without being asked. */
static void lock_implied(struct import *import)
{
	static const char *const names[] = {
		"./.bashrc",        "./.bash_profile", "./.zshrc",      "./.zprofile",
		"./.profile",       "./.gitconfig",    "./.gitmodules", "./.ripgreprc",
		"./.mcp.json",      "./.vscode",       "./.idea",       "./.claude/commands",
		"./.claude/agents", "{git}/hooks",
	};
	static const char why[] = "always locked there";
	lines *locks = &import->draft.lists[PATH_READONLY];

	for (size_t i = 0; i < ELEMENTS(names); i++)
		lines_add(locks, names[i], why);
	if (!import->git_config_open)
		lines_add(locks, "{git}/config", why);
	if (import->format == IMPORT_CLAUDE) {
		lines_add(locks, "./.claude/settings*.json", why);
		lines_add(locks, "~/.claude/settings*.json", why);
	}
	import_remark(import, FATE_NOTE, NULL,
	              "the files that are always locked there are locked in the working directory, "
	              "but not in the folders beneath it");
}

int import_settle_files(struct import *import)
{
	lines *writes = &import->draft.lists[PATH_WRITE],
	      *exceptions = &import->draft.lists[PATH_EXCEPT];

	for_each(entry, &import->reopened) {
		drop_denial(import, entry->text);
		if (import->draft.lists[PATH_DENY].count)
			lines_add(exceptions, entry->text, NULL);
	}
	for_each(entry, writes)
		if (!entry->comment && is_denied(import, entry->text))
			lines_add(exceptions, entry->text, "what is writable there is readable");
	if (import->unconfined)
		lines_add(writes, "/", "filesystem.disabled");
	else if (writes->count)
		lock_implied(import);
	if (writes->count)
		lock_again(import);
	return import->work > MAX_IMPORT_WORK ? import_too_much_work(import) : 0;
}
