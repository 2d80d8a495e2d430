// SPDX-License-Identifier: GPL-2.0-only

#include "gate/restart.h"

#include <signal.h>

static bool caller_is_dash(const struct call *call)
{
	char link[32], program[PATH_MAX] = "";

	snprintf(link, sizeof(link), "%d/exe", call->tid);
	return readlinkat(gate.proc, link, program, sizeof(program) - 1) > 0 &&
	       endswith(program, "/dash");
}

/*
 * dash waits for the signal in sigsuspend(), which is never restarted. The C library passes a copy
 * of the action, in which the flags follow the handler.
 */
long gate_sigaction(struct call *call)
{
	uint64_t flags, address = call->args[1] + sizeof(sighandler_t);

	if ((int)call->args[0] == SIGCHLD && caller_is_dash(call) &&
	    call_read(call, address, &flags, sizeof(flags)) >= 0)
		call_write(call, address, &(uint64_t){flags | SA_RESTART}, sizeof(flags));
	/* There is nothing to check. */
	return CALL_CONTINUE;
}
