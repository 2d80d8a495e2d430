/* SPDX-License-Identifier: GPL-2.0-only */
/* The entries under `credentials`: where a secret comes from, and where it may go. */
#pragma once

#include "policy/model/policy.h"

#define MAX_CREDENTIALS 64
#define MAX_CREDENTIAL_NAME 63
#define CREDENTIAL_NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* Inside the sandbox, a credential's variable holds this prefix and the credential's name. */
#define PLACEHOLDER_PREFIX "cordon-stand-in-"

/* Marks where the secret goes in a header's template. */
#define SECRET_MARK "{secret}"

/* The bytes that a method or a header's name may hold (RFC 9110, 5.6.2). */
#define HTTP_TOKEN_BYTES                                                                           \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

/* Checks a value, and adds it to one of the credential's fields. */
int credential_add(struct credential *credential, enum field field, const char *text,
                   struct origin origin, char **error);

/* Checks the policy's last credential as a whole, and denies its source file. */
int credential_finish(struct policy *policy, const struct origin *origin, char **error);

/* Checks that an attached policy's credentials need nothing that only `run` can do. */
int credentials_check_for_daemon(const struct policy *policy, char **error);

struct credential credential_copy(const struct credential *credential);
void credential_clear(struct credential *credential);

/* Returns the value of a single-valued field, or NULL. */
static inline const char *credential_text(const struct credential *credential, enum field field)
{
	return credential->fields[field].count ? credential->fields[field].items[0].text : NULL;
}

/* Whether a field is `true`. */
static inline bool credential_flag(const struct credential *credential, enum field field)
{
	return streq(credential_text(credential, field) ?: "", "true");
}

static inline bool credential_is_aws(const struct credential *credential)
{
	return credential->fields[FIELD_AWS_SERVICE].count;
}

/* Returns what stands for the secret inside the sandbox. */
char *credential_placeholder(const struct credential *credential);

/* Removes the variables that secrets come from, and sets the placeholders. */
void credentials_mask_environment(const struct policy *policy, strings *environment);

/* Parses an entry of a credential's `hosts`. With no port it means 443. */
void credential_host(const struct entry *entry, struct destination *ret);

/* Whether servers answer this HTTP method with a copy of the request. */
bool method_echoes(const char *method);

/* Whether the credential sends no secret, and only limits its hosts to the listed requests. */
bool credential_only_limits(const struct credential *credential);
