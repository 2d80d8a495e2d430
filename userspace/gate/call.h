/* SPDX-License-Identifier: GPL-2.0-only */
/* One system call that waits for the gate, and the thread that made it. */
#pragma once

#include "gate/gate.h"
#include <sys/uio.h>

/* A handler returns the call's result, a negative errno, or one of these. */
#define CALL_CONTINUE LONG_MIN       /* let the kernel make the call */
#define CALL_ANSWERED (LONG_MIN + 1) /* the answer has been sent */

struct call {
	uint64_t id;
	pid_t tid;
	int number;
	uint64_t args[6];

	char *status;             /* the thread's status file in /proc, once it has been needed */
	bool may_wait, may_block; /* see workers.h */
};

/*
 * These two copy from and to the caller's memory, and return 0 or a negative errno. Like all below
 * that look at the caller by its number, they fail if it has died meanwhile, since that number may
 * then be another thread's.
 */
int call_read(const struct call *call, uint64_t address, void *ret, size_t size);
int call_write(const struct call *call, uint64_t address, const void *data, size_t size);

/*
 * A caller can die just before call_write() writes to it, and its id go to another thread. Landlock
 * keeps the write out of the host's processes, and the next three keep it out of the rest.
 */

/* No write goes to a process's first thread between these two, while a sibling may take its id. */
void call_writes_suspend(pid_t pid);
void call_writes_resume(pid_t pid);

/* pthread_create(), at a moment when no write is under way. Returns 0 or a negative errno. */
int gate_thread_create(pthread_t *ret, const pthread_attr_t *attributes, void *(*function)(void *),
                       void *context);

/* Describes a buffer in the caller's memory. */
struct iovec call_buffer(uint64_t address, size_t size);

/* Reads a string. Returns -ENAMETOOLONG unless it fits with its NUL. */
int call_read_string(const struct call *call, uint64_t address, char *ret, size_t size);

/* Returns an O_PATH descriptor of what the caller has open as `fd`, which may be AT_FDCWD. */
int call_open_fd(const struct call *call, int fd);

/* The same for a directory to start a lookup from. The result need not be an O_PATH descriptor. */
int call_open_directory(struct call *call, int fd);

/* Returns a duplicate of one of the caller's descriptors. */
int call_dup_fd(struct call *call, int fd);

/* Sends a handler's result. Whoever calls this from a handler then returns CALL_ANSWERED. */
void call_answer(const struct call *call, long result);

/* Answers the call with a descriptor, which it takes over. Returns CALL_ANSWERED or an errno. */
long call_return_fd(const struct call *call, int fd, int open_flags);

/* The number in a line of the caller's status file, such as "Tgid:". 0 if it cannot be read. */
uint64_t call_status_number(struct call *call, const char *key, int base);

/* The id of the caller's process. */
static inline pid_t call_pid(struct call *call)
{
	return (pid_t)call_status_number(call, "Tgid:", 10);
}

/*
 * Whether the caller's descriptors cannot change before its call continues. That holds if it has no
 * other thread, and no two processes have ever shared a table of descriptors.
 */
bool call_fds_are_stable(const struct call *call);

/* Notes that two processes are about to share one, as LeakSanitizer's do. */
void call_note_shared_fds(void);

/* Whether the caller is still waiting. */
bool call_is_waiting(const struct call *call);

/*
 * For a call that may block, after workers_prepare_to_block(), which makes it fail with EINTR now
 * and then. Returns true if it is to be made again. Otherwise *result is the answer for the caller,
 * which may have a signal to handle.
 */
bool call_must_retry(struct call *call, long *result);

void call_clear(struct call *call);

/* Closes what this worker has kept of its latest callers. */
void call_forget_callers(void);
