/* SPDX-License-Identifier: GPL-2.0-only */
/* Prepares the secrets and the CA of a run with credentials, before its proxy starts. */
#pragma once

#include "host/plan.h"
#include "proxy/credentials/secrets.h"

/* Fits a policy's credentials and upstream to the host, and adds their rules. `tmpdir` may be NULL.
 */
void credentials_add_rules(const struct plan *plan, struct policy *policy, const char *tmpdir);

/*
 * Fetches the secrets of a compiled plan, has the CA made, and writes the trust bundle into
 * `tmpdir`. Points the NULL-terminated `environment` at the bundle, which may move its items. With
 * no credentials it does nothing. The caller hands *ret to the proxy, and later to secrets_free().
 * Logs its failures.
 */
int credentials_prepare(struct plan *plan, const char *tmpdir, strings *environment,
                        struct secrets **ret);

/*
 * Reads a credential's secret from its source, unless these rules give the sandbox a hand in that.
 * *ret_expires is as in struct secret_header. Does not log: on failure *cause says why.
 */
int credential_fetch(const struct ruleset *rules, const struct user *user,
                     const struct credential *credential, char **ret, uint64_t *ret_expires,
                     char **cause);

/* The functions below are the steps of those above that have files of their own. */

/* Reads a credential's file, and returns its real path too. Does not log. */
int credential_file_read(const struct ruleset *rules, const struct user *user,
                         const struct credential *credential, char **ret_path, char **ret,
                         size_t *ret_size, char **cause);

/*
 * Runs a credential's command as the user, unless the sandbox could have changed it, and returns
 * what it prints. Returns -EIO if it has run and failed. Does not log.
 */
int credential_command_run(const struct ruleset *rules, const struct user *user,
                           const entries *words, char **ret, size_t *ret_size, char **cause);

/* Whether the sandbox has no way to change the command. */
bool credential_command_is_safe(const struct ruleset *rules, const struct user *user,
                                const entries *words);

/*
 * Turns what an AWS credential's source holds into the text that sigv4_sign() takes. Sets
 * *ret_expires only if the source says when the keys expire. Does not log.
 */
int aws_keys_parse(const struct credential *credential, const char *text, char **ret,
                   uint64_t *ret_expires, char **cause);

/*
 * Has a proxy of `user` make a CA, and finds the roots that the proxy is to trust. Appends the real
 * paths of their files to `seen`. Logs its failures.
 */
int trust_make_ca(struct plan *plan, const struct user *user, strings *seen,
                  struct secrets *secrets);

/*
 * Has the run's CA made, finds the roots that the proxy is to trust, and writes the trust bundle
 * into `tmpdir`. Appends the variables that point to the bundle to `out`. Logs its failures.
 */
int trust_prepare(struct plan *plan, const char *tmpdir, char *const *environment,
                  struct secrets *secrets, strings *out);

/*
 * Fills in the NULL-terminated arguments and environment of a command that is to run outside the
 * sandbox, unless the sandbox could have changed it. Does not log: on failure *cause says why.
 */
int outside_command_prepare(const struct ruleset *rules, const struct user *user,
                            const entries *words, strings *arguments, strings *environment,
                            char **cause);
