// SPDX-License-Identifier: GPL-2.0-only

#include "host/own_sandboxes.h"

#include "base/file.h"
#include "base/log.h"
#include <sys/stat.h>

#define WRAPPERS "cordon-bin"

/* Codex's option sets only the default, so a `--sandbox` of the user's is not overridden. */
static const struct program {
	const char *name, *option;
} programs[] = {
	{.name = "codex", .option = "--config=sandbox_mode=danger-full-access"},
	{.name = "chrome", .option = "--no-sandbox"},
	{.name = "chrome-headless-shell", .option = "--no-sandbox"},
	{.name = "chromium", .option = "--no-sandbox"},
	{.name = "chromium-browser", .option = "--no-sandbox"},
	{.name = "chromium-headless-shell", .option = "--no-sandbox"},
	{.name = "google-chrome", .option = "--no-sandbox"},
	{.name = "google-chrome-stable", .option = "--no-sandbox"},
};

/* Returns NULL also if what PATH finds could depend on the directory, or would need quoting. */
static char *find_program(const char *search_path, const char *name)
{
	_cleanup_free_ char *copy = xstrdup(search_path);

	for (char *rest = copy, *directory; (directory = strsep(&rest, ":"));) {
		_cleanup_free_ char *path = xformat("%s/%s", *directory ? directory : ".", name);

		if (access(path, X_OK) == 0)
			return *path == '/' && !strchr(path, '\'') ? TAKE_PTR(path) : NULL;
	}
	return NULL;
}

/* Root may be doing this in a directory of the user's, so no link is followed. */
static int write_wrapper(const char *directory, const struct program *program, const char *path)
{
	_cleanup_free_ char *text =
		xformat("#!/bin/sh\nexec '%s' %s \"$@\"\n", path, program->option);
	_cleanup_close_ int fd = -EBADF;

	if (mkdir(directory, 0755) < 0 && errno != EEXIST)
		return last_error();
	fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fchmod(fd, 0755) < 0)
		return last_error();
	return file_replace_at(fd, program->name, text, 0755);
}

int own_sandboxes_wrap(const char *tmpdir, strings *environment)
{
	_cleanup_free_ char *directory = path_absolute(tmpdir, WRAPPERS);
	char **variable = environment->items;
	bool has_wrapper = false;

	while (*variable && !startswith(*variable, "PATH="))
		variable++;
	for (size_t i = 0; *variable && i < ELEMENTS(programs); i++) {
		_cleanup_free_ char *path =
			find_program(startswith(*variable, "PATH="), programs[i].name);
		int r = path ? write_wrapper(directory, &programs[i], path) : 0;

		if (r < 0)
			return log_error(r, "cannot write %s/%s: %m", directory, programs[i].name);
		has_wrapper |= path != NULL;
	}
	if (has_wrapper)
		replace(variable, xformat("PATH=%s:%s", directory, startswith(*variable, "PATH=")));
	return 0;
}

void own_sandboxes_adjust(char *const *arguments, strings *out)
{
	const char *slash = strrchr(arguments[0], '/');

	vec_push(out, xstrdup(arguments[0]));
	for (size_t i = 0; slash && i < ELEMENTS(programs); i++)
		if (streq(slash + 1, programs[i].name))
			vec_push(out, xstrdup(programs[i].option));
	while (*++arguments)
		vec_push(out, xstrdup(*arguments));
	vec_push(out, NULL);
}
