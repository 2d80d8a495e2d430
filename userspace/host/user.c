// SPDX-License-Identifier: GPL-2.0-only

#include "host/user.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define FIRST_REGULAR_UID 1000

static const struct passwd *look_up(const char *name)
{
	const struct passwd *entry;
	unsigned long uid;

	if (!name)
		return getpwuid(getuid());
	entry = getpwnam(name);
	if (!entry && text_to_number(name, UINT32_MAX - 1, &uid))
		entry = getpwuid(uid);
	return entry;
}

int user_find(const char *name, struct user *ret)
{
	const struct passwd *entry = look_up(name ?: getuid() == 0 ? getenv("SUDO_UID") : NULL);
	struct user user;
	int count = 32;

	if (!entry)
		return -ESRCH;
	user = (struct user){.uid = entry->pw_uid,
	                     .gid = entry->pw_gid,
	                     .name = xstrdup(entry->pw_name),
	                     .home = xstrdup(entry->pw_dir)};
	for (int room = 0; count > room;) {
		vec_reserve(&user.groups, count);
		room = count;
		if (getgrouplist(user.name, user.gid, user.groups.items, &count) >= 0) {
			user.groups.count = count;
			*ret = user;
			return 0;
		}
	}
	/* getgrouplist() failed without asking for more room, so it ran out of memory itself. */
	user_clear(&user);
	return -ENOMEM;
}

char *user_name_or_id(uid_t uid)
{
	const struct passwd *entry = getpwuid(uid);

	return entry ? xstrdup(entry->pw_name) : xformat("%u", uid);
}

int homes_list(strings *out)
{
	_cleanup_free_ char *defaults = NULL;
	const struct passwd *entry;
	const char *base;
	int r;

	vec_push(out, xstrdup("/home/*"));
	file_read("/etc/default/useradd", 1 << 16, &defaults, NULL);
	base = field_of(defaults, "HOME=/");
	if (base && strcspn(base, "/\n"))
		vec_push(out, xformat("/%.*s/*", (int)strcspn(base, "\n"), base));
	for (setpwent(); errno = 0, (entry = getpwent());) {
		_cleanup_free_ char *home = path_absolute("/", entry->pw_dir);
		struct stat status;

		/*
		 * A service account's home is often /bin or the like, which it does not own. A
		 * regular user's home may not exist yet.
		 */
		if (!streq(home, "/") && !endswith(home, "/*") &&
		    (stat(home, &status) == 0 ? status.st_uid == entry->pw_uid
		                              : entry->pw_uid >= FIRST_REGULAR_UID))
			vec_push(out, TAKE_PTR(home));
	}
	/* A name service that is not running leaves other errors here, and is no reason to stop. */
	r = errno == ENOMEM || errno == EMFILE || errno == ENFILE || errno == EIO ? -errno : 0;
	endpwent();
	return r;
}

void user_clear(struct user *user)
{
	free(user->name);
	free(user->home);
	free(user->groups.items);
	*user = (struct user){};
}

int user_become(const struct user *user)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	if (geteuid() == 0) {
		/* Past the kernel's last capability, this fails with EINVAL. */
		for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
			;
		if (errno != EINVAL || setgroups(user->groups.count, user->groups.items) < 0 ||
		    setresgid(user->gid, user->gid, user->gid) < 0 ||
		    setresuid(user->uid, user->uid, user->uid) < 0)
			return last_error();
	}
	/* Emptying the permitted set empties the ambient one with it. */
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return last_error();
	return 0;
}

/* Root's own groups, while it has a user's. */
static gid_t *saved_groups;
static int saved_group_count;

/* glibc's setgroups() would change every thread. setfsuid() returns the id that it replaces. */
int user_access_begin(const struct user *user)
{
	if (geteuid() != 0)
		return 0;
	saved_group_count = getgroups(0, NULL);
	saved_groups = xcalloc(saved_group_count + 1, sizeof(gid_t));
	saved_group_count = getgroups(saved_group_count, saved_groups);
	setfsgid(user->gid);
	setfsuid(user->uid);
	if (saved_group_count >= 0 && (uid_t)setfsuid(user->uid) == user->uid &&
	    (gid_t)setfsgid(user->gid) == user->gid &&
	    (!user->uid || syscall(SYS_setgroups, user->groups.count, user->groups.items) == 0))
		return 0;
	user_access_end();
	return -EPERM;
}

void user_access_end(void)
{
	if (!saved_groups)
		return;
	setfsuid(0);
	setfsgid(getegid());
	syscall(SYS_setgroups, saved_group_count, saved_groups);
	free(TAKE_PTR(saved_groups));
}
