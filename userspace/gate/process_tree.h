/* SPDX-License-Identifier: GPL-2.0-only */
/* The descendants of a process, as /proc shows them. `run` uses this too. Nothing here logs. */
#pragma once

#include "base/util.h"
#include <sys/types.h>

/* Fields of /proc/PID/stat. */
struct process_info {
	pid_t pid, parent, group, session;
	char state;        /* such as 'Z', or 't' in a ptrace stop */
	bool is_ending;    /* it has begun to exit, or has taken a fatal signal */
	unsigned terminal; /* the device number of its controlling one, or 0 */
	unsigned long threads, resident_pages;
	unsigned long long started;
};

typedef VEC(struct process_info) process_list;

/* `pid` may be a thread's. Returns 0, or -ESRCH. */
int process_info_read(pid_t pid, struct process_info *ret);

/* The number in a line of a thread's status file, such as "Tgid:". Returns -ESRCH if it is absent.
 */
int64_t process_status_number(pid_t tid, const char *key, int base);

/* The id of a thread's process, or -ESRCH. */
pid_t process_of_thread(pid_t tid);

/* The id of the thread that traces this one, 0 if none does, or -ESRCH. */
pid_t process_tracer(pid_t tid);

/* A thread that shows the process's memory. The first one shows none once it has ended. */
struct process_info process_live_thread(const struct process_info *process);

/* Returns 1 if `pid` descends from `ancestor`, 0 if not or in doubt, and -ESRCH if it is absent. */
int process_descends_from(pid_t pid, pid_t ancestor);

/* Appends all the descendants of a process, the parents first. */
void process_list_descendants(pid_t ancestor, process_list *out);

/* Sends a signal, unless the pid has gone to another process since `process` was read. */
int process_info_signal(const struct process_info *process, int signal);

void process_list_clear(process_list *list);
