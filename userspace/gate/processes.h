/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that signal or trace another process. Each gate_*() returns as a handler does. */
#pragma once

#include "gate/call.h"

/* Whether a pid is that of the calling thread or of its process, and so cannot be reused. */
bool is_caller(struct call *call, pid_t target);

/* Logs that the call was aimed outside, and returns -EPERM. `detail` is for the event, or NULL. */
int refuse_outside(struct call *call, pid_t target, enum op op, const char *detail);

/* Returns a negative errno, and logs a refusal, unless `target` is in the sandbox. */
int check_target(struct call *call, pid_t target, enum op op, const char *detail);

/* For a call that Landlock keeps inside by itself. Continues if `target` is 0 or in the sandbox. */
long gate_process_call(struct call *call, pid_t target, enum op op, const char *detail);

/* `info` is the address of the caller's siginfo_t, or 0. `pid` is 0 if the call names none. */
long gate_signal_process(struct call *call, pid_t target, int signal, uint64_t info);
long gate_signal_thread(struct call *call, pid_t pid, pid_t tid, int signal, uint64_t info);

long gate_kill(struct call *call);
long gate_pidfd_send_signal(struct call *call);
long gate_pidfd_getfd(struct call *call);
long gate_ptrace(struct call *call);

/* Fails, and logs that, unless a file's signals may go to this process, or group if negative. */
int check_signal_owner(struct call *call, pid_t owner);
