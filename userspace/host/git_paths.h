/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the paths through which a sandbox could make git, outside, run a program. */
#pragma once

#include "host/plan.h"

/* The first byte of a record. The rest is an absolute path, or for an error its message. */
enum git_record {
	GIT_RECORD_HOOK = 'h',
	GIT_RECORD_HUSKY_8 = '8', /* a hooks directory that husky 8 rewrites at each install */
	GIT_RECORD_CONFIG = 'c',  /* a configuration file, or a program that one names */
	GIT_RECORD_POINTER = 'p', /* the same, for a file that git itself makes and removes */
	GIT_RECORD_TRACKED = 't', /* a file with a hidden name, whose contents git has */
	GIT_RECORD_ERROR = 'e',

	/* These come in this order for each repository, the last only if it is true. */
	GIT_RECORD_ROOT = 'R',
	GIT_RECORD_GIT = 'G',
	GIT_RECORD_OWN = 'O',
	GIT_RECORD_HAS_GITLINKS = 'L',
};

/*
 * Writes NUL-terminated records, so that it can run in a child that has only the user's rights.
 * After an error record the list is incomplete. Without `locks`, it lists only the repositories and
 * their tracked files. Does not log.
 */
void git_paths_find(const struct plan *plan, bool locks, FILE *out);
