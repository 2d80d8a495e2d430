// SPDX-License-Identifier: GPL-2.0-only

#include "host/credentials.h"

#include "base/file.h"
#include "host/credential_login.h"
#include "host/credential_select.h"
#include "host/credential_slice.h"
#include "host/credential_ssh.h"
#include "host/read_as_user.h"
#include "policy/model/limits.h"
#include "policy/model/ssh.h"
#include "policy/resolve/caller_proxy.h"
#include "policy/resolve/decide.h"
#include "policy/resolve/pattern.h"

/* A shorter secret turns up in other variables by chance, so it is not searched for. */
#define MIN_SEARCHED_SECRET 8

static int read_variable(const char *name, char **ret, size_t *ret_size, char **cause)
{
	const char *value = getenv(name);

	if (!value && getenv("SUDO_UID"))
		return fail(cause, ENOENT,
		            "%s is not set; pass it on with `sudo --preserve-env=%s`", name, name);
	if (!value)
		return fail(cause, ENOENT, "%s is not set", name);
	*ret = xstrdup(value);
	*ret_size = strlen(value);
	return 0;
}

static size_t source_limit(const struct credential *credential)
{
	return credential->fields[FIELD_FROM_MEMBER].count ? MAX_LOGIN_FILE : MAX_SECRET;
}

/* systemd puts a service's credentials into a directory that only that service's user can read. */
static int read_from_systemd(const struct credential *credential, char **ret, size_t *ret_size,
                             char **cause)
{
	const char *name = credential_text(credential, FIELD_FROM_SYSTEMD);
	const char *directory = getenv("CREDENTIALS_DIRECTORY");
	_cleanup_free_ char *path = directory ? path_absolute(directory, name) : NULL;
	int r = path ? file_read(path, source_limit(credential), ret, ret_size) : -ENOENT;

	if (r == -ENOENT)
		return fail(cause, r,
		            "systemd has not passed %s; add LoadCredential=%s to the service "
		            "that runs cordon, and restart it",
		            name, name);
	return r < 0 ? fail(cause, r, "cannot read %s: %m", path) : 0;
}

int credential_file_read(const struct ruleset *rules, const struct user *user,
                         const struct credential *credential, char **ret_path, char **ret,
                         size_t *ret_size, char **cause)
{
	const char *text = credential_text(credential, FIELD_FROM_FILE);
	_cleanup_free_ char *pattern = pattern_expand(text, rules->scope);
	_cleanup_free_ char *path = NULL, *real = NULL, *trusted = NULL;
	int r;

	if (!pattern)
		return fail(cause, ENOENT, "%s stands for nothing here", text);
	path = pattern_unescape(pattern, strlen(pattern));
	/* By making a link, a sandbox could choose which file the next run sends as its secret. */
	real = path_resolve(path, NULL, NULL);
	trusted = path_resolve(path, ruleset_trusts_link, (void *)rules);
	if (!streq(real, trusted))
		return fail(cause, ELOOP,
		            "%s leads through a symbolic link that a sandbox could have made, or "
		            "another user did; name the real place",
		            path);
	if (decide_file(rules, real, false).allowed)
		return fail(cause, EPERM, "an except entry lets the sandbox read %s; remove it",
		            path);

	r = read_file_as_user(user, real, source_limit(credential), ret, ret_size);
	if (r == -EFBIG)
		return fail(cause, r, "%s is longer than %zu KiB, which is the limit", path,
		            source_limit(credential) >> 10);
	if (r == -EBADFD)
		return fail(cause, r, "%s is not a regular file", path);
	if (r < 0)
		return fail(cause, r, "cannot read %s as %s: %m", path, user->name);
	*ret_path = TAKE_PTR(real);
	return 0;
}

static int read_source(const struct ruleset *rules, const struct user *user,
                       const struct credential *credential, char **ret, size_t *ret_size,
                       char **cause)
{
	const char *variable = credential_text(credential, FIELD_FROM_ENV);
	_cleanup_free_ char *path = NULL;

	if (variable)
		return read_variable(variable, ret, ret_size, cause);
	if (credential->fields[FIELD_FROM_FILE].count)
		return credential_file_read(rules, user, credential, &path, ret, ret_size, cause);
	if (credential->fields[FIELD_FROM_SYSTEMD].count)
		return read_from_systemd(credential, ret, ret_size, cause);
	return credential_command_run(rules, user, &credential->fields[FIELD_FROM_COMMAND], ret,
	                              ret_size, cause);
}

static const char *source_name(const struct credential *credential)
{
	enum field field = FIELD_FROM_ENV;

	while (!credential->fields[field].count)
		field++;
	return credential_text(credential, field);
}

int credential_fetch(const struct ruleset *rules, const struct user *user,
                     const struct credential *credential, char **ret, uint64_t *ret_expires,
                     char **cause)
{
	const char *refresh = credential_text(credential, FIELD_REFRESH), *fault;
	const char *member = credential_text(credential, FIELD_FROM_MEMBER);
	_cleanup_(secret_freep) char *secret = NULL, *source = NULL;
	uint64_t expires = 0, lifetime;
	size_t size = 0;
	int r = read_source(rules, user, credential, &secret, &size, cause);

	if (r < 0)
		return r;
	if (credential_is_aws(credential)) {
		source = TAKE_PTR(secret);
		r = aws_keys_parse(credential, source, &secret, &expires, cause);
		if (r < 0)
			return r;
		size = strlen(secret);
	} else if (member) {
		source = TAKE_PTR(secret);
		secret = login_member(source, member);
		if (!secret)
			return fail(cause, ENOENT, "%s is not JSON with a string at %s",
			            source_name(credential), member);
		size = strlen(secret);
	}
	fault = secret_trim(secret, size);
	if (fault)
		return fail(cause, EINVAL, "the secret from %s %s", source_name(credential), fault);
	if (refresh && duration_parse(refresh, &lifetime) &&
	    (!expires || wall_clock_now() + lifetime < expires))
		expires = wall_clock_now() + lifetime;
	*ret = TAKE_PTR(secret);
	*ret_expires = expires;
	return 0;
}

/*
 * Drops each variable that holds the secret: people export one token under several names, and put
 * it into URLs.
 */
static void drop_copies(strings *environment, const char *secret)
{
	size_t kept = 0;

	for_each(variable, environment) {
		const char *value = *variable ? strchrnul(*variable, '=') : "";

		if (strlen(secret) >= MIN_SEARCHED_SECRET && strstr(value, secret))
			secret_free(*variable);
		else
			environment->items[kept++] = *variable;
	}
	environment->count = kept;
}

/* Sets NAME=VALUE in a NULL-terminated environment. Takes `variable` over. */
static void put(strings *environment, char *variable)
{
	size_t length = strcspn(variable, "=") + 1, kept = 0;

	for_each(old, environment)
		if (!*old || !strncmp(*old, variable, length))
			free(*old);
		else
			environment->items[kept++] = *old;
	environment->count = kept;
	vec_push(environment, variable);
	vec_push(environment, NULL);
}

void credentials_add_rules(const struct plan *plan, struct policy *policy, const char *tmpdir)
{
	const char *from_systemd = getenv("CREDENTIALS_DIRECTORY");

	if (plan->scope.homes) {
		slice_credentials_add_rules(policy);
		return;
	}
	for_each(credential, &policy->credentials) {
		const char *name = credential_text(credential, FIELD_FROM_SYSTEMD);
		_cleanup_free_ char *path =
			name && from_systemd ? path_absolute(from_systemd, name) : NULL;

		if (path)
			policy_add_builtin(policy, PATH_DENY, path, "builtin:credential");
	}
	/* These files are root's, so no other user's sandbox needs the rules. */
	if (!plan->user.uid)
		slice_credentials_deny(policy, NULL);
	credentials_select(plan, policy);
	ssh_add_rules(policy, tmpdir);
	caller_proxy_adopt(policy);
}

static int log_failure(const struct credential *credential, int error, const char *cause)
{
	const struct entry *name = credential->fields[FIELD_NAME].items;

	return log_error(error, "%s:%u: credential %s: %s", name->origin.file, name->origin.line,
	                 name->text, cause);
}

static int add_copy(const struct plan *plan, const struct credential *credential,
                    const char *tmpdir, strings *environment)
{
	const char *variable = credential_text(credential, FIELD_COPY_VARIABLE);
	_cleanup_free_ char *directory = NULL, *cause = NULL;
	int r;

	if (!variable)
		return 0;
	r = login_write_copy(plan, credential, tmpdir, &directory, &cause);
	if (r < 0)
		return log_failure(credential, r, cause);
	put(environment, xformat("%s=%s", variable, directory));
	return 0;
}

static int add_secret(const struct plan *plan, const struct credential *credential,
                      strings *environment, struct secrets *secrets)
{
	_cleanup_(secret_freep) char *secret = NULL;
	_cleanup_free_ char *cause = NULL;
	struct secret_header *header;
	uint64_t expires;
	int r;

	/* A real secret is never empty, so the proxy takes this as none. */
	if (credential_only_limits(credential)) {
		secrets_add(secrets, credential, "");
		return 0;
	}
	r = credential_fetch(&plan->ruleset, &plan->user, credential, &secret, &expires, &cause);
	if (r < 0)
		return log_failure(credential, r, cause);
	header = secrets_add(secrets, credential, secret);
	header->expires = expires;
	secrets->has_helper |= header->renewal != RENEW_NEVER;
	/* AWS's secret is several keys, each of which a variable may hold alone. */
	for (char *last; credential_is_aws(credential) && (last = strrchr(secret, ' '));) {
		drop_copies(environment, last + 1);
		explicit_bzero(last, strlen(last));
	}
	drop_copies(environment, secret);
	return 0;
}

static int prepare_headers(struct plan *plan, const char *tmpdir, strings *environment,
                           struct secrets *secrets)
{
	_cleanup_(strings_clear) strings trust = {};
	int r;

	for_each(credential, &plan->policy->credentials) {
		r = add_secret(plan, credential, environment, secrets);
		if (r < 0)
			return r;
		r = add_copy(plan, credential, tmpdir, environment);
		if (r < 0)
			return r;
	}
	r = trust_prepare(plan, tmpdir, environment->items, secrets, &trust);
	if (r < 0)
		return r;
	for_each(variable, &trust)
		put(environment, TAKE_PTR(*variable));
	if (plan->policy->mode == MODE_AUDIT)
		log_notice("audit mode refuses nothing, so the sandbox can read where its secrets "
		           "come from");
	return 0;
}

int credentials_prepare(struct plan *plan, const char *tmpdir, strings *environment,
                        struct secrets **ret)
{
	_cleanup_(secrets_freep) struct secrets *secrets = NULL;
	int r;

	if (!plan->policy->credentials.count && !policy_has_ssh(plan->policy))
		return 0;
	secrets = xcalloc(1, sizeof(*secrets));
	if (plan->policy->credentials.count) {
		r = prepare_headers(plan, tmpdir, environment, secrets);
		if (r < 0)
			return r;
	}
	if (policy_has_ssh(plan->policy)) {
		r = ssh_prepare(plan, tmpdir, secrets);
		if (r < 0)
			return r;
		secrets->has_helper = true;
		put(environment, xformat("SSH_AUTH_SOCK=%s", secrets->ssh_socket));
	}
	*ret = TAKE_PTR(secrets);
	return 0;
}
