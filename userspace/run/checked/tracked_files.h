/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Locked files that a repository tracks, such as .mcp.json. git may give one the contents that it
 * has in a commit from before the run.
 *
 * Other contents are "held back": the file stays as it was, and git is told to skip it. Otherwise
 * git would take the difference for a change by the user, and `commit -a` would revert someone's
 * work.
 *
 * The functions that return an int give 0, or -EPERM with *reason, or another negative errno.
 */
#pragma once

#include "run/checked/target.h"

struct tracked_file {
	const struct repository *repository;
	char *path;
	struct contents first;  /* at the start of the run */
	struct contents latest; /* the last that it had, also if git has removed it since */
	bool exists;
	bool held;    /* the index differs from it */
	bool skipped; /* the index has had the skip-worktree bit set for it */
};

struct tracked_files {
	const struct plan *plan;
	strings *tips; /* for each of the plan's repositories */
	VEC(struct tracked_file) files;
};

/* Notes which commits the repositories have. Call it before the command starts. */
void tracked_files_init(struct tracked_files *tracked, const struct plan *plan);
void tracked_files_clear(struct tracked_files *tracked);

/* Removes the file, if git has its contents. */
int tracked_file_remove(struct tracked_files *tracked, const struct repository *repository,
                        const struct target *target, char **reason);

/* Writes the file, or holds the contents back. */
int tracked_file_write(struct tracked_files *tracked, const struct repository *repository,
                       const struct target *target, const struct contents *contents, char **reason);

/* Notes that git is about to be refused a change to this file. */
void tracked_file_hold(struct tracked_files *tracked, const struct repository *repository,
                       const char *path);

/* Whether any index has to be changed before git puts it in place. */
bool tracked_files_want_index(const struct tracked_files *tracked);

/* Sets and clears skip-worktree bits in `lock`, which git is about to rename to `index`. */
int tracked_files_update_index(struct tracked_files *tracked, const struct target *lock);

/* Appends a line for each file that has changed or is held back. */
void tracked_files_describe(const struct tracked_files *tracked, strings *notes);
