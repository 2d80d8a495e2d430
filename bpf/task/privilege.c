// SPDX-License-Identifier: GPL-2.0-only
/* Refuses privileged kernel interfaces: BPF, perf, modules, keyrings, capabilities and set-id. */

#include "fs/file.h"

#include <linux/sched.h>

#define CAP_OPT_NOAUDIT (1 << 1)

/* Set `always_enforced` for operations that could disable cordon itself. */
static __always_inline struct event privilege_event(enum builtin_rule builtin, const char *what,
                                                    bool always_enforced)
{
	return (struct event){.op = OP_PRIVILEGE,
	                      .rule = builtin,
	                      .detail = what,
	                      .always_enforced = always_enforced};
}

static __always_inline int forbid(enum builtin_rule builtin, const char *what, bool always_enforced,
                                  int error)
{
	struct event event = privilege_event(builtin, what, always_enforced);

	return check_sandboxes(refuse(sandbox, &event, error));
}

/* CLONE_INTO_CGROUP is the only way into another cgroup that opens no file for writing. */
HOOK(task_alloc, struct task_struct *task, unsigned long flags)
{
	int result = flags & CLONE_INTO_CGROUP ? forbid(BUILTIN_KERNEL, "cgroup", true, -EPERM) : 0;

	return result ?: setup_inherit((__u64)untyped(task));
}

HOOK(bpf)
{
	return forbid(BUILTIN_KERNEL, "bpf", true, -EPERM);
}

HOOK(perf_event_open)
{
	return forbid(BUILTIN_KERNEL, "perf", false, -EACCES);
}

/* Loading a module takes a capability, but many calls make the kernel load one for the caller. */
HOOK(kernel_module_request, const char *name)
{
	return forbid(BUILTIN_KERNEL, name, false, -EPERM);
}

/*
 * The error must not be EACCES: keyctl(KEYCTL_READ) would then fall back to the possessor's rights.
 */
HOOK(key_permission)
{
	return forbid(BUILTIN_KERNEL, "keyring", false, -EPERM);
}

/*
 * A run's child process drops every capability and sets no_new_privs. Nothing does that for a
 * service in a slice, and a BPF program cannot change credentials. So the next three hooks refuse
 * the use of capabilities and set-id programs instead, in every mode.
 */

static __always_inline int check_capability(struct sandbox *sandbox, const struct cred *cred,
                                            bool silently)
{
	struct event event = privilege_event(BUILTIN_ROOT, "capability", true);

	if (cred == KERNEL_READ(current_task(), cred) && on_overlay_credentials(sandbox))
		return 0;
	return silently ? -EPERM : refuse(sandbox, &event, -EPERM);
}

/* The kernel calls this hook only after its own capability check has passed. */
HOOK(capable, const struct cred *cred, struct user_namespace *users, unsigned int capability,
     unsigned int options)
{
	const struct cred *own = untyped(cred);
	__u64 effective;

	/*
	 * A user has every capability in the user namespaces that it made, also in those that it
	 * made outside the sandbox. In Linux 6.18 that is all it takes to open any of them by a
	 * guessed file handle. With O_PATH no file hook sees that, so it is refused here.
	 */
	if (KERNEL_READ(own, user_ns) != untyped(users) && in_open_by_handle()) {
		int result = forbid(BUILTIN_OUTSIDE, "namespace", false, -EPERM);

		if (result)
			return result;
	}

	effective = kernel_load(&own->cap_effective, sizeof(effective));
	if (KERNEL_READ(own, user_ns, level) || !(effective >> (capability % 64) & 1))
		return 0;
	return check_sandboxes(check_capability(sandbox, own, options & CAP_OPT_NOAUDIT));
}

/* A task must not give itself the capabilities by which overlayfs is recognised. */
HOOK(capset, struct cred *new, const struct cred *old, const kernel_cap_t *effective,
     const kernel_cap_t *inheritable, const kernel_cap_t *permitted)
{
	if (KERNEL_READ(old, user_ns, level) || !has_overlay_capabilities(effective, permitted))
		return 0;
	return forbid(BUILTIN_ROOT, "capability", true, -EPERM);
}

/* Hiding a file from a set-id program can make it skip its own checks. */
HOOK(bprm_creds_from_file, struct linux_binprm *program)
{
	const struct cred *old = KERNEL_READ(current_task(), cred),
			  *new = KERNEL_READ(program, cred);

	if (KERNEL_READ(new, euid.val) == KERNEL_READ(old, euid.val) &&
	    KERNEL_READ(new, egid.val) == KERNEL_READ(old, egid.val))
		return 0;
	return forbid(BUILTIN_ROOT, "set-id program", true, -EPERM);
}
