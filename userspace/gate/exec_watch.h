/* SPDX-License-Identifier: GPL-2.0-only */
/* Stops each execve() before the new program's first instruction, to check what was loaded. */
#pragma once

#include "gate/exec_image.h"

/* Lets the call continue, and kills the caller if it gets a denied file. Returns as a handler does.
 */
long exec_watch(struct call *call, const struct checked_exec *exec);

/*
 * Notes a PTRACE_SEIZE or PTRACE_SETOPTIONS that the sandbox is about to make, since those decide
 * whether the tracee will stop after an execve().
 */
void exec_watch_note_options(const struct call *call);
