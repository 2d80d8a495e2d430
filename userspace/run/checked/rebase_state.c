// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/rebase_state.h"

#include "base/file.h"
#include "policy/resolve/decide.h"
#include "run/checked/target.h"
#include <dirent.h>

#define REBASE "rebase-merge"
#define TODO REBASE "/git-rebase-todo"
#define SEQUENCER "sequencer"

static void add_directory(strings *out, const char *path)
{
	_cleanup_free_ char *real = realpath(path, NULL);

	if (real && !strings_have(out, real))
		vec_push(out, TAKE_PTR(real));
}

/* The sandbox can also write the state of a worktree that lies outside the project. */
static void list_directories(const struct plan *plan, strings *out)
{
	for_each(repository, &plan->repositories) {
		_cleanup_free_ char *path = xformat("%s/worktrees", repository->git);
		struct dirent **names = NULL;

		add_directory(out, repository->git);
		for (int i = scandir(path, &names, NULL, NULL); i-- > 0; free(names[i])) {
			_cleanup_free_ char *own = path_absolute(path, names[i]->d_name);

			add_directory(out, own);
		}
		free(names);
	}
}

/* No other command of the list starts as `exec` and its abbreviation do. */
static bool is_command(const char *line)
{
	line += strspn(line, " \t\r");
	return line[0] == 'x' || startswith(line, "ex");
}

/* Reads a file through no symbolic link. The target stays empty if its directory is absent. */
static int read_state(const char *git, const char *name, struct target *target,
                      struct contents *ret)
{
	_cleanup_close_ int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_free_ char *path = path_absolute(git, name);
	int r = target_open(root, path, target);

	if (r < 0)
		return r == -ENOENT || r == -ENOTDIR ? 0 : r;
	return target_read(target, target->name, ret);
}

void rebase_state_list_commands(const struct plan *plan, strings *out)
{
	_cleanup_(strings_clear) strings directories = {};

	list_directories(plan, &directories);
	for_each(git, &directories) {
		_cleanup_(contents_clear) struct contents todo = {};
		_cleanup_(target_clear) struct target target = {};

		read_state(*git, TODO, &target, &todo);
		for (char *rest = todo.bytes, *line; (line = strsep(&rest, "\n"));)
			if (is_command(line))
				vec_push(out, xstrdup(line));
	}
}

/* Turns each unknown command into a comment. Like git, it reads no further than a NUL. */
static int disable_commands(const char *git, const strings *known, strings *notes)
{
	_cleanup_(contents_clear) struct contents old = {}, new = {};
	_cleanup_(target_clear) struct target target = {};
	const char *first = NULL;
	int r = read_state(git, TODO, &target, &old);
	FILE *out;

	if (r < 0 || !old.bytes)
		return r;
	new.mode = old.mode;
	out = must(open_memstream(&new.bytes, &new.size));
	for (char *rest = old.bytes, *line; (line = strsep(&rest, "\n"));) {
		bool is_unknown = is_command(line) && !strings_have(known, line);

		if (is_unknown && !first)
			first = line;
		fprintf(out, "%s%s%s", is_unknown ? "# " : "", line, rest ? "\n" : "");
	}
	must(fclose(out) == 0 ? new.bytes : NULL);
	if (!first)
		return 0;
	r = target_write(&target, &new);
	if (r >= 0)
		vec_push(notes, xformat("left a rebase in %s with commands to run, which are now "
		                        "comments in `git rebase --edit-todo`. The first: %.100s",
		                        git, first));
	return r;
}

/* git runs git-merge-STRATEGY, and with a slash in it that is a path in the worktree. */
static int check_strategy(const char *git, const char *name, const char *key)
{
	_cleanup_(contents_clear) struct contents file = {};
	_cleanup_(target_clear) struct target target = {};
	int r = read_state(git, name, &target, &file);

	if (r < 0 || !file.bytes || !memchr(file.bytes, '/', file.size))
		return r;
	return strlen(file.bytes) != file.size || strcasestr(file.bytes, key) ? -EPERM : 0;
}

static void disable_state(const char *git, const char *name, strings *notes)
{
	_cleanup_free_ char *renamed = NULL;
	int r = entry_rename_aside(git, name, &renamed);

	if (r == -ENOENT)
		return;
	if (r < 0)
		vec_push(notes,
		         xformat("left %s/%s, from which git could run a program. Remove it, "
		                 "which cordon could not: %s",
		                 git, name, strerror(-r)));
	else
		vec_push(notes, xformat("left %s/%s, from which git could run a program. It is now "
		                        "%s",
		                        git, name, renamed));
}

void rebase_state_disable(const struct plan *plan, const strings *more, const strings *known,
                          strings *notes)
{
	_cleanup_(strings_clear) strings directories = {};

	list_directories(plan, &directories);
	for_each(git, more)
		add_directory(&directories, *git);
	for_each(git, &directories) {
		if (!decide_file(&plan->ruleset, *git, true).allowed)
			continue;
		if (check_strategy(*git, REBASE "/strategy", "") < 0 ||
		    disable_commands(*git, known, notes) < 0)
			disable_state(*git, REBASE, notes);
		if (check_strategy(*git, SEQUENCER "/opts", "strategy") < 0)
			disable_state(*git, SEQUENCER, notes);
	}
}
