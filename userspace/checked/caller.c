// SPDX-License-Identifier: GPL-2.0-only

#include "checked/caller.h"

#include "base/file.h"
#include <limits.h>

#define MAX_ENVIRONMENT (1 << 20)

static bool has_name(int base, const char *process, const char *line)
{
	_cleanup_free_ char *path = xformat("%s/comm", process), *name = NULL;

	return file_read_at(base, path, &name) >= 0 && streq(name, line);
}

bool caller_is_git(int base, const char *process)
{
	_cleanup_free_ char *link = xformat("%s/exe", process);
	char program[PATH_MAX] = "";

	if (readlinkat(base, link, program, sizeof(program) - 1) <= 0)
		return false;
	if (streq(basename(program), "cordon-shim"))
		return !has_name(base, process, FILE_SERVER_NAME "\n");
	return streq(basename(program), "git") || startswith(basename(program), "git-");
}

/* npm, pnpm, yarn and bun name the script that they run in this variable. */
bool caller_is_in_install_script(int base, const char *process)
{
	_cleanup_free_ char *path = xformat("%s/environ", process), *variables = NULL;
	size_t size = 0;

	if (has_name(base, process, FILE_SERVER_NAME_IN_SCRIPT "\n"))
		return true;
	file_read_regular(base, path, MAX_ENVIRONMENT, &variables, &size);
	for (size_t at = 0; at < size; at += strlen(variables + at) + 1) {
		const char *script = startswith(variables + at, "npm_lifecycle_event=");

		if (script)
			return streq(script, "prepare") || endswith(script, "install");
	}
	return false;
}
