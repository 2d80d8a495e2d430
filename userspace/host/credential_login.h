/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Logins that a program keeps in a JSON file. A member of such a file is named by its keys, with
 * dots between them. The sandbox gets a copy of the file with placeholders, and the tokens from an
 * OAuth refresh go into the real one. Nothing here logs: on failure *cause says why.
 */
#pragma once

#include "host/plan.h"
#include "policy/model/credential.h"

#define MAX_LOGIN_FILE (1 << 20)

/* Returns a copy of a member of a JSON text. NULL if it is absent, empty or not a string. */
char *login_member(const char *text, const char *member);

/*
 * Writes the copy of a credential's file, with placeholders for the tokens of every credential that
 * has this file. Returns the directory that the credential's variable is to name.
 */
int login_write_copy(const struct plan *plan, const struct credential *credential,
                     const char *tmpdir, char **ret, char **cause);

/*
 * Reads the refresh token from the credential's file. Until *ret_lock is closed, every other such
 * call fails with -EBUSY. The caller must have only the user's rights.
 */
int login_read_refresh_token(const struct ruleset *rules, const struct user *user,
                             const struct credential *credential, char **ret, int *ret_lock,
                             char **cause);

/*
 * Saves the tokens in a server's answer to a refresh. Returns the answer for the sandbox, which has
 * placeholders. The caller must have only the user's rights.
 */
int login_save_tokens(const struct ruleset *rules, const struct user *user,
                      const struct credential *credential, const char *answer, char **ret,
                      char **cause);
