/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * cordon-gate enforces a ruleset with no privilege.
 *
 * The sandbox runs under a seccomp filter that lets through only the system calls that are harmless
 * whatever their pointers and descriptors turn out to mean. Every other call waits for the gate:
 * see seccomp_unotify(2). The gate answers in one of three ways:
 *
 *  - It refuses the call, and logs why.
 *  - It makes the call itself, on its own copies of the arguments, and hands back the result. That
 *    is the only safe way when the verdict depends on memory or on a descriptor, as another thread
 *    can change either after the check.
 *  - It lets the kernel continue. Each place that returns CALL_CONTINUE says why that is safe.
 *
 * The sandbox is also in a Landlock domain that refuses all access to files but execution, so a
 * call that was let through by mistake still gets nowhere. If the gate dies, the calls that wait
 * for it fail with ENOSYS.
 *
 * The gate is the command's parent and a subreaper. So every process of the sandbox is its
 * descendant, which is how it tells them from others, and why Yama lets it read their memory.
 */
#pragma once

#include "checked/client.h"
#include "gate/protocol.h"
#include "tables.h"
#include <pthread.h>

/* All but the last four members are constant once the first worker has started. */
struct gate {
	struct gate_setup setup;
	pid_t pid, command;
	int proc;    /* /proc */
	int own_fds; /* /proc/self/fd */
	int events;
	bool signals_are_scoped; /* by Landlock */
	bool addfd_can_answer;   /* SECCOMP_ADDFD_FLAG_SEND is safe to use */

	pthread_rwlock_t tables_lock;
	struct tables tables;
	struct gate_state *state;
	struct checked_client checked;
};

extern struct gate gate;

static inline void mutex_unlockp(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

static inline void rwlock_unlockp(pthread_rwlock_t **lock)
{
	pthread_rwlock_unlock(*lock);
}

/* Each of these holds a lock until the end of the block. */
#define HOLD_MUTEX(mutex)                                                                          \
	_cleanup_(mutex_unlockp) __attribute__((unused)) pthread_mutex_t *held_mutex_ =            \
		(pthread_mutex_lock(mutex), (mutex))
#define HOLD_FOR_READING(lock)                                                                     \
	_cleanup_(rwlock_unlockp) __attribute__((unused)) pthread_rwlock_t *held_lock_ =           \
		(pthread_rwlock_rdlock(lock), (lock))
#define HOLD_FOR_WRITING(lock)                                                                     \
	_cleanup_(rwlock_unlockp) __attribute__((unused)) pthread_rwlock_t *held_lock_ =           \
		(pthread_rwlock_wrlock(lock), (lock))

/* Turns the result of a libc call into one for the sandbox. */
static inline long or_errno(long result)
{
	return result < 0 ? last_error() : result;
}
