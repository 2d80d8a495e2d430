/* SPDX-License-Identifier: GPL-2.0-only */
/* The part of struct changes that concerns the project's repository. These log their failures. */
#pragma once

#include "run/ephemeral/changes.h"

/* In the private repository: the directory with a pack of the new objects. */
#define VERIFIED_OBJECTS "verified"

/* Finds the references that have changed, verifies their objects, and makes the next index. */
int commits_find(struct changes *changes);

/* Whether the worktree is to be at another commit, so that the next index replaces the host's. */
bool commits_move_worktree(const struct changes *changes);

void ref_change_clear(struct ref_change *ref);

/* Writes the changed references and their objects as a bundle. The caller checks the stream. */
int commits_write_bundle(const struct changes *changes, FILE *out);

/* Returns the directory with the worktree's own HEAD and index, or NULL. Does not log. */
char *git_own_directory(const struct scope *scope);
