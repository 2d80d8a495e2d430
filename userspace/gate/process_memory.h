/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ways to read another process's memory without tracing it. None of them may be left to the
 * kernel, which could get to the call just when that process has loaded a denied program, and the
 * gate has not killed it yet.
 */
#pragma once

#include "gate/file_rule.h"

/* Whether a checked request is for a process's mem or cmdline file. */
bool is_process_memory(const struct file_request *request);

/* Opens such a file. For cmdline the result is a copy. Returns a descriptor or a negative errno. */
int process_memory_open(struct call *call, const struct file_request *request, int flags);

/* process_vm_readv() and process_vm_writev(). Returns as a handler does. */
long gate_process_vm(struct call *call, bool writing);
