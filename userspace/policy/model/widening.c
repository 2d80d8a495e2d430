// SPDX-License-Identifier: GPL-2.0-only

#include "policy/model/widening.h"

#include "base/text.h"

/* clang-format off */
const struct widening widenings[] = {
	{.option = "--except", .section = "files", .key = "except", .slot = PATH_EXCEPT},
	{.option = "--read", .section = "files", .key = "read", .slot = PATH_READ},
	{.option = "--write", .section = "files", .key = "write", .slot = PATH_WRITE},
	{.option = "--allow", .section = "network", .key = "allow", .slot = LIST_ALLOW},
	{.option = "--socket", .section = "network", .key = "sockets", .slot = PATH_SOCKET},
	{.option = "--listen", .section = "network", .key = "listen", .slot = SETTING_LISTEN, .is_setting = true},
	{.option = "--time", .section = "limits", .key = "time", .slot = SETTING_TIME, .is_setting = true},
	{.option = "--memory", .section = "limits", .key = "memory", .slot = SETTING_MEMORY, .is_setting = true},
	{.option = "--cpu", .section = "limits", .key = "cpu", .slot = SETTING_CPU, .is_setting = true},
	{.option = "--pids", .section = "limits", .key = "pids", .slot = SETTING_PIDS, .is_setting = true},
	{.option = "--io", .section = "limits", .key = "io", .slot = SETTING_IO, .is_setting = true},
	{.option = "--iops", .section = "limits", .key = "iops", .slot = SETTING_IOPS, .is_setting = true},
	{},
};
/* clang-format on */

const struct widening *widening_find(const char *name)
{
	for (const struct widening *kind = widenings; kind->option; kind++)
		if (streq(kind->option + strlen("--"), name))
			return kind;
	return NULL;
}

struct widening_entry *widening_entries_find(const widening_entries *list,
                                             const struct widening *kind, const char *value)
{
	for_each(entry, list)
		if (entry->kind == kind && streq(entry->value, value))
			return entry;
	return NULL;
}

bool widening_entries_add(widening_entries *list, const struct widening *kind, const char *value)
{
	assert(kind);
	if (widening_entries_find(list, kind, value))
		return false;
	vec_push(list, {.kind = kind, .value = xstrdup(value)});
	return true;
}

char *widening_entries_format(const widening_entries *list)
{
	char *text = xstrdup("");

	for_each(entry, list) {
		_cleanup_free_ char *word = text_shell_word(entry->value);

		replace(&text,
		        xformat("%s%s%s %s", text, *text ? " " : "", entry->kind->option, word));
	}
	return text;
}

void widening_entries_clear(widening_entries *list)
{
	for_each(entry, list)
		free(entry->value);
	free(list->items);
	*list = (widening_entries){};
}

int policy_widen(struct policy *policy, const struct widening_entry *entry, const char *label,
                 char **error)
{
	struct origin origin = {.file = label};

	if (entry->kind->is_setting)
		return policy_set(policy, entry->kind->slot, entry->value, origin, error);
	return policy_add(policy, entry->kind->slot, entry->value, origin, error);
}
