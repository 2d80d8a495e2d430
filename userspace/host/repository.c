// SPDX-License-Identifier: GPL-2.0-only

#include "host/repository.h"

#include "base/file.h"
#include "policy/resolve/path_match.h"
#include <dirent.h>
#include <sys/stat.h>

static char *follow(const char *directory, const char *name, const char *prefix)
{
	_cleanup_free_ char *path = xformat("%s/%s", directory, name),
			    *line = file_first_line(path);
	const char *target = line ? startswith(line, prefix) : NULL;

	if (!target)
		return NULL;
	replace(&path, xformat("%s/%s", target[0] == '/' ? "" : directory, target));
	return realpath(path, NULL);
}

bool repository_find(const char *root, struct repository *ret)
{
	_cleanup_free_ char *entry = path_absolute(root, ".git"), *own = NULL;
	struct stat status;

	if (stat(entry, &status) < 0)
		return false;
	own = S_ISDIR(status.st_mode) ? realpath(entry, NULL) : follow(root, ".git", "gitdir: ");
	if (!own)
		return false;
	*ret = (struct repository){.root = xstrdup(root), .git = follow(own, "commondir", "")};
	if (!ret->git)
		ret->git = xstrdup(own);
	ret->own = TAKE_PTR(own);
	return true;
}

char *linked_worktree_root(const char *own)
{
	_cleanup_free_ char *path = xformat("%s/gitdir", own), *line = file_first_line(path);

	if (!line || !endswith(line, "/.git"))
		return NULL;
	replace(&path, path_absolute(own, line));
	return path_parent(path);
}

void linked_worktrees_list(const char *git, strings *out)
{
	_cleanup_free_ char *path = xformat("%s/worktrees", git);
	_cleanup_(closedirp) DIR *directory = opendir(path);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		_cleanup_free_ char *own = xformat("%s/%s", path, entry->d_name);
		char *root = streq(entry->d_name, ".") || streq(entry->d_name, "..")
		                     ? NULL
		                     : linked_worktree_root(own);

		if (root)
			vec_push(out, root);
	}
}

bool git_directory_is_locked(const struct ruleset *ruleset, const char *git)
{
	static const char *const names[] = {"config", "config.worktree", "commondir",
	                                    "hooks/pre-commit"};

	for (size_t i = 0; i < ELEMENTS(names); i++) {
		_cleanup_free_ char *path = xformat("%s/%s", git, names[i]);

		if (!path_match_of(ruleset, path, ACCESS_WRITE).restriction)
			return false;
	}
	return true;
}

bool repository_is_part_of_another(const repository_list *list, const struct repository *repository)
{
	for (const struct repository *other = list->items; other < repository; other++)
		if (path_within(repository->git, other->git))
			return true;
	return false;
}

void repository_clear(struct repository *repository)
{
	free(repository->root);
	free(repository->git);
	free(repository->own);
}

void repository_list_clear(repository_list *list)
{
	for_each(repository, list)
		repository_clear(repository);
	free(list->items);
	*list = (repository_list){};
}
