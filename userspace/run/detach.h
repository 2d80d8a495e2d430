/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs a lasting sandbox in a process of its own, which has nothing of the caller's open. */
#pragma once

#include "run/run.h"

/*
 * Takes a located plan. Returns once the sandbox can be entered, with its id in `ret_id`. Logs its
 * failures.
 */
int start_sandbox(struct plan *plan, const struct run_options *options, char ret_id[ID_SIZE]);
