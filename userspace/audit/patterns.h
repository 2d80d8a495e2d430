/* SPDX-License-Identifier: GPL-2.0-only */
/* Patterns for names that will be different in the next run. */
#pragma once

#include "base/util.h"

/* Returns the pattern for a path, with a wildcard for each byte that a policy cannot hold. */
char *pattern_from_path(const char *path);

/* Returns the pattern with * for each run of at least `digits` digits in its last name. */
char *pattern_wildcard_numbers(const char *pattern, size_t digits);

/* Returns a pattern for a temporary file. `renamed_to` is its final name, or NULL. */
char *pattern_for_temporary_file(const char *pattern, const char *renamed_to);

/*
 * If the last name is that of another file with a temporary suffix, as in notes.txt.tmp.414 or
 * state.json.lock, returns a pattern for both files. Otherwise NULL.
 */
char *pattern_for_replacement(const char *pattern);

/* Returns a pattern if the last name seems to hold a pid, a time or random letters, or else NULL.
 */
char *pattern_for_varying_name(const char *pattern);
