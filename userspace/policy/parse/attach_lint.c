// SPDX-License-Identifier: GPL-2.0-only

#include "policy/parse/attach_lint.h"

#include "base/text.h"
#include "policy/model/attach.h"
#include <fnmatch.h>

const struct entry *attach_find_target(const struct policy *policy, const char *cgroup)
{
	for_each(entry, &policy->lists[LIST_ATTACH]) {
		_cleanup_free_ char *target = attach_target_path(entry->text);

		if (attach_target_binds(target, cgroup))
			return entry;
	}
	return NULL;
}

/* Returns the slice of systemd's own that a target misspells, or NULL. */
static const char *misspelled_slice(const char *text)
{
	static const char *const slices[] = {"user.slice", "system.slice", "machine.slice", NULL};
	_cleanup_free_ char *path = attach_target_path(text);
	const char *nearest;

	if (path[0] != '/' || text[0] == '!')
		return NULL;
	path[1 + strcspn(path + 1, "/")] = 0;
	nearest = text_nearest(path + 1, slices);
	return nearest && !streq(nearest, path + 1) ? nearest : NULL;
}

bool attach_target_is_suspect(const char *text)
{
	return text[0] == '!' || misspelled_slice(text);
}

bool attach_target_serves_logins(const char *text)
{
	static const char *const patterns[] = {
		"ssh.service",      "sshd.service",        "ssh@*.service",
		"sshd@*.service",   "system-ssh.slice",    "system-sshd.slice",
		"*getty@*.service", "system-*getty.slice", "systemd-logind.service"};
	_cleanup_free_ char *target = attach_target_path(text);

	for (size_t i = 0; i < ELEMENTS(patterns); i++)
		if (fnmatch(patterns[i], basename(target), 0) == 0)
			return true;
	return false;
}

static bool holds_logins(const char *text)
{
	_cleanup_free_ char *target = attach_target_path(text);

	return attach_target_serves_logins(text) || streq(target, "/user.slice") ||
	       fnmatch("/user.slice/user-*.slice", target, FNM_PATHNAME) == 0;
}

void attach_lint(const struct policy *policy, strings *out)
{
	for_each(entry, &policy->lists[LIST_ATTACH]) {
		const char *meant = misspelled_slice(entry->text);
		char *warning = NULL;

		if (meant)
			set_message_at(&warning, &entry->origin,
			               "warning: %s is not in systemd's %s, and may bind nothing; "
			               "check the spelling",
			               entry->text, meant);
		else if (!policy->settings[SETTING_DEFAULT].text && holds_logins(entry->text))
			set_message_at(
				&warning, &entry->origin,
				"warning: with no 'default' this is a deny policy, which breaks "
				"the logins in %s, root's too; "
				"write 'default: allow' for a guard, or else 'default: deny'",
				entry->text);
		if (warning)
			vec_push(out, warning);
	}
}
