// SPDX-License-Identifier: GPL-2.0-only

#include "host/installation.h"

#include "base/file.h"
#include "base/log.h"
#include "host/libexec.h"
#include "host/trusted_path.h"
#include "policy/resolve/pattern.h"
#include <sys/auxv.h>
#include <sys/stat.h>

#define RULE_NAME "builtin:cordon"

static const char *const parts[] = {"cordon-proxy", "cordon-gate", "cordon-spawner",
                                    "cordon-shim",  "cordon-init", "cordon-bpf.so"};

/* Returns the path by which the program was executed, if that is another one. Otherwise NULL. */
static char *find_link(const char *program)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the address as a number
	const char *given = (const char *)getauxval(AT_EXECFN);
	_cleanup_free_ char *directory = getcwd(NULL, 0), *path = NULL, *real = NULL;

	if (!given || !directory)
		return NULL;
	path = path_absolute(directory, given);
	if (streq(path, program) || path_within(path, "/proc") || path_is_descriptor(path))
		return NULL;
	real = realpath(path, NULL);
	return real && streq(real, program) ? TAKE_PTR(path) : NULL;
}

void installation_protect(struct policy *policy)
{
	_cleanup_free_ char *program = realpath("/proc/self/exe", NULL), *directory = NULL;
	_cleanup_free_ char *link = program ? find_link(program) : NULL;

	if (program)
		policy_add_builtin(policy, PATH_PROTECT, program, RULE_NAME);
	if (link)
		policy_add_builtin(policy, PATH_PROTECT, link, RULE_NAME);
	/* In the archive, the loader looks for the libraries of cordon-bpf.so in this directory. */
	if (libexec_path(".", &directory) >= 0 && endswith(directory, "/libexec/cordon"))
		policy_add_builtin(policy, PATH_PROTECT, directory, RULE_NAME);
	for (size_t i = 0; i < ELEMENTS(parts); i++) {
		_cleanup_free_ char *path = NULL;

		if (libexec_path(parts[i], &path) >= 0)
			policy_add_builtin(policy, PATH_PROTECT, path, RULE_NAME);
	}
}

/*
 * In a project, the name `cordon` means whatever its package.json, .npmrc and node_modules/.bin
 * say. Rules on all of those would stop npm from working.
 */
static int check_node_modules(const struct ruleset *rules, const char *directory)
{
	const char *modules = strstr(directory, "/node_modules/");
	_cleanup_free_ char *project = NULL;

	if (!modules)
		return 0;
	project = xformat("%.*s/", (int)(modules - directory), directory);
	if (!sandbox_can_change(rules, project))
		return 0;
	return log_error(EPERM,
	                 "this cordon is in %snode_modules, where the sandbox could put another in "
	                 "its place; install it outside what the sandbox writes, as with `npm "
	                 "install --global`",
	                 project);
}

/* A rule on a link to a directory would lock all that lies beneath it. */
static int check_link(const struct ruleset *rules)
{
	_cleanup_free_ char *program = realpath("/proc/self/exe", NULL);
	_cleanup_free_ char *link = program ? find_link(program) : NULL;
	_cleanup_free_ char *directory = link ? path_parent(link) : NULL;
	_cleanup_free_ char *real = link ? path_resolve(directory, NULL, NULL) : NULL;

	if (!link || streq(real, directory) || !sandbox_can_change(rules, directory))
		return 0;
	return log_error(EPERM, "the sandbox could make %s lead to another program; run %s instead",
	                 link, program);
}

/* pnpm and bun give all projects the same inode, and no rule knows its other paths. */
static int check_hard_links(const char *path)
{
	_cleanup_free_ char *real = NULL;
	struct stat status;

	if (stat(path, &status) < 0 || status.st_nlink < 2 || status.st_uid == 0)
		return 0;
	real = realpath(path, NULL);
	return log_error(
		EPERM,
		"%s has another hard link, through which a sandbox might change it; install "
		"a copy, as npm does, or pnpm with --package-import-method=copy",
		real ?: path);
}

int installation_check(const struct ruleset *rules)
{
	_cleanup_free_ char *directory = NULL;
	int r = libexec_path(".", &directory);

	if (r < 0)
		return log_error(r, "cannot find cordon's files from /proc/self/exe: %m");
	r = check_node_modules(rules, directory);
	if (r < 0)
		return r;
	r = check_link(rules);
	if (r < 0)
		return r;
	r = check_hard_links("/proc/self/exe");
	for (size_t i = 0; r >= 0 && i < ELEMENTS(parts); i++) {
		_cleanup_free_ char *path = path_absolute(directory, parts[i]);

		r = check_hard_links(path);
	}
	return r;
}
