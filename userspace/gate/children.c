// SPDX-License-Identifier: GPL-2.0-only
/*
 * If a worker traces one of the gate's own children, wait() shows that child's ptrace stops and its
 * end to every thread of the gate. So each thread looks first, with WNOWAIT, and takes only what is
 * meant for it.
 */

#include "gate/children.h"

#include "base/message.h"
#include "gate/process_tree.h"
#include <poll.h>
#include <sys/wait.h>

pthread_mutex_t children_lock = PTHREAD_MUTEX_INITIALIZER;

static pid_t command;

void children_set_command(pid_t pid)
{
	command = pid;
}

/* A unix socket counts as writable only while three quarters of its buffer are free. */
static bool run_has_room(void)
{
	return poll(&(struct pollfd){.fd = GATE_CONTROL_FD, .events = POLLOUT}, 1, 0) > 0;
}

static void take_status(pid_t pid)
{
	struct gate_message message = {.type = GATE_WAIT_STATUS};

	if (waitpid(pid, &message.value, WNOHANG | WUNTRACED | __WALL | __WNOTHREAD) <= 0 ||
	    pid != command)
		return;
	/* A stopped `run` reads nothing, and stops must leave room for the exit status. */
	if (!WIFSTOPPED(message.value) || run_has_room())
		message_send(GATE_CONTROL_FD, &message, sizeof(message), NULL, 0, MSG_DONTWAIT);
	if (!WIFSTOPPED(message.value))
		command = 0;
}

enum children children_reap(void)
{
	const int options = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD;
	HOLD_MUTEX(&children_lock);

	for (;;) {
		siginfo_t child = {};

		if (waitid(P_ALL, 0, &child, options) < 0)
			return CHILDREN_NONE;
		if (!child.si_pid)
			return CHILDREN_LEFT;
		/* PTRACE_TRACEME in a process that is just being orphaned names this thread. */
		if (child.si_code == CLD_TRAPPED && process_tracer(child.si_pid) != gate.pid)
			return CHILDREN_TRACED;
		take_status(child.si_pid);
	}
}

void children_reap_tracee(pid_t tid)
{
	HOLD_MUTEX(&children_lock);

	take_status(tid);
}
