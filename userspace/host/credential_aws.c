// SPDX-License-Identifier: GPL-2.0-only
/* Reads AWS keys in the three forms that AWS's own tools give them. */

#include "host/credentials.h"

#include <jansson.h>
#include <time.h>

/* Keys are fetched again this long before they expire, but no more often than the second value. */
#define EXPIRY_MARGIN_MS 300000
#define MIN_LIFETIME_MS 10000

static int join(const char *id, const char *secret, const char *token, char **ret, char **cause)
{
	const char *parts[] = {id, secret, token && *token ? token : NULL};

	if (!id || !*id || !secret || !*secret)
		return fail(cause, EINVAL, "its source lacks the key's id or the secret key");
	for (size_t i = 0; i < ELEMENTS(parts); i++)
		if (parts[i] && strchr(parts[i], ' '))
			return fail(cause, EINVAL, "an AWS key has a space inside");
	*ret = xformat("%s %s%s%s", id, secret, parts[2] ? " " : "", parts[2] ?: "");
	return 0;
}

/* Returns when to fetch keys again that expire at an RFC 3339 time, or 0 if that is no time. */
static uint64_t renewal_time(const char *text)
{
	uint64_t earliest = wall_clock_now() + MIN_LIFETIME_MS;
	struct tm fields = {};
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
	int64_t offset, due;

	if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &fields))
		return 0;
	offset = fields.tm_gmtoff;
	due = (timegm(&fields) - offset) * 1000 - EXPIRY_MARGIN_MS;
	return due > (int64_t)earliest ? (uint64_t)due : earliest;
}

/* This is the output of a credential_process. */
static int parse_json(const char *text, char **ret, uint64_t *ret_expires, char **cause)
{
	json_auto_t *keys = json_loads(text, 0, NULL);
	const char *expiration = json_string_value(json_object_get(keys, "Expiration"));

	if (expiration)
		*ret_expires = renewal_time(expiration);
	return join(json_string_value(json_object_get(keys, "AccessKeyId")),
	            json_string_value(json_object_get(keys, "SecretAccessKey")),
	            json_string_value(json_object_get(keys, "SessionToken")), ret, cause);
}

/* This is the format of ~/.aws/credentials. */
static int parse_profile(const char *text, const char *profile, char **ret, char **cause)
{
	static const char *const names[] = {"aws_access_key_id", "aws_secret_access_key",
	                                    "aws_session_token"};
	_cleanup_free_ char *copy = xstrdup(text), *section = xformat("[%s]", profile);
	const char *values[ELEMENTS(names)] = {};
	bool inside = false, found = false;
	char *rest = copy, *state;
	size_t size = strlen(copy);
	int r;

	while (rest) {
		char *line = strsep(&rest, "\n");
		const char *name;

		line += strspn(line, " \t");
		if (*line == '[')
			inside = startswith(line, section);
		found |= inside;
		name = strtok_r(line, " \t\r=", &state);
		for (size_t i = 0; inside && name && i < ELEMENTS(names); i++)
			if (!strcasecmp(name, names[i]))
				values[i] = strtok_r(state + strspn(state, " \t="), " \t\r", &line);
	}
	if (found)
		r = join(values[0], values[1], values[2], ret, cause);
	else
		r = fail(cause, ENOENT, "its source is not JSON, and has no profile %s", section);
	explicit_bzero(copy, size);
	return r;
}

int aws_keys_parse(const struct credential *credential, const char *text, char **ret,
                   uint64_t *ret_expires, char **cause)
{
	if (credential_text(credential, FIELD_FROM_ENV))
		return join(getenv("AWS_ACCESS_KEY_ID"), text, getenv("AWS_SESSION_TOKEN"), ret,
		            cause);
	if (text[strspn(text, " \t\r\n")] == '{')
		return parse_json(text, ret, ret_expires, cause);
	return parse_profile(text, credential_text(credential, FIELD_AWS_PROFILE) ?: "default", ret,
	                     cause);
}
