/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The calls that set a thread's priority, scheduling or resource limits. Landlock does not keep
 * those inside, and they name their target by a pid alone. So unless that is the caller, the gate
 * makes the call while the pid cannot be reused. Each function returns as a handler does.
 */
#pragma once

#include "gate/call.h"

/* For setpriority() and ioprio_set(), which can also name a group or a user. */
long gate_priority_call(struct call *call, bool names_process, const char *detail);

/* For sched_setaffinity(), sched_setattr(), sched_setparam() and sched_setscheduler(). */
long gate_scheduler_call(struct call *call);

long gate_prlimit(struct call *call);
