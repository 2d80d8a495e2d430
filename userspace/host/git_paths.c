// SPDX-License-Identifier: GPL-2.0-only
/*
 * The system, global and environment settings apply to every repository. Each repository, which is
 * the project's or a submodule's, adds its own, and each of its worktrees may add more. A relative
 * path in any of them starts at the top of the worktree in which git runs.
 */

#include "host/git_paths.h"

#include "base/file.h"
#include "host/git_config.h"
#include "host/git_repositories.h"
#include "host/shell_programs.h"
#include "policy/resolve/pattern.h"
#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#define MAX_DIRECTORIES 20000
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

struct search {
	struct git_reader reader;
	struct git_config global;
	const char *root,
		*git;  /* of the repository that is being searched; there may be no `git` */
	strings bases; /* the worktrees and git directories at which relative paths have started */
	strings modules; /* the directories that may hold submodules, or be one */
	size_t directories;
	FILE *out;
};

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

static void put_record(struct search *search, enum git_record type, const char *text)
{
	fprintf(search->out, "%c%s%c", type, text, 0);
}

/* Whether locking the whole directory would lock a project, a home or a directory like /tmp. */
static bool is_too_wide(const struct search *search, const char *path)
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

static void add_path(struct search *search, enum git_record type, const char *path)
{
	_cleanup_free_ char *plain = path_absolute("/", path);
	_cleanup_free_ char *real = path_resolve(path, NULL, NULL);
	struct stat status;

	/* A link to /dev/null is locked where it stands. The device has nothing to protect. */
	if (path_is_descriptor(plain) || (lstat(path, &status) == 0 && S_ISCHR(status.st_mode)))
		return;
	if (!strstr(path, "/..")) {
		put_record(search, type, plain);
		return;
	}
	put_record(search, type, real);
	if (!streq(plain, real) && !is_too_wide(search, plain))
		put_record(search, type, plain);
	/*
	 * A link in place of the directory before ".." would send git elsewhere. No link can be
	 * made at a directory that a rule names literally, so lock a file in it that nothing uses.
	 */
	for (const char *up = path; (up = strstr(up + 1, "/../"));) {
		_cleanup_free_ char *name = xformat("%.*s/.cordon-no-link", (int)(up - path), path);
		_cleanup_free_ char *rule = path_absolute("/", name);

		put_record(search, type, rule);
	}
}

/* Appends the paths of the directories and of the links in a directory. */
static int list_directory(struct search *search, const char *path, strings *directories,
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

/* Adds what the links in one directory lead to, and appends the directories beneath it. */
static int add_links_in(struct search *search, const char *directory, strings *below)
{
	_cleanup_(strings_clear) strings links = {};
	int r = list_directory(search, directory, below, &links);

	if (r < 0)
		return r;
	for_each(link, &links) {
		_cleanup_free_ char *path = NULL;
		char target[PATH_MAX] = "";

		if (readlink(*link, target, sizeof(target) - 1) < 0)
			return fail(&search->reader.error, errno, "cannot read the link %s: %m",
			            *link);
		path = target[0] == '/' ? xstrdup(target) : xformat("%s/%s", directory, target);
		if (is_too_wide(search, path))
			continue;
		add_path(search, GIT_RECORD_HOOK, path);
		if (is_directory(path))
			vec_push(below, TAKE_PTR(path));
	}
	return 0;
}

/* Adds the targets of the links in a hooks directory, which a rule on it does not cover. */
static int add_link_targets(struct search *search, const char *hooks)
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

static void add_hook_names(struct search *search, const char *directory)
{
	for (size_t i = 0; i < ELEMENTS(hook_names); i++) {
		_cleanup_free_ char *hook = xformat("%s/%s", directory, hook_names[i]);

		add_path(search, GIT_RECORD_HOOK, hook);
	}
}

static int add_hooks_directory(struct search *search, const char *directory)
{
	if (is_too_wide(search, directory)) {
		add_hook_names(search, directory);
		return 0;
	}
	add_path(search, GIT_RECORD_HOOK, directory);
	return add_link_targets(search, directory);
}

/* Adds the start-up files that husky's hooks source. */
static void add_husky_startup_files(struct search *search)
{
	const char *xdg = getenv("XDG_CONFIG_HOME");
	_cleanup_(strings_clear) strings files = {};

	git_path_expand(&search->reader, "~/.huskyrc", NULL, &files);
	git_path_expand(&search->reader, "~/.config/husky/init.sh", NULL, &files);
	if (xdg && xdg[0] == '/')
		vec_push(&files, xformat("%s/husky/init.sh", xdg));
	for_each(file, &files)
		add_path(search, GIT_RECORD_HOOK, *file);
}

/* Adds a core.hooksPath. husky 9 sets it to DIR/_, whose stubs run DIR/NAME. husky 8 sets DIR. */
static int add_hooks_path(struct search *search, const char *path)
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
			int r = add_hooks_directory(search, parent);

			if (r < 0)
				return r;
		} else {
			add_hook_names(search, parent);
		}
	} else if (streq(plain, usual) || access(script, F_OK) == 0) {
		add_husky_startup_files(search);
		put_record(search, GIT_RECORD_HUSKY_8, plain);
	}
	return add_hooks_directory(search, path);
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
static int add_settings(struct search *search, const struct git_config *config, const char *base,
                        bool hooks_only)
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
				r = add_hooks_path(search, *path);
			else if (setting->type == GIT_TEMPLATE)
				r = add_hooks_directory(search, *path);
			else if (!is_directory(*path))
				add_path(search, GIT_RECORD_CONFIG, *path);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

/* Adds what a configuration names whichever worktree git runs in. */
static int add_config(struct search *search, const struct git_config *config)
{
	for_each(file, &config->included)
		add_path(search, GIT_RECORD_CONFIG, *file);
	return add_settings(search, config, NULL, false);
}

static int read_config(struct search *search, const char *git, const char *name,
                       struct git_config *config)
{
	_cleanup_free_ char *path = xformat("%s/%s", git, name);
	int r = git_config_read(&search->reader, path, config);

	if (r < 0)
		return r;
	/* If the file is a link, the policy's rules cover only the link, so lock its target too. */
	if (is_link(path))
		add_path(search, GIT_RECORD_CONFIG, path);
	return add_config(search, config);
}

static void add_file_in(struct search *search, enum git_record type, const char *directory,
                        const char *name)
{
	_cleanup_free_ char *path = xformat("%s/%s", directory, name);

	add_path(search, type, path);
}

/* The .git file of a submodule or a linked worktree could be pointed at another repository. */
static void add_gitfile(struct search *search, const char *root)
{
	_cleanup_free_ char *path = xformat("%s/.git", root);

	if (!is_directory(path))
		add_path(search, GIT_RECORD_POINTER, path);
}

/* Appends the roots of the worktree whose git directory is `git`. A bare repository has none. */
static int find_worktree_roots(struct search *search, const char *git, bool linked, strings *out)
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
		add_path(search, GIT_RECORD_POINTER, pointer);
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
static int add_worktree(struct search *search, const char *shared, const char *git,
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

static int add_repository(struct search *search, const char *git)
{
	_cleanup_free_ char *hooks = xformat("%s/hooks", git);
	_cleanup_free_ char *worktrees = xformat("%s/worktrees", git);
	_cleanup_(git_config_clear) struct git_config local = {};
	_cleanup_(strings_clear) strings directories = {};
	int r = read_config(search, git, "config", &local);

	if (r < 0)
		return r;
	if (is_link(hooks))
		r = add_hooks_directory(search, hooks);
	else
		r = add_link_targets(search, hooks);
	if (r < 0)
		return r;
	vec_push(&directories, xstrdup(git));
	r = list_directory(search, worktrees, &directories, &directories);
	for_each(directory, &directories)
		if (r >= 0)
			r = add_worktree(search, git, *directory, &local);
	return r;
}

/* A submodule's name may hold slashes, so its git directory lies at any depth under modules/. */
static int add_submodules(struct search *search)
{
	for (size_t i = 0; i < search->modules.count; i++) {
		const char *directory = search->modules.items[i];
		_cleanup_free_ char *config = xformat("%s/config", directory);
		int r;

		if (access(config, F_OK) == 0 && !is_directory(config))
			r = add_repository(search, directory);
		else
			r = list_directory(search, directory, &search->modules, &search->modules);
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

static int add_project(struct search *search, const struct project_repositories *project)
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

static void put_project(struct search *search, const struct project_repositories *project)
{
	for_each(repository, &project->list) {
		put_record(search, GIT_RECORD_ROOT, repository->root);
		put_record(search, GIT_RECORD_GIT, repository->git);
		put_record(search, GIT_RECORD_OWN, repository->own);
		if (repository->has_gitlinks)
			put_record(search, GIT_RECORD_HAS_GITLINKS, "");
	}
	for_each(path, &project->findings.tracked_hidden)
		put_record(search, GIT_RECORD_TRACKED, *path);
}

static int search_all(struct search *search, const struct project_repositories *project)
{
	_cleanup_(strings_clear) strings files = {};
	int r;

	list_global_files(&search->reader, &files);
	for_each(file, &files) {
		r = git_config_read(&search->reader, *file, &search->global);
		if (r < 0)
			return r;
		add_path(search, GIT_RECORD_CONFIG, *file);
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
	struct search search = {.root = plan->scope.root, .git = plan->scope.git, .out = out};

	project_repositories_find(plan, &project);
	put_project(&search, &project);
	git_reader_init(&search.reader, plan);
	if (locks && search_all(&search, &project) < 0)
		put_record(&search, GIT_RECORD_ERROR, search.reader.error);
	strings_clear(&search.bases);
	strings_clear(&search.modules);
	git_config_clear(&search.global);
	git_reader_clear(&search.reader);
}
