// SPDX-License-Identifier: GPL-2.0-only

#include "host/git_search.h"

#include "base/file.h"
#include "policy/resolve/pattern.h"
#include <dirent.h>
#include <sys/stat.h>

#define MAX_DIRECTORIES 20000

void git_search_put(struct git_search *search, enum git_record type, const char *text)
{
	fprintf(search->out, "%c%s%c", type, text, 0);
}

bool git_search_is_too_wide(const struct git_search *search, const char *path)
{
	const struct scope *scope = &search->reader.plan->scope;
	_cleanup_free_ char *real = path_resolve(path, NULL, NULL);
	_cleanup_free_ char *home = path_resolve(scope->home, NULL, NULL);
	struct stat status;

	if (path_within(search->root, real) || path_within(home, real) ||
	    (search->git && path_within(search->git, real)))
		return true;
	for_each(base, &search->bases)
		if (path_within(*base, real))
			return true;
	return stat(real, &status) == 0 && (status.st_mode & S_ISVTX) && status.st_uid == 0;
}

void git_search_add(struct git_search *search, enum git_record type, const char *path)
{
	_cleanup_free_ char *plain = path_absolute("/", path);
	_cleanup_free_ char *real = path_resolve(path, NULL, NULL);
	struct stat status;

	/* A link to /dev/null is locked where it stands. The device has nothing to protect. */
	if (path_is_descriptor(plain) || (lstat(path, &status) == 0 && S_ISCHR(status.st_mode)))
		return;
	if (!strstr(path, "/..")) {
		git_search_put(search, type, plain);
		return;
	}
	git_search_put(search, type, real);
	if (!streq(plain, real) && !git_search_is_too_wide(search, plain))
		git_search_put(search, type, plain);
	/*
	 * A link in place of the directory before ".." would send git elsewhere. No link can be
	 * made at a directory that a rule names literally, so lock a file in it that nothing uses.
	 */
	for (const char *up = path; (up = strstr(up + 1, "/../"));) {
		_cleanup_free_ char *name = xformat("%.*s/.cordon-no-link", (int)(up - path), path);
		_cleanup_free_ char *rule = path_absolute("/", name);

		git_search_put(search, type, rule);
	}
}

int git_search_list(struct git_search *search, const char *path, strings *directories,
                    strings *links)
{
	_cleanup_(closedirp) DIR *directory = opendir(path);

	if (!directory) {
		int r = last_error();

		if (git_finds_nothing(path, -r))
			return 0;
		return fail(&search->reader.error, r, "cannot list %s: %m", path);
	}
	if (++search->directories > MAX_DIRECTORIES)
		return fail(
			&search->reader.error, E2BIG,
			"with %s, there are more than %d directories to search, which is the limit",
			path, MAX_DIRECTORIES);
	for (;;) {
		_cleanup_free_ char *child = NULL;
		const struct dirent *entry;
		struct stat status;

		errno = 0;
		entry = readdir(directory);
		if (!entry && errno)
			return fail(&search->reader.error, errno, "cannot list %s: %m", path);
		if (!entry)
			return 0;
		if (entry->d_type == DT_REG || streq(entry->d_name, ".") ||
		    streq(entry->d_name, ".."))
			continue;
		child = xformat("%s/%s", path, entry->d_name);
		if (lstat(child, &status) < 0) {
			if (errno == ENOENT)
				continue;
			return fail(&search->reader.error, errno, "cannot look at %s: %m", child);
		}
		if (S_ISDIR(status.st_mode))
			vec_push(directories, TAKE_PTR(child));
		else if (S_ISLNK(status.st_mode))
			vec_push(links, TAKE_PTR(child));
	}
}
