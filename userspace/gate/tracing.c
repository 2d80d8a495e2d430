// SPDX-License-Identifier: GPL-2.0-only

#include "gate/tracing.h"

#include "base/file.h"
#include "base/process.h"
#include "gate/children.h"
#include "gate/process_tree.h"
#include "gate/workers.h"
#include <dirent.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define PAUSE_NS 100000

struct tracing_job {
	long (*function)(void *);
	void *context;
	pid_t tid;
	long result;
};

static void *run_job(void *argument)
{
	struct tracing_job *job = argument;

	job->tid = gettid();
	job->result = job->function(job->context);
	return NULL;
}

long in_tracing_thread(long (*function)(void *), void *context)
{
	struct tracing_job job = {.function = function, .context = context};
	pthread_t thread;
	int r = gate_thread_create(&thread, NULL, run_job, &job);

	if (r < 0)
		return r;
	pthread_join(thread, NULL);
	/* pthread_join() returns a little before the kernel detaches. */
	for (uint64_t deadline = monotonic_now() + TRACING_TIMEOUT_MS;
	     tgkill(gate.pid, job.tid, 0) == 0 && tracing_pause(deadline);)
		;
	return job.result;
}

bool tracing_pause(uint64_t deadline)
{
	nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
	return monotonic_now() < deadline;
}

/* The file says "running", or has -1 for a thread that sleeps outside any system call. */
bool thread_is_in_syscall(pid_t tid, long *ret)
{
	_cleanup_free_ char *name = xformat("%d/syscall", tid), *text = NULL;

	if (file_read_at(gate.proc, name, &text) < 0 || *text < '0' || *text > '9')
		return false;
	*ret = strtol(text, NULL, 10);
	return true;
}

/*
 * A thread that has been interrupted runs no more code of its own. But it may be in the midst of a
 * call, and may not stop for long: gdb, for one, waits in vfork() until its child has executed.
 */
static int await_harmless_state(pid_t tid)
{
	uint64_t deadline = monotonic_now() + TRACING_TIMEOUT_MS;

	do {
		struct process_info thread;
		siginfo_t stop;
		long number;
		bool sleeps;

		if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) == 0)
			return stop.si_code >> 8 == PTRACE_EVENT_EXIT ? -ESRCH : 0;
		sleeps = thread_is_in_syscall(tid, &number);
		if (process_info_read(tid, &thread) < 0 || thread.is_ending)
			return -ESRCH;
		if (sleeps && thread.state != 't' && number != SYS_ptrace && number != SYS_exit &&
		    number != SYS_wait4 && number != SYS_waitid)
			return 0;
	} while (tracing_pause(deadline));
	return -ETIMEDOUT;
}

/* If the thread is killed, it stops at PTRACE_EVENT_EXIT, and so keeps its own tracees. */
static int hold_thread(pid_t tid)
{
	if (ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXIT) < 0 ||
	    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) < 0)
		return last_error();
	return await_harmless_state(tid);
}

/* Returns how many of the process's threads it had not held before, or a negative errno. */
static int hold_new_threads(pid_t pid)
{
	_cleanup_free_ char *path = xformat("/proc/%d/task", pid);
	_cleanup_(closedirp) DIR *threads = opendir(path);
	int count = 0;

	if (!threads)
		return last_error();
	for (const struct dirent *entry; (entry = readdir(threads));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct process_info thread;
		int r;

		if (!tid || process_tracer(tid) == gettid() ||
		    process_info_read(tid, &thread) < 0 || thread.state == 'Z')
			continue;
		r = hold_thread(tid);
		if (r < 0)
			return r;
		count++;
	}
	return count;
}

pid_t tracer_hold(struct call *call, pid_t tracee, struct process_lock *lock)
{
	pid_t tracer = process_tracer(tracee), pid = process_of_thread(tracer);
	int r;

	if (pid <= 0 || process_descends_from(pid, gate.pid) <= 0)
		return -EPERM;
	process_lock(call, pid, lock);
	do
		r = hold_new_threads(pid);
	while (r > 0);
	if (r < 0)
		return r;
	return process_tracer(tracer) == gettid() && process_tracer(tracee) == tracer ? tracer
	                                                                              : -EPERM;
}

struct held_syscall {
	struct call *call;
	pid_t target, pid; /* a thread, and its process */
	long number;
	const uint64_t *args;
	struct process_lock tracer_lock;
};

static long make_held_syscall(void *context)
{
	struct held_syscall *job = context;
	struct process_info thread;
	pid_t tracer = gettid();

	if (ptrace(PTRACE_SEIZE, job->target, NULL, 0) < 0)
		tracer = tracer_hold(job->call, job->target, &job->tracer_lock);

	HOLD_MUTEX(&children_lock);
	if (process_info_read(job->target, &thread) < 0 || thread.is_ending)
		return -ESRCH;
	if (tracer < 0)
		return tracer;
	if (process_tracer(job->target) != tracer || process_of_thread(job->target) != job->pid ||
	    process_descends_from(job->target, gate.pid) <= 0)
		return -ESRCH;
	return or_errno(
		syscall(job->number, job->args[0], job->args[1], job->args[2], job->args[3]));
}

long syscall_with_pid_held(struct call *call, pid_t target, long number, const uint64_t args[4])
{
	struct held_syscall job = {.call = call,
	                           .target = target,
	                           .pid = process_of_thread(target),
	                           .number = number,
	                           .args = args};
	_cleanup_(process_unlock) struct process_lock lock = {};
	long r;

	if (job.pid < 0)
		return job.pid;
	workers_prepare_to_wait(call);
	/* An execve() by a thread other than the first would free that thread's number. */
	process_lock(call, job.pid, &lock);
	r = in_tracing_thread(make_held_syscall, &job);
	process_unlock(&job.tracer_lock);
	return r;
}
