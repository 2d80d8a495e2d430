// SPDX-License-Identifier: GPL-2.0-only

#include "policy/model/credential.h"

#include "base/text.h"
#include "policy/model/limits.h"
#include "policy/model/path_pattern.h"
#include <ctype.h>
#include <regex.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define MAX_VALUES 1024
#define MAX_REGEX 128

static bool has_control(const char *text)
{
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			return true;
	return false;
}

static int check_file(const char *text, char **cause)
{
	int r = pattern_check(text, false, cause);

	if (r >= 0 && (strpbrk(text, "*?") || endswith(text, "/")))
		return fail(cause, EINVAL,
		            "a secret comes from one file; name it with no wildcard");
	return r;
}

static int check_host(const char *text, char **cause)
{
	struct destination destination;
	int r = destination_parse(text, false, &destination, cause);

	if (r < 0)
		return r;
	if (destination.type != DESTINATION_NAME)
		return fail(cause, EINVAL,
		            "'%s' is reached directly, not through the proxy; use a host name",
		            text);
	if (streq(destination.name, "*"))
		return fail(cause, EINVAL,
		            "that would give the secret to everyone; name its hosts");
	if (destination.port_given && destination.ports[0].first <= 80 &&
	    destination.ports[0].last >= 80)
		return fail(
			cause, EINVAL,
			"a secret goes only over TLS, so not to port 80; drop the port for 443");
	return 0;
}

/* No message repeats the value, in case someone has pasted the secret itself. */
static int check_header(const char *text, char **cause)
{
	static const char *const reserved[] = {
		"host", "content-length", "content-encoding", "transfer-encoding", "connection",
		"te",   "keep-alive",     "proxy-connection", "upgrade",           "expect",
		NULL};
	size_t length = strspn(text, HTTP_TOKEN_BYTES);

	if (!length || text[length] != ':' || !strstr(text, SECRET_MARK) || has_control(text))
		return fail(cause, EINVAL,
		            "a header is one line with " SECRET_MARK
		            " in it, as in \"Authorization: Bearer " SECRET_MARK "\"");
	for (const char *const *name = reserved; *name; name++)
		if (strlen(*name) == length && !strncasecmp(text, *name, length))
			return fail(cause, EINVAL,
			            "the header %s steers the request itself; use another", *name);
	return 0;
}

static int check_glob(const char *glob, char **cause)
{
	for (const char *at = glob; *at; at++) {
		if (*at <= ' ' || *at > '~' || strchr("?#[]{}\\", *at))
			return fail(
				cause, EINVAL,
				"'%s' cannot match; the wildcards are * and **, other odd bytes "
				"are written %%XX, and a query is not looked at",
				glob);
		if (startswith(at, "**") &&
		    ((at > glob && at[-1] != '/') || (at[2] && at[2] != '/')))
			return fail(cause, EINVAL,
			            "** stands alone between slashes, as in acme/**");
	}
	return 0;
}

static int check_request(const char *text, char **cause)
{
	size_t length = text[0] == '*' ? 1 : strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
	_cleanup_free_ char *method = xstrndup(text, length);

	if (!length || !startswith(text + length, " /"))
		return fail(cause, EINVAL,
		            "'%s' is no request; write a method in capitals or *, and then a path, "
		            "as in \"GET /repos/acme/**\"",
		            text);
	if (method_echoes(method))
		return fail(cause, EINVAL, "%s would echo the secret; remove the entry", method);
	return check_glob(text + length + 1, cause);
}

static int check_graphql(const char *text, char **cause)
{
	const char *field = startswith(text, "query ") ?: startswith(text, "mutation ");

	if (!field || !*field || field[strspn(field, LETTERS_AND_DIGITS "_*")])
		return fail(cause, EINVAL,
		            "'%s' is no operation; write query or mutation, and then a top-level "
		            "field, as in \"mutation createPullRequest\"",
		            text);
	return 0;
}

static int check_regex(const char *text, char **cause)
{
	regex_t regex;

	/* Counted repeats and back-references can take regcomp() or regexec() without end. */
	if (strlen(text) > MAX_REGEX || strpbrk(text, "{\\") ||
	    regcomp(&regex, text, REG_EXTENDED | REG_NOSUB) != 0)
		return fail(cause, EINVAL,
		            "expected an extended regular expression of up to %d bytes, with no { "
		            "or \\",
		            MAX_REGEX);
	regfree(&regex);
	return 0;
}

static int check_field(enum field field, const char *text, char **cause)
{
	uint64_t milliseconds;

	if (!*text && field != FIELD_FROM_COMMAND)
		return fail(cause, EINVAL, "a value is empty; remove it");
	switch (field) {
	case FIELD_NAME:
		if (text[strspn(text, CREDENTIAL_NAME_BYTES)] || strlen(text) > MAX_CREDENTIAL_NAME)
			return fail(
				cause, EINVAL,
				"a credential's name is up to %d letters, digits, -, _ and dots",
				MAX_CREDENTIAL_NAME);
		return 0;
	case FIELD_FROM_SYSTEMD:
	case FIELD_COPY_DIRECTORY:
		if (text[strspn(text, CREDENTIAL_NAME_BYTES)] || !text[strspn(text, ".")])
			return fail(cause, EINVAL,
			            "'%s' is no plain name; use letters, digits, -, _ and dots",
			            text);
		return 0;
	case FIELD_OPTIONAL:
	case FIELD_COPY_LINKS:
		if (!streq(text, "true") && !streq(text, "false"))
			return fail(cause, EINVAL, "unknown value '%s'; use true or false", text);
		return 0;
	case FIELD_UNLESS_MATCHES:
		return check_regex(text, cause);
	case FIELD_GATEWAY:
	case FIELD_COPY_VARIABLE:
	case FIELD_FROM_ENV:
	case FIELD_ENV:
		if (text[strspn(text, LETTERS_AND_DIGITS "_")])
			return fail(cause, EINVAL,
			            "expected a variable's bare name, as in GITHUB_TOKEN");
		return 0;
	case FIELD_UNLESS_FILE:
	case FIELD_FROM_FILE:
		return check_file(text, cause);
	case FIELD_HOSTS:
		return check_host(text, cause);
	case FIELD_HEADER:
		return check_header(text, cause);
	case FIELD_BASIC:
		if (strchr(text, ':') || has_control(text))
			return fail(cause, EINVAL,
			            "basic takes only the user name; the secret is the password");
		return 0;
	case FIELD_REQUESTS:
		return check_request(text, cause);
	case FIELD_GRAPHQL:
		return check_graphql(text, cause);
	case FIELD_REFRESH:
		if (!duration_parse(text, &milliseconds) || !milliseconds)
			return fail(cause, EINVAL, "'%s' is no duration; write one as in 30m",
			            text);
		return 0;
	case FIELD_AWS_SERVICE:
	case FIELD_AWS_REGION:
		if (text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-")] ||
		    strlen(text) > 64)
			return fail(cause, EINVAL,
			            "'%s' is not a name of AWS's, such as s3 or eu-west-1", text);
		return 0;
	case FIELD_REPOS:
		if (text[0] == '/' || endswith(text, "/") || strchr(text, ':'))
			return fail(cause, EINVAL,
			            "'%s' is no repository; write its path alone, as in acme/app",
			            text);
		return check_glob(text, cause);
	case FIELD_PUSH:
		if (text[0] == '/' || endswith(text, "/") || startswith(text, "refs/"))
			return fail(cause, EINVAL,
			            "'%s' is no branch; write it without refs/heads/, as in "
			            "\"agent/*\". Only branches can be pushed",
			            text);
		return check_glob(text, cause);
	default:
		return 0;
	}
}

int credential_add(struct credential *credential, enum field field, const char *text,
                   struct origin origin, char **error)
{
	_cleanup_free_ char *cause = NULL;

	if (check_field(field, text, &cause) < 0)
		return fail_at(error, &origin, "%s", cause);
	if (credential->fields[field].count == MAX_VALUES)
		return fail_at(error, &origin, "more than %d entries, which is the limit",
		               MAX_VALUES);
	vec_push(&credential->fields[field], {.text = xstrdup(text), .origin = origin});
	return 0;
}

/* Whether the credential's oauth.url is https://HOST/PATH, with one of its hosts. */
static bool has_oauth_host(const struct credential *credential)
{
	const char *rest = startswith(credential_text(credential, FIELD_OAUTH_URL), "https://");

	for_each(host, &credential->fields[FIELD_HOSTS])
		if (rest && startswith(startswith(rest, host->text) ?: "", "/"))
			return true;
	return false;
}

/* Checks the keys with which a policy lends whatever login its user has. */
static const char *find_login_mistake(const struct credential *credential)
{
	const entries *fields = credential->fields;
	bool has_file = fields[FIELD_FROM_FILE].count, has_member = fields[FIELD_FROM_MEMBER].count;
	bool copies = fields[FIELD_COPY_VARIABLE].count, refreshes = fields[FIELD_OAUTH_URL].count;

	if (credential->is_optional && !has_file && !fields[FIELD_FROM_ENV].count)
		return "only a secret from a variable or a file can be optional";
	if (fields[FIELD_UNLESS_FILE].count != fields[FIELD_UNLESS_MATCHES].count ||
	    (fields[FIELD_UNLESS_FILE].count && !credential->is_optional))
		return "unless needs 'file:' and 'matches:', and the credential 'optional: true'";
	if (has_member && credential_is_aws(credential))
		return "aws finds its keys by itself; remove 'member:'";
	if (!copies && (fields[FIELD_COPY_DIRECTORY].count || fields[FIELD_COPY_LINKS].count))
		return "copy needs the variable that tells the program where it is; add "
		       "'variable:'";
	if (refreshes != !!fields[FIELD_OAUTH_REFRESH_TOKEN].count ||
	    (!refreshes &&
	     (fields[FIELD_OAUTH_ID_TOKEN].count || fields[FIELD_OAUTH_EXPIRES].count)))
		return "oauth needs 'url:' and 'refresh:'";
	if ((copies || refreshes) && !(has_file && has_member))
		return "copy and oauth are for a JSON file; write 'from:' with 'file:' and "
		       "'member:'";
	if (refreshes && !has_oauth_host(credential))
		return "oauth.url is https://HOST/PATH, with a HOST that 'hosts:' spells in the "
		       "same way";
	return NULL;
}

bool credential_only_limits(const struct credential *credential)
{
	for (int field = 0; field < FIELDS; field++)
		if (credential->fields[field].count && field != FIELD_NAME &&
		    field != FIELD_HOSTS && field != FIELD_REQUESTS)
			return false;
	return credential->fields[FIELD_HOSTS].count && credential->has_requests &&
	       !credential->has_git && !credential->has_graphql;
}

static const char *find_mistake(const struct credential *credential)
{
	const entries *fields = credential->fields;
	const char *program = credential_text(credential, FIELD_FROM_COMMAND);
	bool is_aws = credential_is_aws(credential);

	if (!fields[FIELD_NAME].count)
		return "a credential needs a name; add 'name:'";
	if (credential_only_limits(credential))
		return NULL;
	if (fields[FIELD_FROM_ENV].count + fields[FIELD_FROM_FILE].count +
	            fields[FIELD_FROM_SYSTEMD].count + !!program !=
	    1)
		return "a credential has one source; write 'from:' with one of env, file, "
		       "command and systemd";
	if (program && (!*program || (strchr(program, ' ') && !strchr("/~.", program[0]))))
		return "a command is a list of words, as in [gh, auth, token]";
	if (!fields[FIELD_HOSTS].count)
		return "a credential needs the hosts that it is for; add 'hosts:'";
	if (!is_aws && (fields[FIELD_AWS_REGION].count || fields[FIELD_AWS_PROFILE].count))
		return "aws needs the services that it may sign for; add 'service:'";
	if (fields[FIELD_HEADER].count + fields[FIELD_BASIC].count + is_aws != 1)
		return "a credential is sent in one way; write either 'header:' or 'basic:', or "
		       "'aws:'";
	if (is_aws && (credential->has_git || credential->has_graphql))
		return "aws goes with neither git nor graphql; limit it with 'requests:'";
	if (fields[FIELD_REFRESH].count && !program)
		return "refresh runs a command again; remove it, as a file is read whenever it is "
		       "used";
	if (credential->has_graphql && !fields[FIELD_GRAPHQL].count)
		return "graphql has no value; list some operations, or remove the key";
	if (credential->has_git && !fields[FIELD_REPOS].count)
		return "git needs its repositories; add 'repos:'";
	return find_login_mistake(credential);
}

int credential_finish(struct policy *policy, const struct origin *origin, char **error)
{
	struct credential *last = &policy->credentials.items[policy->credentials.count - 1];
	const char *name = credential_text(last, FIELD_NAME), *mistake;

	last->is_optional = credential_flag(last, FIELD_OPTIONAL);
	mistake = find_mistake(last);
	if (mistake)
		return fail_at(error, origin, "%s", mistake);
	if (policy->credentials.count > MAX_CREDENTIALS)
		return fail_at(error, origin, "more than %d credentials, which is the limit",
		               MAX_CREDENTIALS);
	for (const struct credential *other = policy->credentials.items; other < last; other++) {
		const struct entry *taken = other->fields[FIELD_NAME].items;

		if (streq(taken->text, name))
			return fail_at(error, origin,
			               "%s:%u has a credential called '%s' too; rename one",
			               taken->origin.file, taken->origin.line, name);
	}
	/* credentials_select() denies this one's file if the user has it. */
	if (last->is_optional)
		return 0;
	for_each(file, &last->fields[FIELD_FROM_FILE]) {
		_cleanup_free_ char *kin = xformat("%s*", file->text);
		/* A refresh saves the file by way of a temporary one beside it. */
		const char *text = last->fields[FIELD_OAUTH_URL].count ? kin : file->text;

		/* The output of `cordon check` has this entry already, and may be loaded again. */
		for_each(denied, &policy->lists[PATH_DENY])
			if (streq(denied->text, text))
				return 0;
		return policy_add(policy, PATH_DENY, text, file->origin, error);
	}
	return 0;
}

int credentials_check_for_daemon(const struct policy *policy, char **error)
{
	static const enum field of_runs[] = {FIELD_ENV, FIELD_GATEWAY};

	for_each(credential, &policy->credentials) {
		const struct origin *origin = &credential->fields[FIELD_NAME].items->origin;

		if (policy->guard)
			return fail_at(error, origin,
			               "a guard has no proxy to add secrets; use 'default: deny'");
		if (!credential->fields[FIELD_FROM_SYSTEMD].count)
			return fail_at(error, origin,
			               "only `cordon run` can read this source; the daemon takes "
			               "'from: {systemd: NAME}'");
		for (size_t i = 0; i < ELEMENTS(of_runs); i++)
			for_each(entry, &credential->fields[of_runs[i]])
				return fail_at(
					error, &entry->origin,
					"only `cordon run` can set variables; use Environment= "
					"in the unit");
	}
	return 0;
}

struct credential credential_copy(const struct credential *credential)
{
	struct credential copy = *credential;

	for (int field = 0; field < FIELDS; field++) {
		copy.fields[field] = (entries){};
		for_each(entry, &credential->fields[field])
			vec_push(&copy.fields[field],
			         {.text = xstrdup(entry->text), .origin = entry->origin});
	}
	return copy;
}

void credential_clear(struct credential *credential)
{
	for (int field = 0; field < FIELDS; field++) {
		for_each(entry, &credential->fields[field])
			free(entry->text);
		free(credential->fields[field].items);
	}
}

/* An AWS client does not start without keys, or with a profile whose file is denied. */
static void mask_aws(const char *placeholder, strings *environment)
{
	static const char *const dropped[] = {"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN",
	                                      "AWS_PROFILE", "AWS_DEFAULT_PROFILE",
	                                      "AWS_CREDENTIAL_EXPIRATION"};

	for (size_t i = 0; i < ELEMENTS(dropped); i++)
		variable_set(environment, dropped[i], NULL);
	variable_set(environment, "AWS_ACCESS_KEY_ID", placeholder);
	variable_set(environment, "AWS_SECRET_ACCESS_KEY", placeholder);
}

char *credential_placeholder(const struct credential *credential)
{
	return xformat(PLACEHOLDER_PREFIX "%s", credential_text(credential, FIELD_NAME));
}

void credentials_mask_environment(const struct policy *policy, strings *environment)
{
	for_each(credential, &policy->credentials)
		for_each(source, &credential->fields[FIELD_FROM_ENV])
			variable_set(environment, source->text, NULL);
	for_each(credential, &policy->credentials) {
		_cleanup_free_ char *placeholder = credential_placeholder(credential);

		for_each(variable, &credential->fields[FIELD_ENV])
			variable_set(environment, variable->text, placeholder);
		if (credential_is_aws(credential))
			mask_aws(placeholder, environment);
		if (credential->fields[FIELD_AWS_REGION].count == 1) {
			const char *region = credential_text(credential, FIELD_AWS_REGION);

			variable_set(environment, "AWS_REGION", region);
			variable_set(environment, "AWS_DEFAULT_REGION", region);
		}
	}
}

void credential_host(const struct entry *entry, struct destination *ret)
{
	_cleanup_free_ char *cause = NULL;

	/* credential_add() has checked the entry, so parsing succeeds. */
	*ret = (struct destination){};
	if (destination_parse(entry->text, false, ret, &cause) >= 0 && !ret->port_given) {
		ret->ports[0] = (struct ports){.first = 443, .last = 443};
		ret->port_ranges = 1;
	}
}

bool method_echoes(const char *method)
{
	return !strcasecmp(method, "TRACE") || !strcasecmp(method, "TRACK");
}
