// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/exemptions.h"

#include "base/text.h"
#include <grp.h>
#include <pwd.h>

bool uids_have(const uids *list, uid_t uid)
{
	for_each(each, list)
		if (*each == uid)
			return true;
	return false;
}

static void warn_unknown(const struct entry *entry, const char *kind)
{
	_cleanup_free_ char *warning = NULL;

	set_message_at(&warning, &entry->origin,
	               "warning: there is no %s '%s', so this exempts nobody until the next reload",
	               kind, entry->text);
	log_plain(warning);
}

static void add_user(const struct entry *entry, uids *out)
{
	const struct passwd *user = getpwnam(entry->text);
	unsigned long uid;

	if (user)
		vec_push(out, user->pw_uid);
	else if (text_to_number(entry->text, UINT32_MAX - 1, &uid))
		vec_push(out, (uid_t)uid);
	else
		warn_unknown(entry, "user");
}

/* A group does not list the users whose primary group it is. */
static void add_group(const struct entry *entry, uids *out)
{
	const struct group *group = getgrnam(entry->text);
	const struct passwd *user;
	unsigned long gid;

	if (!group && text_to_number(entry->text, UINT32_MAX - 1, &gid))
		group = getgrgid(gid);
	if (!group) {
		warn_unknown(entry, "group");
		return;
	}
	gid = group->gr_gid;
	for (char **member = group->gr_mem; *member; member++) {
		user = getpwnam(*member);
		if (user)
			vec_push(out, user->pw_uid);
	}
	for (setpwent(); (user = getpwent());)
		if (user->pw_gid == gid)
			vec_push(out, user->pw_uid);
	endpwent();
}

void exemptions_resolve(const struct policy *policy, uids *out)
{
	for_each(entry, &policy->lists[LIST_EXEMPT_USERS])
		add_user(entry, out);
	for_each(entry, &policy->lists[LIST_EXEMPT_GROUPS])
		add_group(entry, out);
}
