/* SPDX-License-Identifier: GPL-2.0-only */
/* Other processes, by pidfd, so that a number that is used again means nothing. Nothing here logs.
 */
#pragma once

#include "base/util.h"

int process_open(pid_t pid);
int process_signal(int pidfd, int signal);

/* -ESRCH once it has been reaped, -EBADF if this is no pidfd. */
pid_t process_id(int pidfd);

/* A file in its /proc directory. */
int process_read(int pidfd, const char *name, char **ret);

/* From the root of the cgroup v2 hierarchy. */
int process_cgroup(int pidfd, char **ret);

/* In text made of lines like "Key: value" or "key value": what follows `key` and any blanks, or
 * NULL. */
const char *field_of(const char *text, const char *key);

/* That as a number, or 0. */
uint64_t number_of(const char *text, const char *key);

/* In milliseconds. It stands still while the host sleeps. */
uint64_t monotonic_now(void);
