// SPDX-License-Identifier: GPL-2.0-only
/*
 * A package manager runs outside the sandbox here, so no sandbox may be able to change the program,
 * what PATH finds for it, its working directory or its configuration. It is slow to start, so its
 * answer is cached in a file, whose first line is a hash of that configuration.
 */

#include "host/registries.h"

#include "base/file.h"
#include "base/text.h"
#include "host/package_managers.h"
#include "host/run_detached.h"
#include "host/trusted_path.h"
#include "policy/resolve/path_match.h"
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#define MAX_SETTINGS_FILE (1 << 20)

struct query {
	const struct plan *plan;
	const struct ruleset *rules;
	const struct registry *registry;
	char *directory, *file; /* where the answer is cached */
	char *cache_key;        /* the file's first line */
	char *answer;
	strings programs, environment;
	strings settings; /* the paths of its configuration, which have been checked */
	const char *program;
	bool cached;
};

static void query_clear(struct query *query)
{
	free(query->directory);
	free(query->file);
	free(query->cache_key);
	strings_clear(&query->programs);
	free(query->answer);
	strings_clear(&query->settings);
	strings_clear(&query->environment);
}

/* Whether no sandbox can change the program, or the directories that it loads code from. */
static bool is_trusted(const struct query *query, const char *program)
{
	static const char *const code_directories[] = {"../../lib", "../../libexec",
	                                               "../../versions", "../../installs"};

	for (size_t i = 0; i < ELEMENTS(code_directories); i++) {
		_cleanup_free_ char *directory = path_absolute(program, code_directories[i]);

		if (any_sandbox_can_change_tree(query->rules, directory))
			return false;
	}
	return !any_sandbox_can_change(query->rules, program);
}

/* Fails if a sandbox could write the file. Adds its change time to the cache key. */
static int check_config_file(struct query *query, const char *path, bool recursive, char **cause)
{
	struct stat status = {};

	if (recursive ? any_sandbox_can_change_tree(query->rules, path)
	              : any_sandbox_can_change(query->rules, path))
		return fail(cause, EPERM, "the sandbox could write %s", path);
	if (recursive || (stat(path, &status) == 0 && S_ISREG(status.st_mode)))
		vec_push(&query->settings, xstrdup(path));
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
		replace(&query->cache_key,
		        xformat("%s %s %ld.%ld", query->cache_key, path,
		                (long)status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
	return 0;
}

/*
 * Passes a variable on. If it names a file, or a directory that replaces a usual one, checks that.
 */
static int check_config_variable(struct query *query, const char *name, char **cause)
{
	const char *value = getenv(name);
	int r;

	if (!value)
		return 0;
	vec_push(&query->environment, xformat("%s=%s", name, value));
	replace(&query->cache_key, xformat("%s %s=%s", query->cache_key, name, value));
	if (value[0] != '/')
		return 0;
	r = check_config_file(query, value, false, cause);
	for (const char *const *file = query->registry->files; r >= 0 && *file; file++) {
		const char *inside = startswith(*file, "~/") ? strchr(*file + 2, '/') : NULL;
		_cleanup_free_ char *path = xformat("%s%s", value, inside ?: "");

		if (inside)
			r = check_config_file(query, path, true, cause);
	}
	return r;
}

static int check_configuration(struct query *query, char **cause)
{
	const struct registry *registry = query->registry;
	int r = 0;

	query->cache_key = xstrdup("");
	for (const char *const *file = registry->files; r >= 0 && *file; file++) {
		_cleanup_free_ char *path =
			path_absolute(query->plan->scope.home, startswith(*file, "~/") ?: *file);

		r = check_config_file(query, path, true, cause);
	}
	for (const char *const *name = registry->variables; r >= 0 && *name; name++)
		r = check_config_variable(query, *name, cause);
	/* Only a hash is stored, as a variable may hold a password. */
	replace(&query->cache_key,
	        xformat("; cordon asks again if this is removed. Settings: %08x\n",
	                text_hash(query->cache_key)));
	return r;
}

static int cache_read(void *context)
{
	const struct query *query = context;
	_cleanup_free_ char *text = NULL;
	int r = file_read(query->file, 1 << 20, &text, NULL);

	if (r < 0 || !startswith(text, query->cache_key))
		return -ESTALE;
	return dprintf(STDOUT_FILENO, "%s", text) < 0 ? last_error() : 0;
}

static int cache_write(void *context)
{
	const struct query *query = context;
	_cleanup_close_ int directory = -EBADF;
	int r = directories_make(query->directory);

	if (r < 0)
		return r;
	directory = open(query->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return last_error();
	return file_replace_at(directory, query->registry->name, query->answer, 0600);
}

/* Lists the trusted programs in PATH. Also builds a PATH of trusted directories for them. */
static int find_programs(struct query *query, char **cause)
{
	_cleanup_free_ char *given = xstrdup(getenv("PATH") ?: "/usr/bin:/bin"),
			    *safe = xstrdup("");
	char *rest = given, *directory;

	while ((directory = strsep(&rest, ":"))) {
		if (directory[0] != '/' || strstr(directory, "/..") ||
		    any_sandbox_can_change(query->rules, directory))
			continue;
		replace(&safe, xformat("%s%s%s", safe, *safe ? ":" : "", directory));
		for (const char *const *name = query->registry->programs; *name; name++) {
			_cleanup_free_ char *path = path_absolute(directory, *name);

			if (access(path, X_OK) == 0 && is_trusted(query, path))
				vec_push(&query->programs, TAKE_PTR(path));
		}
	}
	vec_push(&query->environment, xformat("PATH=%s", safe));
	return query->programs.count
	               ? 0
	               : fail(cause, ENOENT, "PATH has no %s out of the sandbox's reach",
	                      query->registry->programs[0]);
}

static int execute(void *context)
{
	const struct query *query = context;
	const char *arguments[1 + ELEMENTS(query->registry->arguments)] = {query->program};

	memcpy(arguments + 1, query->registry->arguments, sizeof(query->registry->arguments));
	if (chdir("/") == 0)
		execve(query->program, (char **)arguments, query->environment.items);
	return last_error();
}

static void print_file(const char *path)
{
	_cleanup_free_ char *text = NULL;
	struct stat status;

	if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	    file_read(path, MAX_SETTINGS_FILE, &text, NULL) >= 0)
		dprintf(STDOUT_FILENO, "\n%s\n", text);
}

/* Runs as the user. Prints the settings of a package manager that has no program for that. */
static int print_settings(void *context)
{
	const struct query *query = context;

	for_each(path, &query->settings) {
		_cleanup_free_ char *escaped = pattern_escape(*path);
		_cleanup_free_ char *scripts = xformat("%s/*.gradle*", escaped);
		glob_t found = {};

		print_file(*path);
		glob(scripts, 0, NULL, &found);
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (!any_sandbox_can_change(query->rules, found.gl_pathv[i]))
				print_file(found.gl_pathv[i]);
		globfree(&found);
	}
	for (const char *const *name = query->registry->variables; *name; name++) {
		_cleanup_free_ char *copy = xstrdup(getenv(*name) ?: "");
		char *rest = copy;

		/* uv takes a list of [NAME=]URL. */
		for (const char *word; (word = strsep(&rest, " ="));)
			if (strstr(word, "://"))
				dprintf(STDOUT_FILENO, "\n# %s\nurl %s\n", *name, word);
	}
	return 0;
}

static int read_settings(struct query *query, char **cause)
{
	_cleanup_free_ char *text = NULL;
	int r = run_detached(&query->plan->user, print_settings, query, &text);

	if (r < 0)
		return fail(cause, r, "cannot read its settings: %m");
	return registry_read(query->registry, text, &query->answer);
}

/* Sets query->answer, from the cache or by running the package manager. */
static int query_run(struct query *query, char **cause)
{
	const struct user *user = &query->plan->user;
	int r = check_configuration(query, cause);

	if (r < 0)
		return r;
	if (!query->registry->programs[0])
		return read_settings(query, cause);
	query->cached = run_detached(user, cache_read, query, &query->answer) >= 0;
	if (query->cached)
		return 0;
	r = find_programs(query, cause);
	if (r < 0)
		return r;
	vec_push(&query->environment, xformat("HOME=%s", user->home));
	for (const char *const *each = query->registry->extra_variables; *each; each++)
		vec_push(&query->environment, xstrdup(*each));
	vec_push(&query->environment, NULL);

	/*
	 * Try each program: one may be an empty shim, or a pip that needs the user's own packages.
	 */
	for_each(program, &query->programs) {
		_cleanup_free_ char *output = NULL;

		query->program = *program;
		r = run_detached(user, execute, query, &output);
		if (r >= 0)
			r = registry_read(query->registry, output, &query->answer);
		if (r != -ECHILD)
			break;
	}
	if (r < 0)
		return fail(cause, r, "`%s %s %s` %s", query->program,
		            query->registry->arguments[0], query->registry->arguments[1],
		            r == -ECHILD    ? "failed"
		            : r == -EBADMSG ? "gave an answer that cordon cannot read"
		                            : strerror(-r));
	replace(&query->answer, xformat("%s%s", query->cache_key, query->answer));
	query->cached = run_detached(user, cache_write, query, NULL) >= 0;
	return 0;
}

/* ~/.npmrc names the registries, but is denied for its tokens. Point npm at the cached answer. */
static void substitute_npmrc(const struct query *query, struct policy *policy)
{
	_cleanup_free_ char *npmrc = path_absolute(query->plan->scope.home, ".npmrc");

	if (!query->cached || getenv("npm_config_userconfig") || getenv("NPM_CONFIG_USERCONFIG") ||
	    path_match_allows(path_match_of(query->rules, npmrc, ACCESS_READ)))
		return;
	for_each(entry, &policy->lists[LIST_SET])
		if (!strncasecmp(entry->text,
		                 "npm_config_userconfig=", strlen("npm_config_userconfig=")))
			return;
	policy_append(policy, LIST_SET, xformat("npm_config_userconfig=%s", query->file),
	              (struct origin){.file = "builtin:registry"});
	policy_add_builtin(policy, PATH_READ, query->file, "builtin:registry");
}

static void expand(const struct plan *plan, const struct ruleset *rules, const struct entry *entry,
                   struct policy *policy)
{
	_cleanup_(query_clear) struct query query = {
		.plan = plan, .rules = rules, .registry = registry_find(entry->text)};
	_cleanup_free_ char *cause = NULL, *origin = origin_format(&entry->origin);
	_cleanup_(strings_clear) strings hosts = {};

	assert(query.registry);
	query.directory = path_absolute(plan->scope.home, STATE_DIRECTORY "/registries");
	query.file = path_absolute(query.directory, query.registry->name);
	if (query_run(&query, &cause) < 0) {
		/* `learn` tries every shipped policy, so there a failure is expected. */
		if (policy->mode != MODE_LEARN)
			log_notice("%s: %s allows nothing: %s", origin, entry->text, cause);
		return;
	}
	registry_destinations(query.answer, &hosts);
	for_each(host, &hosts)
		policy_append(policy, LIST_ALLOW, TAKE_PTR(*host), entry->origin);
	if (streq(query.registry->name, "npm"))
		substitute_npmrc(&query, policy);
}

int registries_expand(const struct plan *plan, struct policy *policy)
{
	_cleanup_free_ char *state = path_absolute(plan->scope.home, STATE_DIRECTORY),
			    *error = NULL;
	_cleanup_(ruleset_clear) struct ruleset rules = {};
	entries *allow = &policy->lists[LIST_ALLOW], given = *allow;
	struct scope scope = plan->scope;
	bool needed = false;

	policy_add_builtin(policy, PATH_PROTECT, state, "builtin:cordon");
	for_each(entry, allow)
		needed |= entry->is_registry;
	if (!needed)
		return 0;
	/* `run` never grants {root} if that holds the home. */
	if (path_within(scope.home, scope.root))
		scope.root = NULL;
	if (ruleset_compile(&plan->written, &scope, NULL, &rules, &error) < 0)
		return log_error(EINVAL, "%s", error);
	*allow = (entries){};
	for_each(entry, &given) {
		if (!entry->is_registry) {
			vec_push(allow, *entry);
			continue;
		}
		expand(plan, &rules, entry, policy);
		free(entry->text);
	}
	free(given.items);
	return 0;
}
