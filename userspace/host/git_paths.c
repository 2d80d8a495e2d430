// SPDX-License-Identifier: GPL-2.0-only
/*
 * The system, global and environment settings apply to every repository. Each repository, which is
 * the project's or a submodule's, adds its own, and each of its worktrees may add more. A relative
 * path in any of them starts at the top of the worktree in which git runs.
 */

#include "host/git_paths.h"

#include "base/file.h"
#include "host/git_hooks.h"
#include "host/git_repositories.h"
#include "host/shell_programs.h"
#include "policy/resolve/pattern.h"
#include <sys/stat.h>

static bool is_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_link(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

/* Appends the paths that a setting names, as they are written in it. */
static void paths_of(const struct git_setting *setting, strings *out)
{
	const char *value = setting->value, *after_bang = startswith(value, "!");

	if (setting->type == GIT_HOOKS)
		vec_push(out, xstrdup(*value ? value : "/"));
	else if (setting->type == GIT_TEMPLATE && *value)
		vec_push(out, xstrdup(value));
	else if (setting->type == GIT_PROGRAM && strchr(value, '/'))
		vec_push(out, xstrdup(value));
	else if (setting->type == GIT_COMMAND)
		shell_find_programs(after_bang ?: value, out);
	else if (setting->type == GIT_ALIAS && after_bang)
		shell_find_programs(after_bang, out);
}

static bool is_relative(const char *path)
{
	return !strchr("/~", path[0]) && !startswith(path, "%(prefix)/");
}

static bool has_relative_path(const struct git_config *config)
{
	_cleanup_(strings_clear) strings paths = {};

	for_each(setting, &config->settings)
		paths_of(setting, &paths);
	for_each(path, &paths)
		if (is_relative(*path))
			return true;
	return false;
}

/* Adds the relative paths as seen from `base`, or with no base all the others. */
static int add_settings(struct git_search *search, const struct git_config *config,
                        const char *base, bool hooks_only)
{
	for_each(setting, &config->settings) {
		_cleanup_(strings_clear) strings written = {}, paths = {};
		int r = 0;

		if (hooks_only && setting->type != GIT_HOOKS)
			continue;
		paths_of(setting, &written);
		for_each(each, &written)
			if (is_relative(*each) == (base != NULL))
				git_path_expand(&search->reader, *each, base, &paths);
		for_each(path, &paths) {
			if (setting->type == GIT_HOOKS)
				r = git_hooks_add_hooks_path(search, *path);
			else if (setting->type == GIT_TEMPLATE)
				r = git_hooks_add_directory(search, *path);
			else if (!is_directory(*path))
				git_search_add(search, GIT_RECORD_CONFIG, *path);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

/* Adds what a configuration names whichever worktree git runs in. */
static int add_config(struct git_search *search, const struct git_config *config)
{
	for_each(file, &config->included)
		git_search_add(search, GIT_RECORD_CONFIG, *file);
	return add_settings(search, config, NULL, false);
}

static int read_config(struct git_search *search, const char *git, const char *name,
                       struct git_config *config)
{
	_cleanup_free_ char *path = xformat("%s/%s", git, name);
	int r = git_config_read(&search->reader, path, config);

	if (r < 0)
		return r;
	/* If the file is a link, the policy's rules cover only the link, so lock its target too. */
	if (is_link(path))
		git_search_add(search, GIT_RECORD_CONFIG, path);
	return add_config(search, config);
}

static void add_file_in(struct git_search *search, enum git_record type, const char *directory,
                        const char *name)
{
	_cleanup_free_ char *path = xformat("%s/%s", directory, name);

	git_search_add(search, type, path);
}

/* The .git file of a submodule or a linked worktree could be pointed at another repository. */
static void add_gitfile(struct git_search *search, const char *root)
{
	_cleanup_free_ char *path = xformat("%s/.git", root);

	if (!is_directory(path))
		git_search_add(search, GIT_RECORD_POINTER, path);
}

/* Appends the roots of the worktree whose git directory is `git`. A bare repository has none. */
static int find_worktree_roots(struct git_search *search, const char *git, bool linked,
                               strings *out)
{
	static const char *const files[] = {"config", "config.worktree"};
	_cleanup_(strings_clear) strings written = {};

	if (linked) {
		_cleanup_free_ char *pointer = xformat("%s/gitdir", git);
		_cleanup_free_ char *gitfile = NULL;
		int r = access(pointer, R_OK) < 0 ? last_error() : 0;

		if (r < 0 && !git_finds_nothing(pointer, -r))
			return fail(&search->reader.error, r, "cannot read %s: %m", pointer);
		/* With this file changed, the next run would not find the worktree. */
		git_search_add(search, GIT_RECORD_POINTER, pointer);
		gitfile = file_first_line(pointer);
		if (gitfile && endswith(gitfile, "/.git"))
			vec_push(&written, xstrndup(gitfile, strlen(gitfile) - strlen(".git")));
	} else if (endswith(git, "/.git")) {
		vec_push(&written, xstrdup(".."));
	}
	for (size_t i = 0; i < ELEMENTS(files); i++) {
		_cleanup_free_ char *path = xformat("%s/%s", git, files[i]);
		int r = git_config_read_worktree(&search->reader, path, &written);

		if (r < 0)
			return r;
	}
	for_each(each, &written) {
		_cleanup_free_ char *path = xformat("%s/%s", **each == '/' ? "" : git, *each);

		vec_push(out, path_resolve(path, NULL, NULL));
	}
	return 0;
}

/* Adds what one worktree's settings name. Its `git` is `shared`, or lies in shared/worktrees. */
static int add_worktree(struct git_search *search, const char *shared, const char *git,
                        const struct git_config *local)
{
	_cleanup_free_ char *linked = streq(git, shared) ? NULL : linked_worktree_root(git);
	_cleanup_(git_config_clear) struct git_config own = {};
	const struct git_config *levels[] = {&search->global, local, &own};
	_cleanup_(strings_clear) strings roots = {};
	bool in_submodule = !streq(shared, search->git), relative = false;
	int r = read_config(search, git, "config.worktree", &own);

	if (r < 0)
		return r;
	vec_push(&search->modules, xformat("%s/modules", git));
	/*
	 * commondir redirects to another repository. Policies name these files with wildcards, and
	 * only a rule that spells a directory out keeps a link from taking its place.
	 */
	if (in_submodule || !streq(git, shared)) {
		add_file_in(search, GIT_RECORD_POINTER, git, "config.worktree");
		add_file_in(search, GIT_RECORD_POINTER, git, "commondir");
	}
	if (linked)
		add_gitfile(search, linked);
	for (size_t i = 0; i < ELEMENTS(levels); i++)
		relative |= has_relative_path(levels[i]);
	if (!relative)
		return 0;

	r = find_worktree_roots(search, git, !streq(git, shared), &roots);
	if (!in_submodule && streq(git, shared) && !strings_have(&roots, search->root))
		vec_push(&roots, xstrdup(search->root));
	vec_push(&search->bases, path_resolve(git, NULL, NULL));
	for_each(top, &roots)
		vec_push(&search->bases, xstrdup(*top));
	for (size_t i = 0; r >= 0 && i < ELEMENTS(levels); i++) {
		/* The hooks for a push into this repository run in its git directory. */
		r = add_settings(search, levels[i], git, true);
		for_each(top, &roots)
			if (r >= 0)
				r = add_settings(search, levels[i], *top, false);
	}
	return r;
}

static int add_repository(struct git_search *search, const char *git)
{
	_cleanup_free_ char *hooks = xformat("%s/hooks", git);
	_cleanup_free_ char *worktrees = xformat("%s/worktrees", git);
	_cleanup_(git_config_clear) struct git_config local = {};
	_cleanup_(strings_clear) strings directories = {};
	int r = read_config(search, git, "config", &local);

	if (r < 0)
		return r;
	if (is_link(hooks))
		r = git_hooks_add_directory(search, hooks);
	else
		r = git_hooks_add_link_targets(search, hooks);
	if (r < 0)
		return r;
	vec_push(&directories, xstrdup(git));
	r = git_search_list(search, worktrees, &directories, &directories);
	for_each(directory, &directories)
		if (r >= 0)
			r = add_worktree(search, git, *directory, &local);
	return r;
}

/* A submodule's name may hold slashes, so its git directory lies at any depth under modules/. */
static int add_submodules(struct git_search *search)
{
	for (size_t i = 0; i < search->modules.count; i++) {
		const char *directory = search->modules.items[i];
		_cleanup_free_ char *config = xformat("%s/config", directory);
		int r;

		if (access(config, F_OK) == 0 && !is_directory(config))
			r = add_repository(search, directory);
		else
			r = git_search_list(search, directory, &search->modules, &search->modules);
		if (r < 0)
			return r;
	}
	return 0;
}

/*
 * Lists the system and global files. Variables only add to them, as another shell may lack those.
 */
static void list_global_files(const struct git_reader *reader, strings *out)
{
	static const struct {
		const char *name, *suffix;
	} variables[] = {{"GIT_CONFIG_SYSTEM", ""},
	                 {"GIT_CONFIG_GLOBAL", ""},
	                 {"XDG_CONFIG_HOME", "/git/config"}};

	vec_push(out, xstrdup("/etc/gitconfig"));
	for_each(prefix, &reader->prefixes)
		if (!streq(*prefix, "/usr"))
			vec_push(out, path_absolute(*prefix, "etc/gitconfig"));
	git_path_expand(reader, "~/.gitconfig", NULL, out);
	git_path_expand(reader, "~/.config/git/config", NULL, out);
	for (size_t i = 0; i < ELEMENTS(variables); i++) {
		const char *value = getenv(variables[i].name), *suffix = variables[i].suffix;
		const struct scope *scope = &reader->plan->scope;

		if (!value || !*value)
			continue;
		if (value[0] == '/') {
			vec_push(out, xformat("%s%s", value, suffix));
			continue;
		}
		/* git reads the configuration both before and after it moves to the top. */
		vec_push(out, xformat("%s/%s%s", scope->directory, value, suffix));
		vec_push(out, xformat("%s/%s%s", scope->root, value, suffix));
	}
}

static int add_project(struct git_search *search, const struct project_repositories *project)
{
	for_each(root, &project->findings.gitlinks)
		add_gitfile(search, *root);
	for_each(repository, &project->list) {
		int r;

		add_gitfile(search, repository->root);
		if (repository_is_part_of_another(&project->list, repository))
			continue;
		/* If .git were made unusable, git would take a top with a HEAD for a bare
		 * repository. */
		add_file_in(search, GIT_RECORD_CONFIG, repository->root, "HEAD");
		search->root = repository->root;
		search->git = repository->git;
		r = add_repository(search, repository->git);
		if (r < 0)
			return r;
		r = add_submodules(search);
		if (r < 0)
			return r;
		strings_clear(&search->modules);
	}
	return 0;
}

static void put_project(struct git_search *search, const struct project_repositories *project)
{
	for_each(repository, &project->list) {
		git_search_put(search, GIT_RECORD_ROOT, repository->root);
		git_search_put(search, GIT_RECORD_GIT, repository->git);
		git_search_put(search, GIT_RECORD_OWN, repository->own);
		if (repository->has_gitlinks)
			git_search_put(search, GIT_RECORD_HAS_GITLINKS, "");
	}
	for_each(path, &project->findings.tracked_hidden)
		git_search_put(search, GIT_RECORD_TRACKED, *path);
}

static int search_all(struct git_search *search, const struct project_repositories *project)
{
	_cleanup_(strings_clear) strings files = {};
	int r;

	list_global_files(&search->reader, &files);
	for_each(file, &files) {
		r = git_config_read(&search->reader, *file, &search->global);
		if (r < 0)
			return r;
		git_search_add(search, GIT_RECORD_CONFIG, *file);
	}
	r = git_config_read_environment(&search->reader, &search->global);
	if (r < 0)
		return r;
	r = add_config(search, &search->global);
	if (r < 0)
		return r;
	return add_project(search, project);
}

void git_paths_find(const struct plan *plan, bool locks, FILE *out)
{
	_cleanup_(project_repositories_clear) struct project_repositories project = {};
	struct git_search search = {.root = plan->scope.root, .git = plan->scope.git, .out = out};

	project_repositories_find(plan, &project);
	put_project(&search, &project);
	git_reader_init(&search.reader, plan);
	if (locks && search_all(&search, &project) < 0)
		git_search_put(&search, GIT_RECORD_ERROR, search.reader.error);
	strings_clear(&search.bases);
	strings_clear(&search.modules);
	git_config_clear(&search.global);
	git_reader_clear(&search.reader);
}
