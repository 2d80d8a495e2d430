/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/* Starts a thread with a small stack, for which nobody waits. Does not log. */
int thread_start_detached(void *(*function)(void *), void *context);
