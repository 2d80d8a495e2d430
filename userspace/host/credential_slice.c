// SPDX-License-Identifier: GPL-2.0-only
/*
 * A unit reads its trust bundle once, and may run for longer than the daemon. So an attached
 * policy's CA is kept in the runtime directory, and lasts until the host shuts down.
 */

#include "host/credential_slice.h"

#include "base/file.h"
#include "host/credentials.h"
#include "host/proxy_process.h"
#include <sys/stat.h>

#define KEY_DIRECTORY RUNTIME_DIRECTORY "/ca-keys"
#define SERVICE_CREDENTIALS "/run/credentials/cordon.service"
#define BUNDLE_DIRECTORY RUNTIME_DIRECTORY "/ca"

void slice_credentials_add_rules(struct policy *policy)
{
	static const char *const stores[] = {"/etc/credstore", "/etc/credstore.encrypted",
	                                     "/run/credstore", "/run/credstore.encrypted"};
	const char *own = getenv("CREDENTIALS_DIRECTORY");

	/* systemd reads a unit's own credentials from inside its cgroup, so the rest stay open. */
	for_each(credential, &policy->credentials) {
		const char *name = credential_text(credential, FIELD_FROM_SYSTEMD);

		for (size_t i = 0; name && i < ELEMENTS(stores); i++) {
			_cleanup_free_ char *path = path_absolute(stores[i], name);

			policy_add_builtin(policy, PATH_DENY, path, "builtin:credential");
		}
	}
	if (!policy->guard)
		slice_credentials_deny(policy, own);
}

void slice_credentials_deny(struct policy *policy, const char *directory)
{
	policy_add_builtin(policy, PATH_DENY, directory ?: SERVICE_CREDENTIALS,
	                   "builtin:credential");
	policy_add_builtin(policy, PATH_DENY, KEY_DIRECTORY, "builtin:credential");
}

/* Puts the saved CA in place of the new one in `ca`, or else saves the new one. */
static int keep_ca(const char *name, struct ca_pem *ca)
{
	_cleanup_free_ char *path = xformat(KEY_DIRECTORY "/%s", name), *saved = NULL;
	size_t size;
	int r;

	if (file_read(path, sizeof(*ca), &saved, &size) >= 0 && size == sizeof(*ca)) {
		memcpy(ca, saved, size);
		explicit_bzero(saved, size);
		return 0;
	}
	mkdir(KEY_DIRECTORY, 0700);
	r = file_replace(path, ca, sizeof(*ca));
	return r < 0 ? log_error(r, "cannot write %s: %m", path) : 0;
}

static int publish_bundle(const char *name, const struct secrets *secrets)
{
	_cleanup_free_ char *file = xformat("%s.pem", name);
	_cleanup_free_ char *text = xformat("%s%s", secrets->ca.certificate, secrets->roots);
	_cleanup_close_ int directory = -EBADF;
	mode_t mask = umask(022);
	int r;

	mkdir(BUNDLE_DIRECTORY, 0755);
	directory = open(BUNDLE_DIRECTORY, O_PATH | O_DIRECTORY | O_CLOEXEC);
	r = directory < 0 ? last_error() : file_replace_at(directory, file, text, 0644);
	umask(mask);
	return r < 0 ? log_error(r, "cannot write " BUNDLE_DIRECTORY "/%s: %m", file) : 0;
}

struct secrets *slice_credentials_load(struct plan *plan, const char *name,
                                       const struct user *proxy_user)
{
	_cleanup_(secrets_freep) struct secrets *secrets = NULL;
	_cleanup_(strings_clear) strings root_files = {};

	if (!plan->policy->credentials.count)
		return NULL;
	secrets = xcalloc(1, sizeof(*secrets));
	for_each(credential, &plan->policy->credentials) {
		const struct entry *label = credential->fields[FIELD_NAME].items;
		_cleanup_(secret_freep) char *secret = NULL;
		_cleanup_free_ char *cause = NULL;
		uint64_t expires;

		if (credential_fetch(&plan->ruleset, NULL, credential, &secret, &expires, &cause) <
		    0)
			log_notice("%s:%u: credential %s: %s", label->origin.file,
			           label->origin.line, label->text, cause);
		else
			secrets_add(secrets, credential, secret);
	}
	if (trust_make_ca(plan, proxy_user, &root_files, secrets) < 0 ||
	    keep_ca(name, &secrets->ca) < 0 || publish_bundle(name, secrets) < 0)
		return NULL;
	return TAKE_PTR(secrets);
}
