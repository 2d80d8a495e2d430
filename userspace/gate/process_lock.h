/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A lock for each process of the sandbox. The gate holds it while it traces any thread of that
 * process, and so from before an execve() until the new program has been checked. It also holds it
 * to give another process access to this one's memory, which therefore never shows a denied file.
 */
#pragma once

#include "gate/call.h"

struct process_lock {
	pid_t pid; /* 0 until it is held */
	struct process_lock *next;
};

/* Waits for the lock of the process with this id, on behalf of a call. */
void process_lock(struct call *call, pid_t pid, struct process_lock *lock);

/* Does nothing if the lock is not held, so it can serve as a cleanup function. */
void process_unlock(struct process_lock *lock);

/* Whether a call by this thread is waiting for any such lock. */
bool process_lock_is_awaited_by(pid_t tid);
