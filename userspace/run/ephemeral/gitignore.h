/* SPDX-License-Identifier: GPL-2.0-only */
/* Matches paths against the patterns of gitignore(5). Paths start at the top of the worktree. */
#pragma once

#include "base/util.h"

struct ignore_rule {
	strings names; /* the pattern, split at its slashes */
	size_t skip;   /* the length of its file's directory, with the slash */
	bool negated, directories_only;
};

/* Later rules win over earlier ones. */
typedef VEC(struct ignore_rule) ignore_rules;

/* Appends a file's patterns. `skip` is as in struct ignore_rule. */
void ignore_rules_add(ignore_rules *rules, const char *text, size_t skip);

/* The path must lie beneath the directory of each rule. Its parents are not looked at. */
bool ignore_rules_match(const ignore_rules *rules, const char *path, bool is_directory);

/* Drops all rules but the first `count`. With 0, frees the list. */
void ignore_rules_truncate(ignore_rules *rules, size_t count);
