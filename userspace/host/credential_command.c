// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs a credential's command. It runs unconfined, and an earlier sandbox with this policy may have
 * planted files for it. So it starts in /, and its program, arguments and environment may name no
 * path that the sandbox can change.
 */

#include "host/credentials.h"

#include "base/file.h"
#include "host/read_as_user.h"
#include "host/trusted_path.h"
#include <fcntl.h>
#include <sys/stat.h>

#define USUAL_PATH "/usr/local/bin:/usr/bin:/bin"
#define BETWEEN_PATHS " \t\n=:;,|&<>()'\"`"

static char *expand_home(const struct ruleset *rules, const char *word)
{
	const char *rest = path_within(word, "~") ?: path_within(word, "$HOME");

	return rest ? xformat("%s%s", rules->scope->home, rest) : xstrdup(word);
}

/* Returns the first path that the sandbox can change: all of `text`, or one word of it. */
static char *find_writable_path(const struct ruleset *rules, const char *text)
{
	_cleanup_free_ char *copy = xstrdup(text), *path = expand_home(rules, text);
	char *rest = copy;

	while (path[0] != '/' || !sandbox_can_change(rules, path)) {
		if (!rest)
			return NULL;
		replace(&path, expand_home(rules, strsep(&rest, BETWEEN_PATHS)));
	}
	return TAKE_PTR(path);
}

static char *safe_search_path(const struct ruleset *rules)
{
	_cleanup_free_ char *copy = xstrdup(getenv("PATH") ?: USUAL_PATH), *kept = NULL;
	char *rest = copy;

	for (const char *directory; (directory = strsep(&rest, ":"));)
		if (directory[0] == '/' && !sandbox_can_change(rules, directory))
			replace(&kept, xformat("%s%s%s", kept ?: "", kept ? ":" : "", directory));
	/* An empty PATH would mean the working directory. */
	return xformat("PATH=%s", kept ?: "/nonexistent");
}

static void build_environment(const struct ruleset *rules, const struct user *user, strings *out)
{
	static const char *const replaced[] = {"PATH=", "HOME=", "USER=", "LOGNAME=", "PWD="};

	for (char **variable = environ; *variable; variable++) {
		_cleanup_free_ char *writable = NULL;
		bool skipped = false;

		for (size_t i = 0; i < ELEMENTS(replaced); i++)
			skipped |= !!startswith(*variable, replaced[i]);
		if (!skipped && strchr(*variable, '='))
			writable = find_writable_path(rules, strchr(*variable, '=') + 1);
		if (!skipped && !writable)
			vec_push(out, xstrdup(*variable));
	}
	vec_push(out, safe_search_path(rules));
	vec_push(out, xformat("HOME=%s", user->home));
	vec_push(out, xformat("USER=%s", user->name));
	vec_push(out, xformat("LOGNAME=%s", user->name));
	vec_push(out, NULL);
}

/* Finds the program that a shell would run, so that a planted one is refused and not skipped. */
static char *find_program(const struct ruleset *rules, const char *word)
{
	_cleanup_free_ char *name = expand_home(rules, word);
	_cleanup_free_ char *copy = xstrdup(strchr(name, '/') ? "" : getenv("PATH") ?: USUAL_PATH);
	char *rest = copy;

	for (const char *directory; (directory = strsep(&rest, ":"));) {
		_cleanup_free_ char *path =
			xformat("%s%s%s", directory, *directory ? "/" : "", name);
		struct stat status;

		if (path[0] != '/')
			replace(&path, xformat("%s/%s", rules->scope->directory, path));
		if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111))
			return TAKE_PTR(path);
	}
	return NULL;
}

/* Returns what follows a script's #!, or NULL. The kernel reads 256 bytes of it too. */
static char *interpreter_of(const char *program)
{
	_cleanup_close_ int fd = open(program, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	char start[256 + 1] = "";

	if (fd < 0 || read(fd, start, sizeof(start) - 1) < 0 || !startswith(start, "#!"))
		return NULL;
	return xstrndup(start + 2, strcspn(start + 2, "\n"));
}

static int check_command(const struct ruleset *rules, const struct user *user,
                         const strings *arguments, char **cause)
{
	_cleanup_free_ char *interpreter = interpreter_of(arguments->items[0]), *writable = NULL;

	for_each(argument, arguments)
		writable = writable ?: find_writable_path(rules, *argument);
	if (!writable && interpreter)
		writable = find_writable_path(rules, interpreter);
	/* Programs look for their settings and plug-ins in the home. */
	if (!writable && sandbox_can_change(rules, user->home))
		writable = xstrdup(user->home);
	if (writable)
		return fail(cause, EPERM,
		            "its command would run outside the sandbox, and the sandbox can change "
		            "%s; move that, or put it under files.readonly",
		            writable);
	return 0;
}

static int find_arguments(const struct ruleset *rules, const struct user *user,
                          const entries *words, strings *arguments, char **cause)
{
	if (!vec_push(arguments, find_program(rules, words->items[0].text)))
		return fail(cause, ENOENT, "cannot find the program %s", words->items[0].text);
	for (size_t i = 1; i < words->count; i++)
		vec_push(arguments, expand_home(rules, words->items[i].text));
	return check_command(rules, user, arguments, cause);
}

bool credential_command_is_safe(const struct ruleset *rules, const struct user *user,
                                const entries *words)
{
	_cleanup_(strings_clear) strings arguments = {};
	_cleanup_free_ char *cause = NULL;

	return find_arguments(rules, user, words, &arguments, &cause) != -EPERM;
}

int outside_command_prepare(const struct ruleset *rules, const struct user *user,
                            const entries *words, strings *arguments, strings *environment,
                            char **cause)
{
	int r = find_arguments(rules, user, words, arguments, cause);

	if (r < 0)
		return r;
	vec_push(arguments, NULL);
	build_environment(rules, user, environment);
	return 0;
}

int credential_command_run(const struct ruleset *rules, const struct user *user,
                           const entries *words, char **ret, size_t *ret_size, char **cause)
{
	_cleanup_(strings_clear) strings arguments = {}, environment = {};
	const char *name = words->items[0].text;
	int r = outside_command_prepare(rules, user, words, &arguments, &environment, cause);

	if (r < 0)
		return r;
	r = read_program_output(user, arguments.items, environment.items, MAX_SECRET, ret,
	                        ret_size);
	if (r > 0)
		return fail(cause, EIO, "%s failed with status %d; run it as %s to see why", name,
		            r, user->name);
	if (r == -EFBIG)
		return fail(cause, r, "%s printed more than 16 KiB, which is the limit", name);
	return r < 0 ? fail(cause, r, "%s did not finish: %m", name) : 0;
}
