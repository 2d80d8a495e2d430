/* SPDX-License-Identifier: GPL-2.0-only */
/* The threads that receive calls and answer them. */
#pragma once

#include "gate/call.h"

/* Starts the first threads. Returns 0 or a negative errno. */
int workers_start(void);

/* A handler calls this before it waits for the sandbox. Another thread then serves that. */
void workers_prepare_to_wait(struct call *call);

/*
 * A handler calls this before it makes a call that may wait for long, such as connect(). Another
 * thread then serves the sandbox, and this one is interrupted regularly: see call_must_retry().
 */
void workers_prepare_to_block(struct call *call);

/* Stops those interruptions, which must not reach call_return_fd(). */
void workers_end_blocking(struct call *call);

/* Starts one more thread if all have been stuck since the last call, as on a slow file system. */
void workers_check_progress(void);
