// SPDX-License-Identifier: GPL-2.0-only
/* The wall between processes, and the parts of the kernel that a sandbox has no business with. */

#include "cordon.h"

#include <linux/sched.h>

#define PTRACE_MODE_ATTACH 0x02
#define PTRACE_MODE_NOAUDIT 0x04

static __always_inline bool is_cordon(const struct sandbox *sandbox, struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode) == sandbox->cordon_inode;
}

static __always_inline int check(struct task_struct *target, enum op op, const char *detail,
                                 bool silently)
{
	struct sandbox *sandbox = current_sandbox();
	struct note note = {.op = op, .rule = WALL_OUTSIDE, .detail = detail};

	if (!sandbox || holds_task(sandbox, target))
		return 0;
	note.target_pid = target->tgid;
	note.binding = is_cordon(sandbox, target);
	if (silently)
		return sandbox->audit && !note.binding ? 0 : -EPERM;
	return refuse(sandbox, &note, -EPERM);
}

HOOK(task_kill, struct task_struct *target, void *info, int signal, const struct cred *cred)
{
	/* With `cred`, a driver is sending on behalf of someone who is not the current task. */
	return untyped(cred) ? 0 : check(target, OP_SIGNAL, NULL, false);
}

/*
 * Also guards process_vm_readv(), pidfd_getfd(), kcmp() and the private parts of /proc/PID. The
 * kernel says NOAUDIT where it only blanks some fields, as in every /proc/PID/stat that ps reads.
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

/* `binding` is for what could undo cordon itself. */
static __always_inline int forbid(const char *what, bool binding, int error)
{
	struct sandbox *sandbox = current_sandbox();
	struct note note = {.op = OP_PRIVILEGE, .rule = WALL_KERNEL, .detail = what};

	note.binding = binding;
	return sandbox ? refuse(sandbox, &note, error) : 0;
}

/* The one way into another cgroup that opens no file for writing. */
HOOK(task_alloc, struct task_struct *task, unsigned long flags)
{
	return flags & CLONE_INTO_CGROUP ? forbid("cgroup", true, -EPERM) : 0;
}

HOOK(bpf)
{
	return forbid("bpf", true, -EPERM);
}

HOOK(perf_event_open)
{
	return forbid("perf", false, -EACCES);
}

/* Loading a module takes a capability, but many calls make the kernel load one for the caller. */
HOOK(kernel_module_request, const char *name)
{
	return forbid(name, false, -EPERM);
}

/* Not EACCES: keyctl(KEYCTL_READ) takes that as its cue to try the possessor's rights. */
HOOK(key_permission)
{
	return forbid("keyring", false, -EPERM);
}
