// SPDX-License-Identifier: GPL-2.0-only
/*
 * The scope has two children. One has the limits, and the command beneath it. The other has the
 * gate, which those limits must not slow down or kill. While the gate lives, the scope stays, so it
 * is the gate that reads which limits were hit.
 */

#include "backend/rootless/cgroup.h"

#include "base/file.h"
#include "base/process.h"
#include "host/cgroup.h"
#include "host/cgroup_limits.h"
#include "host/cgroup_scope.h"
#include "policy/parse/load.h"
#include <sys/stat.h>

#define GATE_CGROUP "gate"
#define SANDBOX_CGROUP "sandbox"

static bool is_users_own(const struct policy *policy, enum setting setting, uint64_t limit)
{
	return limit && !policy_is_shipped(policy, policy->settings[setting].origin.file);
}

/* Returns the key of a limit that the gate cannot enforce, or NULL if the policy has none. */
static const char *limit_that_needs_cgroup(const struct policy *policy)
{
	if (policy->limits.cpu_percent)
		return "cpu";
	if (policy->limits.io)
		return "io";
	return policy->limits.iops ? "iops" : NULL;
}

/* A scope takes longer to make than all the rest. The wide limits of `default` are not worth that.
 */
static bool is_wanted(const struct policy *policy)
{
	return is_users_own(policy, SETTING_MEMORY, policy->limits.memory) ||
	       is_users_own(policy, SETTING_PIDS, policy->limits.pids);
}

int rootless_cgroup_check(const struct plan *plan)
{
	const char *limit = limit_that_needs_cgroup(plan->policy);

	if (!limit || cgroup_scope_is_offered(&plan->user))
		return 0;
	return log_error(EOPNOTSUPP,
	                 "the rootless back end can limit %s only in a session that has systemd's "
	                 "user manager; --%s none does without",
	                 limit, limit);
}

static int move_process(int directory, const char *cgroup, int pidfd)
{
	_cleanup_free_ char *file = xformat("%s/cgroup.procs", cgroup),
			    *pid = xformat("%d", process_id(pidfd));

	return file_write_at(directory, file, pid);
}

/* Returns a descriptor of the cgroup that is to have the limits. */
static int make_children(const char *scope_path, int gate)
{
	_cleanup_close_ int scope = cgroup_open(scope_path);
	int r;

	if (scope < 0)
		return scope;
	if (mkdirat(scope, GATE_CGROUP, 0755) < 0 || mkdirat(scope, SANDBOX_CGROUP, 0755) < 0 ||
	    mkdirat(scope, SANDBOX_CGROUP "/" CGROUP_LEAF, 0755) < 0)
		return last_error();
	r = move_process(scope, GATE_CGROUP, gate);
	if (r < 0)
		return r;
	r = openat(scope, SANDBOX_CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return r < 0 ? last_error() : r;
}

static int make(const struct plan *plan, const char *id, int gate, char **ret_directory)
{
	_cleanup_free_ char *name = xformat("cordon-%s.scope", id), *origin = NULL, *scope = NULL,
			    *path = NULL;
	_cleanup_close_ int callers = -EBADF, sandbox = -EBADF;
	int r = process_cgroup(gate, &origin);

	callers = r < 0 ? r : cgroup_open(origin);
	if (callers < 0)
		return log_error(callers, "cannot open the caller's cgroup: %m");
	r = cgroup_scope_start(&plan->user, name, gate, &scope);
	if (r < 0)
		return log_error(r, "systemd's user manager did not start %s: %m", name);
	sandbox = make_children(scope, gate);
	if (sandbox < 0)
		return log_error(sandbox, "cannot make cgroups in %s: %m", scope);
	path = path_absolute(scope, SANDBOX_CGROUP);
	r = cgroup_limit(path, sandbox, callers, plan->policy->limits);
	if (r < 0)
		return r;
	*ret_directory = xformat("%s%s", host_cgroup_root(), path);
	return 0;
}

int rootless_cgroup_make(const struct plan *plan, const char *id, int gate, char **ret_directory)
{
	_cleanup_free_ char *messages = NULL;

	if (limit_that_needs_cgroup(plan->policy))
		return make(plan, id, gate, ret_directory);
	*ret_directory = NULL;
	if (!is_wanted(plan->policy) || !cgroup_scope_is_offered(&plan->user))
		return 0;
	/* The manager may lack a controller. The gate can enforce the other limits too. */
	log_capture(&messages);
	make(plan, id, gate, ret_directory);
	log_capture(NULL);
	return 0;
}

int rootless_cgroup_enter(const char *directory, int command)
{
	_cleanup_free_ char *leaf = path_absolute(directory, CGROUP_LEAF);
	int r = move_process(AT_FDCWD, leaf, command);

	return r < 0 ? log_error(r, "cannot enter the sandbox's cgroup: %m") : 0;
}
