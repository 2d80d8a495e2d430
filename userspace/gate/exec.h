/* SPDX-License-Identifier: GPL-2.0-only */
/* execve() and execveat(). */
#pragma once

#include "gate/call.h"

/* `path` and `argv` are addresses in the caller's memory. Returns as a handler does. */
long gate_execve(struct call *call, int dirfd, uint64_t path, uint64_t argv, int flags);
