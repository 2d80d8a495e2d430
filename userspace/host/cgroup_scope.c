// SPDX-License-Identifier: GPL-2.0-only

#include "host/cgroup_scope.h"

#include "base/file.h"
#include "base/process.h"
#include "host/cgroup.h"
#include "host/run_detached.h"

/* Not looked up in PATH, where an earlier sandbox could have put a program. */
#define BUSCTL "/usr/bin/busctl"

#define MOVE_TIMEOUT_MS 30000
#define PAUSE_US 1000

struct scope_request {
	uid_t uid;
	const char *name;
	pid_t pid;
};

/*
 * A system service must not leave its unit. In a container with a PID namespace, the manager would
 * take the child's pid for another process.
 */
bool cgroup_scope_is_offered(const struct user *user)
{
	_cleanup_free_ char *bus = xformat("/run/user/%u/bus", user->uid),
			    *slice = xformat("/user.slice/user-%u.slice", user->uid),
			    *first_process = file_first_line("/proc/1/comm"), *own = NULL;
	_cleanup_close_ int self = process_open(getpid());

	return user->uid == geteuid() && host_cgroup_root() && access(bus, W_OK) == 0 &&
	       streq(first_process ?: "", "systemd") && process_cgroup(self, &own) >= 0 && own &&
	       path_within(own, slice);
}

static int execute_busctl(void *context)
{
	const struct scope_request *request = context;
	_cleanup_free_ char *pid = xformat("%d", request->pid),
			    *variable = xformat("XDG_RUNTIME_DIR=/run/user/%u", request->uid);

	/* clang-format off */
	execle(BUSCTL, "busctl", "--user", "call", "org.freedesktop.systemd1",
	       "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
	       "StartTransientUnit", "ssa(sv)a(sa(sv))", request->name, "fail",
	       "3", "PIDs", "au", "1", pid,
	            "Delegate", "b", "true",
	            "CollectMode", "s", "inactive-or-failed",
	       "0", NULL, (char *[]){variable, NULL});
	/* clang-format on */
	return last_error();
}

int cgroup_scope_start(const struct user *user, const char *name, int child, char **ret_path)
{
	struct scope_request request = {.uid = user->uid, .name = name, .pid = process_id(child)};
	int r = request.pid < 0 ? request.pid : run_detached(user, execute_busctl, &request, NULL);

	if (r < 0)
		return r;
	/* The call has only queued a job. */
	for (uint64_t deadline = monotonic_now() + MOVE_TIMEOUT_MS; monotonic_now() < deadline;
	     usleep(PAUSE_US)) {
		_cleanup_free_ char *path = NULL;

		r = process_cgroup(child, &path);
		if (r < 0)
			return r;
		if (path && endswith(path, name)) {
			*ret_path = TAKE_PTR(path);
			return 0;
		}
	}
	return -ETIMEDOUT;
}
