/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a user has decided once for all runs in a project: the saved grants, and which .cordon.yaml
 * is trusted. Each project has one file in cordon's state directory, which no sandbox can write.
 * These functions take a plan whose project has been found, and log their failures.
 */
#pragma once

#include "host/plan.h"
#include "policy/model/widening.h"

#define PROJECT_POLICY ".cordon.yaml" /* in {root} */

struct project_settings {
	widening_entries grants;
	char *trusted; /* the SHA-256 of PROJECT_POLICY in hexadecimal, or NULL */
};

/* Whether the sandbox's user is the caller. One user's settings never widen root's runs as another.
 */
bool project_settings_apply_to(const struct plan *plan);

/* Fills a zeroed struct, which stays empty if nothing is saved. */
int project_settings_read(const struct plan *plan, struct project_settings *out);
void project_settings_clear(struct project_settings *settings);

/* These three return -EALREADY, without a word, if they would change nothing. */
int project_settings_add_grants(const struct plan *plan, const widening_entries *grants);
int project_settings_remove_grants(const struct plan *plan, const widening_entries *grants);

/* Trusts this text as the project's policy. With NULL, none is trusted. */
int project_settings_trust(const struct plan *plan, const char *text, size_t size);

/* Reads the project's policy. Returns -ENOENT, without a word, if there is none. */
int project_policy_read(const struct plan *plan, char **ret, size_t *ret_size);

/* Merges the text of the project's policy. It may include names, but no file: that is not hashed.
 */
int project_policy_load(const struct plan *plan, struct policy *policy, const char *text,
                        size_t size);

/* Merges the trusted policy and then the saved grants into the plan's written policy. */
int project_settings_merge(struct plan *plan, bool quiet);
