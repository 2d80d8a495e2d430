/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A BPF program cannot wait for user space. So for checked writes, the command also gets a seccomp
 * filter, which stops the few calls with which git replaces a file. A thread of `run` receives
 * them, and lets nearly all continue. The filter enforces nothing: the hooks still see each call
 * that continues.
 */
#pragma once

#include "backend/backend.h"

/* Call this before the child is forked. It starts the thread, if the sandbox has checked files.
 * Logs. */
int checked_calls_prepare(struct backend_sandbox *sandbox);

/* The back end's enter(). It installs the filter. */
int checked_calls_enter(const struct backend_sandbox *sandbox, const struct plan *plan);
