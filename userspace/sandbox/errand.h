/* SPDX-License-Identifier: GPL-2.0-only */
/* Something done outside the sandbox for a user, with that user's rights and no more. */
#pragma once

#include "base/user.h"

#define ERRAND_SECONDS 120

/* Runs in a child. Returns 0 or a negative errno, unless it executes a program. */
typedef int errand_fn(void *context);

/*
 * Returns what `errand` did, -ETIME if that took too long, or -ECHILD if a program that it executed
 * failed. With `ret_output`, collects the standard output. Nothing here logs.
 */
int errand_run(const struct user *user, errand_fn *errand, void *context, char **ret_output);

/* For errands. Makes the folder and those above it, for their owner alone. */
int errand_make_folders(const char *path);

/* For errands. Puts a whole file in place at once, and follows no link that was there. */
int errand_replace_file(int directory, const char *name, const char *text, mode_t mode);
