/* SPDX-License-Identifier: GPL-2.0-only */
/* Where the parts of a git repository lie. git is not run, and nothing here logs. */
#pragma once

#include "policy/resolve/ruleset.h"

struct repository {
	char *root; /* the top of the worktree */
	char *git;  /* the directory with the objects, hooks and configuration */
	char *own;  /* the one with this worktree's HEAD and index; the same unless it is linked */
	bool has_gitlinks;
};

typedef VEC(struct repository) repository_list;

/* Returns the worktree that a directory in worktrees/ belongs to, by its gitdir file, or NULL. */
char *linked_worktree_root(const char *own);

/* Appends linked_worktree_root() of each linked worktree of a repository. */
void linked_worktrees_list(const char *git, strings *out);

/* Whether the rules in force keep the sandbox from all in a git directory that could name a
 * program. */
bool git_directory_is_locked(const struct ruleset *ruleset, const char *git);

/* Finds the git directories of the worktree at `root`, as git would. Returns false if it has none.
 */
bool repository_find(const char *root, struct repository *ret);
/* Whether an earlier repository of the list has this one's git directory in its own, as with a
 * submodule. */
bool repository_is_part_of_another(const repository_list *list,
                                   const struct repository *repository);

void repository_clear(struct repository *repository);
void repository_list_clear(repository_list *list);
