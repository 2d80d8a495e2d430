// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gate traces the caller for the length of its execve(). The kernel then stops it with the new
 * program loaded and not yet started, and the gate either detaches or kills it. The process's lock
 * keeps the rest of the sandbox out of its memory meanwhile.
 *
 * A thread has only one tracer. If the caller has one already, as under gdb or strace, the kernel
 * stops it for that tracer. The gate then holds the tracer still until it has made the same check.
 * It cannot hold a tracer outside the sandbox, and so refuses the call.
 */

#include "gate/exec_watch.h"

#include "base/process.h"
#include "gate/children.h"
#include "gate/process_tree.h"
#include "gate/report.h"
#include "gate/tracing.h"
#include "gate/workers.h"
#include <stdatomic.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define FOLLOWS_CHILDREN (PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)
#define MAX_TRACER_NOTES 4096

/* While x86-64 loads a program, it shows the number of execve() in that program's ABI. */
#define IA32_EXECVE 11
#define X32_SYSCALL_BIT 0x40000000

/*
 * A tracee stops after an execve() by way of SIGTRAP, or if it was seized, only with
 * PTRACE_O_TRACEEXEC. The kernel does not show a tracee's options, so the gate keeps notes.
 */
struct tracer_note {
	struct process_info tracer;
	bool has_seized;
	pid_t unstopped; /* a tracee without that option; -1 for any; 0 for none */
};

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct tracer_note) notes;
static bool notes_are_incomplete;

static atomic_int command_has_started;

static bool is_still_there(const struct process_info *thread)
{
	struct process_info now;

	return process_info_read(thread->pid, &now) >= 0 && now.started == thread->started;
}

static void forget_dead_tracers(void)
{
	size_t kept = 0;

	for_each(note, &notes)
		if (is_still_there(&note->tracer))
			notes.items[kept++] = *note;
	notes.count = kept;
}

static bool is_note_of(const struct tracer_note *note, const struct process_info *tracer)
{
	return note->tracer.pid == tracer->pid && note->tracer.started == tracer->started;
}

void exec_watch_note_options(const struct call *call)
{
	struct tracer_note new = {.has_seized = call->args[0] == PTRACE_SEIZE};
	uint64_t options = call->args[3];
	pid_t target = (pid_t)call->args[1];
	HOLD_MUTEX(&notes_lock);

	/* A child inherits the options, and a thread other than the first can get another id. */
	if (!(options & PTRACE_O_TRACEEXEC))
		new.unstopped = (options & FOLLOWS_CHILDREN) || process_of_thread(target) != target
		                        ? -1
		                        : target;
	if (notes.count == MAX_TRACER_NOTES)
		forget_dead_tracers();
	if (notes.count == MAX_TRACER_NOTES || process_info_read(call->tid, &new.tracer) < 0) {
		notes_are_incomplete |= call_is_waiting(call);
		return;
	}
	for_each(note, &notes)
		if (is_note_of(note, &new.tracer) && note->has_seized == new.has_seized &&
		    note->unstopped == new.unstopped)
			return;
	vec_push(&notes, new);
}

static bool stops_after_exec(pid_t tracer_id, pid_t tracee)
{
	bool has_seized = false, lacks_option = false;
	struct process_info tracer;
	HOLD_MUTEX(&notes_lock);

	if (notes_are_incomplete || process_info_read(tracer_id, &tracer) < 0)
		return false;
	for_each(note, &notes) {
		if (!is_note_of(note, &tracer))
			continue;
		has_seized |= note->has_seized;
		lacks_option |= note->unstopped == -1 || note->unstopped == tracee;
	}
	return !has_seized || !lacks_option;
}

static bool has_seized_any(pid_t tid)
{
	struct process_info tracer;
	HOLD_MUTEX(&notes_lock);

	for_each(note, &notes)
		if (note->tracer.pid == tid && note->has_seized &&
		    (process_info_read(tid, &tracer) < 0 || is_note_of(note, &tracer)))
			return true;
	return false;
}

struct traced_exec {
	struct call *call;
	const struct checked_exec *exec;
	struct process_info caller;
	struct process_lock tracer_lock;
	bool was_killed;
};

/* A successful call ends in a stop. So a caller that is seen in a later call has failed in this. */
static bool has_moved_on(const struct call *call)
{
	long number;

	return process_lock_is_awaited_by(call->tid) ||
	       (thread_is_in_syscall(call->tid, &number) && number != call->number &&
	        number != SYS_execve && number != IA32_EXECVE && number < X32_SYSCALL_BIT);
}

/* Returns false if the caller is to be killed. */
static bool await_traced_exec(const struct traced_exec *job, const struct image_id *before)
{
	uint64_t deadline = monotonic_now() + TRACING_TIMEOUT_MS;
	pid_t pid = job->caller.pid;

	do {
		struct process_info caller;
		struct image_id after;

		if (process_info_read(pid, &caller) < 0)
			return false;
		if (caller.state == 'Z')
			return true;
		if (caller.state == 't' || has_moved_on(job->call))
			return (exec_image_id(pid, &after) >= 0 &&
			        memcmp(before, &after, sizeof(after)) == 0) ||
			       exec_image_is_allowed(job->call, pid, job->exec);
	} while (tracing_pause(deadline));
	return false;
}

static int refuse_traced_exec(struct call *call)
{
	return refuse_always(call,
	                     (struct event){.op = OP_PRIVILEGE,
	                                    .rule = BUILTIN_KERNEL,
	                                    .detail = "execve under this tracer"},
	                     -EPERM);
}

static long watch_traced_exec(void *context)
{
	struct traced_exec *job = context;
	struct call *call = job->call;
	pid_t tracer = tracer_hold(call, call->tid, &job->tracer_lock);
	struct image_id before;

	/* The execve() would wait for the tracer to reap the process's other threads. */
	if (tracer < 0 || process_info_read(call->tid, &job->caller) < 0 ||
	    job->caller.threads != 1 || !stops_after_exec(tracer, call->tid) ||
	    (call_status_number(call, "SigBlk:", 16) & 1 << (SIGTRAP - 1)) ||
	    exec_image_id(call->tid, &before) < 0)
		return refuse_traced_exec(call);
	call_answer(call, CALL_CONTINUE);
	job->was_killed = !await_traced_exec(job, &before);
	/* A killed tracee can stop once more, with its memory intact. So the tracer dies too. */
	if (job->was_killed) {
		kill(call->tid, SIGKILL);
		kill(tracer, SIGKILL);
	}
	return CALL_ANSWERED;
}

static long watch_under_tracer(struct call *call, const struct checked_exec *exec)
{
	struct traced_exec job = {.call = call, .exec = exec};
	struct process_info now;
	long r = in_tracing_thread(watch_traced_exec, &job);

	process_unlock(&job.tracer_lock);
	while (job.was_killed && process_info_read(call->tid, &now) >= 0 &&
	       now.started == job.caller.started && now.state != 'Z')
		tracing_pause(0);
	return r;
}

/* A call that fails after it has replaced the process's memory ends in a SIGSEGV. */
static bool has_failed_late(pid_t tid)
{
	int64_t pending = process_status_number(tid, "SigPnd:", 16);

	return pending == -ESRCH || (pending & 1 << (SIGSEGV - 1));
}

/* The id of the one thread that this worker traces changes if it becomes its process's first. */
static void await_own_tracee(struct call *call, const struct checked_exec *exec)
{
	const int exec_event = SIGTRAP | PTRACE_EVENT_EXEC << 8;
	siginfo_t event;

	while (TEMP_FAILURE_RETRY(
		       waitid(P_ALL, 0, &event, WEXITED | WNOWAIT | __WALL | __WNOTHREAD)) == 0) {
		pid_t tid = event.si_pid;

		if (event.si_code != CLD_TRAPPED) {
			children_reap_tracee(tid);
			return;
		}
		/* Until a stop with a changed id has been waited for, the kernel takes no request.
		 */
		waitid(P_PID, tid, &(siginfo_t){}, WSTOPPED | WNOHANG | __WALL | __WNOTHREAD);
		if (event.si_status == exec_event ? !exec_image_is_allowed(call, tid, exec)
		                                  : has_failed_late(tid))
			ptrace(PTRACE_KILL, tid, NULL, NULL);
		else if (ptrace(PTRACE_DETACH, tid, NULL, 0) == 0)
			return;
	}
}

long exec_watch(struct call *call, const struct checked_exec *exec)
{
	_cleanup_(process_unlock) struct process_lock lock = {};
	pid_t pid = call_pid(call);
	bool is_early = !atomic_fetch_or(&command_has_started, pid == gate.command);

	if (pid <= 0)
		return -ESRCH;
	/* A later thread would take the first one's id and keep its tracees, but not its notes. */
	if (call->tid != pid && has_seized_any(call->tid))
		return refuse_traced_exec(call);
	workers_prepare_to_wait(call);
	process_lock(call, pid, &lock);
	if (!call_is_waiting(call))
		return -ESRCH;
	if (ptrace(PTRACE_SEIZE, call->tid, NULL, PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL) < 0) {
		if (errno != EPERM)
			return last_error();
		/* Until the command starts, the sandbox runs only cordon's own code. */
		return is_early ? CALL_CONTINUE : watch_under_tracer(call, exec);
	}
	/* With this, the caller also stops if its call fails. Only a stopped thread can be let go.
	 */
	ptrace(PTRACE_INTERRUPT, call->tid, NULL, NULL);
	if (call->tid != pid)
		call_writes_suspend(pid);
	call_answer(call, CALL_CONTINUE);
	await_own_tracee(call, exec);
	if (call->tid != pid)
		call_writes_resume(pid);
	return CALL_ANSWERED;
}
