// SPDX-License-Identifier: GPL-2.0-only
/* Keeps a sandbox from signalling, tracing or rescheduling processes outside it. */

#include "core/layers.h"

#define PTRACE_MODE_ATTACH 0x02
#define PTRACE_MODE_NOAUDIT 0x04

/* Whether a task executes the same file as the `cordon run` that started the sandbox. */
static __always_inline bool runs_cordon(const struct sandbox *sandbox, struct task_struct *task)
{
	__u64 program = (__u64)KERNEL_READ(task, mm, exe_file, f_inode);

	return program && program == sandbox->cordon_inode;
}

static __always_inline bool is_daemon(struct task_struct *task)
{
	const struct host_state *state = array_lookup(&host, 0);

	/* 0 means that no daemon runs, but is also the pid of the parent of init and kthreadd. */
	return state && state->daemon && state->daemon == (__u32)KERNEL_READ(task, tgid);
}

/*
 * Whether a task is one of cordon's own processes, which are protected in audit mode too. A proxy
 * executes another file, so it is recognised by its parent. Every child of the daemon is cordon's.
 * `cordon run` is also the parent of its command, but moves that to the sandbox's cgroup.
 */
static __always_inline bool is_cordon(const struct sandbox *sandbox, struct task_struct *task)
{
	struct task_struct *parent = KERNEL_READ(task, real_parent);

	if (is_daemon(task) || is_daemon(parent) || runs_cordon(sandbox, task))
		return true;
	return runs_cordon(sandbox, parent) &&
	       KERNEL_READ(task, cgroups, dfl_cgrp) == KERNEL_READ(parent, cgroups, dfl_cgrp);
}

static __always_inline int check_one(struct sandbox *sandbox, struct task_struct *target,
                                     enum op op, const char *detail, bool silently)
{
	struct event event = {.op = op, .rule = BUILTIN_OUTSIDE, .detail = detail};

	if (sandbox_has_task(sandbox, target))
		return 0;
	event.target_pid = target->tgid;
	event.always_enforced = is_cordon(sandbox, target);
	if (silently)
		return !event.always_enforced && mode_allows(sandbox, event.rule) ? 0 : -EPERM;
	return refuse(sandbox, &event, -EPERM);
}

static __always_inline int check(struct task_struct *target, enum op op, const char *detail,
                                 bool silently)
{
	return check_sandboxes(check_one(sandbox, target, op, detail, silently));
}

/*
 * Whether the current task's program forked the target. `systemd-run --scope` forks a password
 * agent, is moved into the slice without it, and then waits for it to end on a signal. The command
 * that it executes next has another exec id, and so cannot signal what it inherits.
 */
static __always_inline bool is_own_fork(struct task_struct *target)
{
	struct task_struct *task = current_task();

	return KERNEL_READ(target, real_parent) == task &&
	       KERNEL_READ(target, parent_exec_id) == KERNEL_READ(task, self_exec_id);
}

HOOK(task_kill, struct task_struct *target, void *info, int signal, const struct cred *cred)
{
	/* With `cred`, a driver is sending on behalf of someone who is not the current task. */
	if (untyped(cred))
		return 0;
	return check_sandboxes(sandbox->attached && is_own_fork(target)
	                               ? 0
	                               : check_one(sandbox, target, OP_SIGNAL, NULL, false));
}

/*
 * This hook also covers process_vm_readv(), pidfd_getfd(), kcmp() and the private parts of
 * /proc/PID. The kernel passes NOAUDIT where a refusal only blanks some fields, as in each
 * /proc/PID/stat that ps reads, so those refusals are not reported.
 */
HOOK(ptrace_access_check, struct task_struct *target, unsigned int mode)
{
	return check(target, OP_PTRACE, mode & PTRACE_MODE_ATTACH ? "attach" : "inspect",
	             mode & PTRACE_MODE_NOAUDIT);
}

HOOK(ptrace_traceme, struct task_struct *parent)
{
	return check(parent, OP_PTRACE, "traceme", false);
}

HOOK(task_setnice, struct task_struct *target)
{
	return check(target, OP_PRIVILEGE, "priority", false);
}

HOOK(task_setioprio, struct task_struct *target)
{
	return check(target, OP_PRIVILEGE, "I/O priority", false);
}

HOOK(task_setscheduler, struct task_struct *target)
{
	return check(target, OP_PRIVILEGE, "scheduling", false);
}

HOOK(task_setrlimit, struct task_struct *target)
{
	return check(target, OP_PRIVILEGE, "resource limit", false);
}
