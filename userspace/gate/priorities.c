// SPDX-License-Identifier: GPL-2.0-only

#include "gate/priorities.h"

#include "gate/processes.h"
#include "gate/tracing.h"
#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define SCHED_ATTR_SIZE_VER0 48

/* Returns 0 if the gate is to make the call, and otherwise what to answer. */
static long check_other_thread(struct call *call, pid_t target, const char *detail)
{
	int r;

	/* The kernel takes 0 for the caller, and rejects a negative number. */
	if (target <= 0 || is_caller(call, target))
		return CALL_CONTINUE;
	r = check_target(call, target, OP_PRIVILEGE, detail);
	return r < 0 ? r : 0;
}

long gate_priority_call(struct call *call, bool names_process, const char *detail)
{
	pid_t target = (pid_t)call->args[1];
	long r = names_process ? check_other_thread(call, target, detail)
	                       : refuse_outside(call, 0, OP_PRIVILEGE, detail);

	return r ?: syscall_with_pid_held(call, target, call->number, call->args);
}

long gate_scheduler_call(struct call *call)
{
	pid_t target = (pid_t)call->args[0];
	uint64_t args[4] = {call->args[0], call->args[1], call->args[2]};
	uint32_t copy[1024] = {}; /* a page, which is the most that any of these calls reads */
	size_t pointer = 1, size = sizeof(struct sched_param);
	long r = check_other_thread(call, target, "scheduling");

	if (r)
		return r;
	if (call->number == SYS_sched_setaffinity)
		size = args[1] = MIN((uint32_t)args[1], sizeof(copy));
	if (call->number == SYS_sched_setaffinity || call->number == SYS_sched_setscheduler)
		pointer = 2;
	/* A struct sched_attr begins with its size. */
	if (call->number == SYS_sched_setattr && call_read(call, args[1], copy, sizeof(*copy)) >= 0)
		size = MIN(copy[0] ?: SCHED_ATTR_SIZE_VER0, sizeof(copy));
	if (args[pointer]) {
		r = call_read(call, args[pointer], copy, size);
		if (r < 0)
			return r;
		args[pointer] = (uintptr_t)copy;
	}
	return syscall_with_pid_held(call, target, call->number, args);
}

long gate_prlimit(struct call *call)
{
	pid_t target = (pid_t)call->args[0];
	struct rlimit new, old;
	const uint64_t args[4] = {call->args[0], call->args[1], (uintptr_t) & new, (uintptr_t)&old};
	long r = check_other_thread(call, target, "resource limit");

	/* Reading changes nothing, and /proc/PID/limits shows the same to any process. */
	if (r || !call->args[2])
		return r ?: CALL_CONTINUE;
	r = call_read(call, call->args[2], &new, sizeof(new));
	if (r < 0)
		return r;
	r = syscall_with_pid_held(call, target, SYS_prlimit64, args);
	return r < 0 || !call->args[3] ? r : call_write(call, call->args[3], &old, sizeof(old));
}
