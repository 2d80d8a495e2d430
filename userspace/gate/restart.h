/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Before Linux 7.4, a signal interrupts any call that the gate has not received yet, unless its
 * handler has SA_RESTART. dash, which is /bin/sh on Debian and Ubuntu, always handles SIGCHLD
 * without that flag, and does not repeat an execve(), a kill() or the listing for a pattern.
 */
#pragma once

#include "gate/call.h"

/* Adds SA_RESTART to dash's handler for SIGCHLD. Returns as a handler does. */
long gate_sigaction(struct call *call);
