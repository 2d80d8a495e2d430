/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Runs git outside the sandbox, to parse what the sandbox may have written. That git has an empty
 * repository of its own, so it reads no configuration, runs no other program and fetches nothing.
 * Nothing here logs.
 */
#pragma once

#include "host/plan.h"
#include "host/run_as_user.h"

struct isolated_git {
	const struct plan *plan;
	char *program;
	char *directory; /* the empty repository, which no sandbox can reach */
	strings environment;
};

/* Returns a git that no sandbox can change, or NULL. */
char *git_find_trusted(const struct plan *plan);

/* Makes the empty repository. With a `repository`, git can read that one's objects. Returns -ENOPKG
 * if no git can be trusted. */
int isolated_git_open(const struct plan *plan, const struct repository *repository,
                      struct isolated_git *ret);
void isolated_git_clear(struct isolated_git *git);

/* Puts a copy of an index into the empty repository, with the shared parts from `own`. */
int isolated_git_set_index(const struct isolated_git *git, const char *own, const char *bytes,
                           size_t size);

/* Has git read the references of a git directory with reftables. */
int isolated_git_set_reftable(const struct isolated_git *git, const struct repository *repository,
                              const char *directory);

/* Starts git with these streams. It is killed after ten seconds. Wait for *ret with
 * user_child_wait(). */
int isolated_git_start(const struct isolated_git *git, const char *const *arguments, int input,
                       int output, struct user_child *ret);

/* Runs git on `input`, and collects its output. Returns -EBADMSG if git fails. */
int isolated_git_run(const struct isolated_git *git, const char *const *arguments,
                     const char *input, size_t input_size, char **ret, size_t *ret_size);

#define OBJECT_ID_SIZE 65 /* the digits of a SHA-256, and a NUL */

/* Computes the id that git would give an object. */
void git_object_id(bool sha256, const char *type, const char *bytes, size_t size,
                   char ret[OBJECT_ID_SIZE]);

/*
 * Computes the id of the blob that git, with core.autocrlf or the attribute eol=crlf, checks out
 * as these bytes. Returns false unless they have lines, and each ends in CRLF.
 */
bool git_crlf_blob_id(bool sha256, const char *bytes, size_t size, char ret[OBJECT_ID_SIZE]);

/* Whether a git directory keeps its references in reftables, and not in a file each. */
bool git_uses_reftable(const char *git);

/* Returns what to tell the user of a file that has been given the skip-worktree bit. */
char *git_skipped_file_note(const char *path);

/* Whether a git directory names its objects by SHA-256. */
bool git_uses_sha256(const char *git);
