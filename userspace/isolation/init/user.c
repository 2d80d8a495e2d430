// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/init/user.h"

#include "base/file.h"
#include "base/log.h"
#include "isolation/link/settings.h"
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define CGROUPS "/sys/fs/cgroup"

static void set_limits(const strings *settings)
{
	rlim_t pids = settings_number(settings, SET_PIDS);

	setrlimit(RLIMIT_NOFILE,
	          &(struct rlimit){.rlim_cur = settings_number(settings, SET_OPEN_FILES),
	                           .rlim_max = settings_number(settings, SET_MAX_OPEN_FILES)});
	if (pids)
		setrlimit(RLIMIT_NPROC, &(struct rlimit){.rlim_cur = pids, .rlim_max = pids});
}

/* RLIMIT_NPROC does not bind uid 0. */
static int enter_limited_cgroup(const char *pids)
{
	int r = file_write_at(AT_FDCWD, CGROUPS "/cgroup.subtree_control", "+pids");

	if (r >= 0 && mkdir(CGROUPS "/sandbox", 0755) < 0)
		r = last_error();
	if (r >= 0)
		r = file_write_at(AT_FDCWD, CGROUPS "/sandbox/pids.max", pids);
	return r < 0 ? r : file_write_at(AT_FDCWD, CGROUPS "/sandbox/cgroup.procs", "0");
}

int user_enter_microvm(const strings *settings)
{
	VEC(gid_t) groups = {};
	const char *group;
	bool is_root = settings_get(settings, SET_ROOT), failed;

	set_limits(settings);
	if (settings_number(settings, SET_PIDS) &&
	    (is_root || !settings_number(settings, SET_UID))) {
		int r = enter_limited_cgroup(settings_get(settings, SET_PIDS));

		if (r < 0)
			return log_error(r, "cannot limit the number of processes: %m");
	}
	if (is_root)
		return 0;
	settings_for_each(group, settings, SET_GROUP)
		vec_push(&groups, (gid_t)strtoul(group, NULL, 10));
	/* If the user is root, its commands get no capability, as on the host's kernel. */
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	failed = setgroups(groups.count, groups.items) < 0 ||
	         setgid(settings_number(settings, SET_GID)) < 0 ||
	         setuid(settings_number(settings, SET_UID)) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0;
	free(groups.items);
	return failed || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0
	               ? log_error(errno, "cannot become the user: %m")
	               : 0;
}

int user_enter_gvisor(const strings *settings)
{
	_cleanup_free_ char *users = xformat("%s 0 1", settings_get(settings, SET_UID));
	_cleanup_free_ char *groups = xformat("%s 0 1", settings_get(settings, SET_GID));
	int r;

	set_limits(settings);
	r = unshare(CLONE_NEWUSER) < 0 ? last_error()
	                               : file_write_at(AT_FDCWD, "/proc/self/uid_map", users);
	if (r >= 0) {
		/* Linux wants this before a map of groups, and not every gVisor has the file. */
		file_write_at(AT_FDCWD, "/proc/self/setgroups", "deny");
		r = file_write_at(AT_FDCWD, "/proc/self/gid_map", groups);
	}
	return r < 0 ? log_error(r, "cannot become the user: %m") : 0;
}

int user_take_surroundings(const strings *settings)
{
	const char *text, *cwd = settings_get(settings, SET_CWD);

	clearenv();
	settings_for_each(text, settings, SET_VARIABLE)
		putenv((char *)text);
	return chdir(cwd) < 0 ? log_error(errno, "cannot enter %s: %m", cwd) : 0;
}
