// SPDX-License-Identifier: GPL-2.0-only
/*
 * Landlock keeps the sandbox from tracing a process outside, and from Linux 6.12 from signalling
 * one. For those the gate only adds the event.
 *
 * Before that, the gate's check alone would not do: the target could die, and its pid go to a
 * process outside, before the call continues. So the gate sends the signal itself, by a pidfd or
 * while the pid cannot be reused.
 */

#include "gate/processes.h"

#include "base/process.h"
#include "gate/exec_watch.h"
#include "gate/process_tree.h"
#include "gate/report.h"
#include "gate/tracing.h"
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define PTRACE_OLDSETOPTIONS 21

bool is_caller(struct call *call, pid_t target)
{
	return target == call->tid || target == call_pid(call);
}

int refuse_outside(struct call *call, pid_t target, enum op op, const char *detail)
{
	return refuse_always(
		call,
		(struct event){
			.op = op, .rule = BUILTIN_OUTSIDE, .target_pid = target, .detail = detail},
		-EPERM);
}

int check_target(struct call *call, pid_t target, enum op op, const char *detail)
{
	int r = target == call->tid ? 1 : process_descends_from(target, gate.pid);

	return r == 0 ? refuse_outside(call, target, op, detail) : r;
}

long gate_process_call(struct call *call, pid_t target, enum op op, const char *detail)
{
	/* The kernel takes 0 for the caller, or rejects it, as it does a negative number. */
	int r = target <= 0 ? 0 : check_target(call, target, op, detail);

	return r < 0 ? r : CALL_CONTINUE;
}

/* `info` is the address of the caller's siginfo_t, or 0. */
static long send_for_caller(const struct call *call, int pidfd, int signal, uint64_t info)
{
	siginfo_t copy;
	int r = info ? call_read(call, info, &copy, sizeof(copy)) : 0;

	if (r < 0)
		return r;
	copy.si_signo = signal;
	return or_errno(syscall(SYS_pidfd_send_signal, pidfd, signal, info ? &copy : NULL, 0));
}

long gate_signal_process(struct call *call, pid_t target, int signal, uint64_t info)
{
	_cleanup_close_ int pidfd = -EBADF;
	pid_t pid;
	int r;

	if (gate.signals_are_scoped || target <= 0 || is_caller(call, target))
		return gate_process_call(call, target, OP_SIGNAL, NULL);
	pid = process_of_thread(target);
	pidfd = pid < 0 ? pid : process_open(pid);
	if (pidfd < 0)
		return -ESRCH;
	r = check_target(call, pid, OP_SIGNAL, NULL);
	return r < 0 ? r : send_for_caller(call, pidfd, signal, info);
}

long gate_signal_thread(struct call *call, pid_t pid, pid_t tid, int signal, uint64_t info)
{
	siginfo_t copy;
	const uint64_t args[4] = {pid ?: process_of_thread(tid), tid, signal, (uintptr_t)&copy};
	long r = gate_process_call(call, tid, OP_SIGNAL, NULL);

	/* The kernel itself checks that the thread belongs to the process that is named. */
	if (r != CALL_CONTINUE || gate.signals_are_scoped || tid <= 0 || is_caller(call, tid) ||
	    (pid && pid == call_pid(call)))
		return r;
	r = info ? call_read(call, info, &copy, sizeof(copy)) : 0;
	if (r < 0)
		return r;
	return syscall_with_pid_held(call, tid, info ? SYS_rt_tgsigqueueinfo : SYS_tgkill, args);
}

/* Signals the sandbox's members of a process group, or with -1 all but the caller's process. */
static int signal_group(struct call *call, pid_t group, int signal)
{
	_cleanup_(process_list_clear) process_list processes = {};
	pid_t caller = call_pid(call);
	struct process_info own = {};
	int r = -ESRCH;

	process_list_descendants(gate.pid, &processes);
	for_each(process, &processes) {
		if (process->pid == caller)
			own = *process;
		else if ((group == -1 || process->group == group) &&
		         process_info_signal(process, signal) >= 0)
			r = 0;
	}
	/* The caller comes last, as it may die of this. */
	if (own.pid && own.group == group)
		return process_info_signal(&own, signal);
	if (r < 0 && group != -1 && kill(-group, 0) == 0)
		return refuse_outside(call, group, OP_SIGNAL, NULL);
	return r;
}

long gate_kill(struct call *call)
{
	pid_t target = (pid_t)call->args[0];
	int signal = (int)call->args[1];

	if (target > 0)
		return gate_signal_process(call, target, signal, 0);
	if (gate.signals_are_scoped)
		return CALL_CONTINUE;
	if (signal < 0 || signal > SIGRTMAX || target == INT_MIN)
		return -EINVAL;
	if (target == 0)
		target = -getpgid(call->tid);
	/* From here on, kill(0) in process group 1 would look like kill(-1). It does no more than
	 * that. */
	return target < 0 ? signal_group(call, target == -1 ? -1 : -target, signal) : -ESRCH;
}

/* Returns the gate's duplicate of the pidfd in the first argument, if it is for a process inside.
 */
static int hold_pidfd(struct call *call, enum op op, const char *detail)
{
	_cleanup_close_ int pidfd = call_dup_fd(call, (int)call->args[0]);
	pid_t target = pidfd < 0 ? pidfd : process_id(pidfd);
	int r = target < 0 ? target : check_target(call, target, op, detail);

	return r < 0 ? r : TAKE_FD(pidfd);
}

long gate_pidfd_send_signal(struct call *call)
{
	bool stable = call_fds_are_stable(call);
	_cleanup_close_ int pidfd = hold_pidfd(call, OP_SIGNAL, NULL);

	if (pidfd < 0)
		return pidfd;
	if (gate.signals_are_scoped)
		return CALL_CONTINUE;
	/* A flag could extend the signal to a whole group. */
	if ((unsigned)call->args[3])
		return -EINVAL;
	return stable ? CALL_CONTINUE
	              : send_for_caller(call, pidfd, (int)call->args[1], call->args[2]);
}

/* An execve() can leave a denied file open, until the gate has killed that process. */
long gate_pidfd_getfd(struct call *call)
{
	_cleanup_close_ int pidfd = hold_pidfd(call, OP_PTRACE, "attach");
	_cleanup_(process_unlock) struct process_lock lock = {};
	pid_t pid = pidfd < 0 ? pidfd : process_of_thread(process_id(pidfd));
	int fd;

	if (pid < 0)
		return pid;
	process_lock(call, pid, &lock);
	fd = (int)or_errno(syscall(SYS_pidfd_getfd, pidfd, call->args[1], call->args[2]));
	return fd < 0 ? fd : call_return_fd(call, fd, O_RDWR | O_CLOEXEC);
}

static long attach(struct call *call, pid_t target)
{
	_cleanup_(process_unlock) struct process_lock lock = {};
	long r = gate_process_call(call, target, OP_PTRACE, "attach");
	pid_t pid = process_of_thread(target);

	/* While the gate itself traces the target, the call would fail. */
	if (r == CALL_CONTINUE && pid > 0)
		process_lock(call, pid, &lock);
	return r;
}

long gate_ptrace(struct call *call)
{
	long request = (long)call->args[0];

	if (request == PTRACE_SEIZE || request == PTRACE_SETOPTIONS ||
	    request == PTRACE_OLDSETOPTIONS)
		exec_watch_note_options(call);
	if (request == PTRACE_ATTACH || request == PTRACE_SEIZE)
		return attach(call, (pid_t)call->args[1]);
	if (request == PTRACE_TRACEME && (pid_t)call_status_number(call, "PPid:", 10) == gate.pid)
		return refuse_outside(call, gate.pid, OP_PTRACE, "traceme");
	return CALL_CONTINUE;
}

int check_signal_owner(struct call *call, pid_t owner)
{
	struct process_info leader;

	if (owner > 0)
		return check_target(call, owner, OP_SIGNAL, "SIGIO");
	if (!owner || gate.signals_are_scoped)
		return 0;
	/* A group in the caller's session could have members outside, now or later. */
	if (owner == INT_MIN || process_info_read(-owner, &leader) < 0 ||
	    leader.session == getsid(0))
		return refuse_outside(call, 0, OP_SIGNAL, "SIGIO");
	return check_target(call, -owner, OP_SIGNAL, "SIGIO");
}
