// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides which roots the proxy trusts, and which the sandbox's clients do. Most variables that add
 * a CA replace a client's roots, so the sandbox's bundle holds the run's CA and all that its
 * clients would have trusted without it.
 */

#include "host/credentials.h"

#include "base/file.h"
#include "host/java_trust_store.h"
#include "host/proxy_process.h"
#include "host/read_as_user.h"
#include "host/trusted_path.h"
#include <fcntl.h>
#include <sys/stat.h>

#define BUNDLE_NAME ".cordon-ca.pem"
#define JAVA_STORE_NAME ".cordon-ca.jks"
#define MAX_BUNDLE (16 << 20)

static const struct trust_variable {
	const char *name;
	bool only_if_set; /* it is a second spelling, which might take precedence */
} variables[] = {
	{.name = "SSL_CERT_FILE"},
	{.name = "CURL_CA_BUNDLE"},
	{.name = "REQUESTS_CA_BUNDLE"},
	{.name = "PIP_CERT"},
	{.name = "NODE_EXTRA_CA_CERTS"},
	{.name = "GIT_SSL_CAINFO"},
	{.name = "CARGO_HTTP_CAINFO"},
	{.name = "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"},
	{.name = "AWS_CA_BUNDLE"},
	{.name = "DENO_CERT"},
	{.name = "CODEX_CA_CERTIFICATE"},
	/* A cafile in npmrc makes npm ignore NODE_EXTRA_CA_CERTS. */
	{.name = "npm_config_cafile"},
	{.name = "NPM_CONFIG_CAFILE", .only_if_set = true},
};

/* Copies only the certificates, because people keep keys in the same files. */
static void copy_certificates(const char *text, FILE *out)
{
	static const char *const kinds[] = {"CERTIFICATE-----", "TRUSTED CERTIFICATE-----"};

	while ((text = strstr(text, "-----BEGIN "))) {
		const char *label = text + strlen("-----BEGIN ");

		for (size_t i = 0; i < ELEMENTS(kinds); i++) {
			const char *body = startswith(label, kinds[i]);
			const char *end =
				body ? startswith(strchrnul(body, '-'), "-----END ") : NULL;

			if (end && (end = startswith(end, kinds[i])))
				fprintf(out, "%.*s\n", (int)(end - text), text);
		}
		text = label;
	}
}

/* Adds a file's certificates, once. Like clients, it skips a file that it cannot read. */
static void add_file(const struct plan *plan, const char *given, strings *seen, FILE *out)
{
	_cleanup_free_ char *path = path_absolute(plan->scope.directory, given), *text = NULL;
	char *real = realpath(path, NULL);
	size_t size;

	for_each(other, seen)
		if (real && streq(*other, real))
			free(TAKE_PTR(real));
	if (real && read_file_as_user(plan->user.name ? &plan->user : NULL, vec_push(seen, real),
	                              MAX_BUNDLE, &text, &size) >= 0)
		copy_certificates(text, out);
}

/* The roots decide who gets the secrets, so the sandbox must have no say in them. */
static int check_roots(struct plan *plan, const char *variable, const char *list)
{
	_cleanup_free_ char *copy = xstrdup(list);
	char *rest = copy;

	for (const char *each; (each = strsep(&rest, ":"));)
		if (*each && (each[0] != '/' || sandbox_can_change(&plan->ruleset, each)))
			return log_error(
				EPERM,
				"%s says which servers get secrets, so it must be a whole "
				"path that the sandbox cannot change, unlike %s; move that, "
				"or put it under files.readonly",
				variable, each);
	return 0;
}

static int find_roots(struct plan *plan, const struct trust_setup *setup, strings *seen,
                      struct secrets *secrets)
{
	const char *file = getenv("SSL_CERT_FILE"), *directory = getenv("SSL_CERT_DIR");
	size_t size;
	FILE *out;

	if (check_roots(plan, "SSL_CERT_FILE", file ?: "") < 0 ||
	    check_roots(plan, "SSL_CERT_DIR", directory ?: "") < 0)
		return -EPERM;
	out = must(open_memstream(&secrets->roots, &size));
	add_file(plan, setup->default_root_file, seen, out);
	if (file)
		add_file(plan, file, seen, out);
	fclose(out);
	secrets->root_directories =
		xformat("%s:%s", setup->default_root_directory, directory ?: "");
	return 0;
}

static const char *value_in(char *const *environment, const char *name)
{
	for (; *environment; environment++) {
		const char *rest = startswith(*environment, name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

/* Gives Java what the finished bundle holds. Of two options that name a store, the later counts. */
static int prepare_java(int bundle, const char *tmpdir, char *const *environment, strings *out)
{
	_cleanup_free_ char *path = xformat("%s/" JAVA_STORE_NAME, tmpdir), *pem = NULL;
	const char *given = value_in(environment, "JAVA_TOOL_OPTIONS");
	_cleanup_fclose_ FILE *store = NULL;
	int r, fd;

	if (lseek(bundle, 0, SEEK_SET) < 0)
		return log_error(errno, "cannot rewind " BUNDLE_NAME ": %m");
	r = fd_read(bundle, (ELEMENTS(variables) + 2) * MAX_BUNDLE, &pem, NULL);
	if (r < 0)
		return log_error(r, "cannot read " BUNDLE_NAME ": %m");
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	if (fd < 0)
		return log_error(errno, "cannot create %s: %m", path);
	store = must(fdopen(fd, "w"));
	java_trust_store_write(pem, store);
	if (fflush(store) != 0 || ferror(store) || fchmod(fd, 0444) < 0)
		return log_error(errno, "cannot write %s: %m", path);
	vec_push(out, xformat("JAVA_TOOL_OPTIONS=%s%s-Djavax.net.ssl.trustStore=%s", given ?: "",
	                      given ? " " : "", path));
	return 0;
}

int trust_make_ca(struct plan *plan, const struct user *user, strings *seen,
                  struct secrets *secrets)
{
	struct trust_setup setup;
	int r = proxy_make_ca(user, &setup);

	if (r < 0)
		return r;
	secrets->ca = setup.ca;
	explicit_bzero(&setup.ca, sizeof(setup.ca));
	return find_roots(plan, &setup, seen, secrets);
}

int trust_prepare(struct plan *plan, const char *tmpdir, char *const *environment,
                  struct secrets *secrets, strings *out)
{
	_cleanup_free_ char *path = xformat("%s/" BUNDLE_NAME, tmpdir);
	_cleanup_(strings_clear) strings seen = {};
	_cleanup_fclose_ FILE *bundle = NULL;
	int r = trust_make_ca(plan, &plan->user, &seen, secrets), fd;

	if (r < 0)
		return r;
	fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	if (fd < 0)
		return log_error(errno, "cannot create %s: %m", path);
	bundle = must(fdopen(fd, "w"));
	fprintf(bundle, "%s%s", secrets->ca.certificate, secrets->roots);

	for (size_t i = 0; i < ELEMENTS(variables); i++) {
		const char *value = value_in(environment, variables[i].name);

		if (value)
			add_file(plan, value, &seen, bundle);
		if (value || !variables[i].only_if_set)
			vec_push(out, xformat("%s=%s", variables[i].name, path));
	}
	/* The user has to read the bundle, whatever root's umask is. */
	if (fflush(bundle) != 0 || ferror(bundle) || fchmod(fd, 0444) < 0)
		return log_error(errno, "cannot write %s: %m", path);
	return prepare_java(fd, tmpdir, environment, out);
}
