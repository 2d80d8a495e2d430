/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The gate's uses of ptrace that keep a thread as it is. The pid of a traced thread stays taken,
 * even after its death, until its tracer has waited for it or has gone.
 */
#pragma once

#include "gate/process_lock.h"

/* How long the gate waits for a thread to reach a state that it is about to reach. */
#define TRACING_TIMEOUT_MS 10000

/*
 * Calls a function in a new thread, and returns its result once that thread has gone. The kernel
 * has then detached from all that it traced, which unlike PTRACE_DETACH needs no stop.
 */
long in_tracing_thread(long (*function)(void *), void *context);

/*
 * For a function that in_tracing_thread() calls. Stops the process that traces `tracee`. Until the
 * function returns, that process can neither make a ptrace request, nor wait, nor let go of the
 * tracee by dying. Takes that process's lock. Returns the tracing thread's id, or a negative errno.
 */
pid_t tracer_hold(struct call *call, pid_t tracee, struct process_lock *lock);

/*
 * Makes a system call that names the sandbox's thread `target`, while that number cannot pass to
 * another process. Returns as a handler does.
 */
long syscall_with_pid_held(struct call *call, pid_t target, long number, const uint64_t args[4]);

/* Whether a thread sleeps in a system call. If so, sets *ret to the number of that. */
bool thread_is_in_syscall(pid_t tid, long *ret);

/* Sleeps briefly between two looks at a thread. Returns false once the deadline has passed. */
bool tracing_pause(uint64_t deadline);
