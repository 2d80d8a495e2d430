// SPDX-License-Identifier: GPL-2.0-only

#include "host/git_hooks.h"

#include "base/file.h"
#include <limits.h>
#include <sys/stat.h>

#define HOOKS_DEPTH 3 /* for layouts such as hooks/pre-commit.d/NAME */

/* From githooks(5). */
static const char *const hook_names[] = {"applypatch-msg",
                                         "commit-msg",
                                         "fsmonitor-watchman",
                                         "p4-changelist",
                                         "p4-post-changelist",
                                         "p4-pre-submit",
                                         "p4-prepare-changelist",
                                         "post-applypatch",
                                         "post-checkout",
                                         "post-commit",
                                         "post-index-change",
                                         "post-merge",
                                         "post-receive",
                                         "post-rewrite",
                                         "post-update",
                                         "pre-applypatch",
                                         "pre-auto-gc",
                                         "pre-commit",
                                         "pre-merge-commit",
                                         "pre-push",
                                         "pre-rebase",
                                         "pre-receive",
                                         "prepare-commit-msg",
                                         "proc-receive",
                                         "push-to-checkout",
                                         "reference-transaction",
                                         "sendemail-validate",
                                         "update"};

/* Adds what the links in one directory lead to, and appends the directories beneath it. */
static int add_links_in(struct git_search *search, const char *directory, strings *below)
{
	_cleanup_(strings_clear) strings links = {};
	int r = git_search_list(search, directory, below, &links);

	if (r < 0)
		return r;
	for_each(link, &links) {
		_cleanup_free_ char *path = NULL;
		char target[PATH_MAX] = "";
		struct stat status;

		if (readlink(*link, target, sizeof(target) - 1) < 0)
			return fail(&search->reader.error, errno, "cannot read the link %s: %m",
			            *link);
		path = target[0] == '/' ? xstrdup(target) : xformat("%s/%s", directory, target);
		if (git_search_is_too_wide(search, path))
			continue;
		git_search_add(search, GIT_RECORD_HOOK, path);
		if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
			vec_push(below, TAKE_PTR(path));
	}
	return 0;
}

int git_hooks_add_link_targets(struct git_search *search, const char *hooks)
{
	_cleanup_(strings_clear) strings directories = {};
	size_t next = 0;

	vec_push(&directories, xstrdup(hooks));
	for (int depth = 0; depth < HOOKS_DEPTH; depth++)
		for (size_t end = directories.count; next < end; next++) {
			int r = add_links_in(search, directories.items[next], &directories);

			if (r < 0)
				return r;
		}
	return 0;
}

static void add_hook_names(struct git_search *search, const char *directory)
{
	for (size_t i = 0; i < ELEMENTS(hook_names); i++) {
		_cleanup_free_ char *hook = xformat("%s/%s", directory, hook_names[i]);

		git_search_add(search, GIT_RECORD_HOOK, hook);
	}
}

int git_hooks_add_directory(struct git_search *search, const char *directory)
{
	if (git_search_is_too_wide(search, directory)) {
		add_hook_names(search, directory);
		return 0;
	}
	git_search_add(search, GIT_RECORD_HOOK, directory);
	return git_hooks_add_link_targets(search, directory);
}

/* Adds the start-up files that husky's hooks source. */
static void add_husky_startup_files(struct git_search *search)
{
	const char *xdg = getenv("XDG_CONFIG_HOME");
	_cleanup_(strings_clear) strings files = {};

	git_path_expand(&search->reader, "~/.huskyrc", NULL, &files);
	git_path_expand(&search->reader, "~/.config/husky/init.sh", NULL, &files);
	if (xdg && xdg[0] == '/')
		vec_push(&files, xformat("%s/husky/init.sh", xdg));
	for_each(file, &files)
		git_search_add(search, GIT_RECORD_HOOK, *file);
}

int git_hooks_add_hooks_path(struct git_search *search, const char *path)
{
	_cleanup_free_ char *plain = path_absolute("/", path), *parent = path_parent(plain);
	_cleanup_free_ char *usual = path_absolute(search->root, ".husky");
	_cleanup_free_ char *script = xformat("%s/_/husky.sh", path);
	struct stat status;

	if (stat(path, &status) == 0 && S_ISCHR(status.st_mode))
		return 0;
	if (endswith(plain, "/_")) {
		add_husky_startup_files(search);
		/* Any other DIR may hold much that has nothing to do with hooks. */
		if (endswith(parent, "/.husky") || endswith(parent, "/husky")) {
			int r = git_hooks_add_directory(search, parent);

			if (r < 0)
				return r;
		} else {
			add_hook_names(search, parent);
		}
	} else if (streq(plain, usual) || access(script, F_OK) == 0) {
		add_husky_startup_files(search);
		git_search_put(search, GIT_RECORD_HUSKY_8, plain);
	}
	return git_hooks_add_directory(search, path);
}
