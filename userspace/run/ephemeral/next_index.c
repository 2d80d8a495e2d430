// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/next_index.h"

#include "base/file.h"
#include "host/git_program.h"
#include "run/ephemeral/commits.h"

/* The id of the empty tree depends on the hash function. */
static int find_tree(const struct changes *changes, const char *commit, char **ret)
{
	int r;

	if (commit) {
		*ret = xstrdup(commit);
		return 0;
	}
	r = private_git_read(
		&changes->git,
		&(struct git_call){GIT_ARGUMENTS("hash-object", "-t", "tree", "--stdin")}, ret,
		NULL);
	if (r >= 0)
		(*ret)[strcspn(*ret, "\n")] = 0;
	return r;
}

/* Turns each ":MODE MODE ID ID STATUS", NUL, PATH into "MODE ID", tab, PATH for the new side. */
static char *to_index_info(const char *differences, size_t size, size_t id_length, size_t *ret_size)
{
	const size_t mode = strlen(":100644 "), id = mode + strlen("100644 ") + id_length + 1;
	char *text = NULL;
	FILE *out = must(open_memstream(&text, ret_size));

	for (const char *line = differences; line < differences + size && strlen(line) > id;) {
		const char *path = line + strlen(line) + 1;

		fprintf(out, "%.6s %.*s\t%s%c", line + mode, (int)id_length, line + id, path, 0);
		line = path + strlen(path) + 1;
	}
	return must(fclose(out) == 0 ? text : NULL);
}

/*
 * `apply` leaves a locked file as it is, and a sparse checkout lacks some files. Unless git skips
 * those, the next `commit -a` would revert what the new commits do to them.
 */
static bool is_skipped(struct changes *changes, const char *name, bool is_sparse)
{
	_cleanup_free_ char *path = path_join(changes->plan->scope.root, name);
	struct change change = {.path = path};

	layer_stat(changes->overlays, LAYER_HOST, path, &change.host);
	layer_stat(changes->overlays, LAYER_SANDBOX, path, &change.sandbox);
	if (is_sparse && !change.host.st_mode && !change.sandbox.st_mode)
		return true;
	if (change_is_allowed(changes, &change))
		return false;
	vec_push(&changes->skipped, TAKE_PTR(path));
	return true;
}

/* Takes the records that to_index_info() has made. Those of removals have the mode 0. */
static int mark_skipped(struct changes *changes, const char *records, size_t size)
{
	_cleanup_free_ char *patterns = path_join(changes->own_git, "info/sparse-checkout");
	bool is_sparse = layer_has(changes->overlays, LAYER_HOST, patterns);
	_cleanup_free_ char *names = NULL;
	size_t names_size;
	FILE *out = must(open_memstream(&names, &names_size));

	for (const char *record = records; record < records + size; record += strlen(record) + 1) {
		const char *name = strchr(record, '\t') + 1;

		if (record[0] == '0')
			vec_push(&changes->untracked, xstrdup(name));
		else if (is_skipped(changes, name, is_sparse))
			fprintf(out, "%s%c", name, 0);
	}
	must(fclose(out) == 0 ? names : NULL);
	if (!names_size)
		return 0;
	return private_git_run(&changes->git,
	                       &(struct git_call){GIT_ARGUMENTS("update-index", "--skip-worktree",
	                                                        "-z", "--stdin"),
	                                          .input = names, .input_size = names_size});
}

static int move_index(struct changes *changes)
{
	_cleanup_free_ char *old = NULL, *new = NULL, *differences = NULL, *lines = NULL;
	size_t size;
	int r = find_tree(changes, changes->old_head, &old);

	if (r < 0)
		return r;
	r = find_tree(changes, changes->new_head, &new);
	if (r < 0)
		return r;
	r = private_git_read(
		&changes->git,
		&(struct git_call){GIT_ARGUMENTS("diff-tree", "-r", "-z", "--no-renames",
	                                         "--ignore-submodules=none", old, new)},
		&differences, &size);
	if (r < 0)
		return r;
	lines = to_index_info(differences, size, changes->git.id_length, &size);
	r = private_git_run(&changes->git,
	                    &(struct git_call){GIT_ARGUMENTS("update-index", "--no-split-index",
	                                                     "-z", "--index-info"),
	                                       .input = lines, .input_size = size});
	return r < 0 ? r : mark_skipped(changes, lines, size);
}

/* git compares an index's time with its files' to catch changes in the same instant. */
static int copy_index(const struct changes *changes, int from, const char *name)
{
	_cleanup_free_ char *path = private_git_path(&changes->git, name);
	struct stat status;
	int r = entry_copy(from, AT_FDCWD, path, 0600);

	if (r >= 0 &&
	    (fstat(from, &status) < 0 ||
	     utimensat(AT_FDCWD, path, (struct timespec[]){status.st_atim, status.st_mtim}, 0) < 0))
		r = last_error();
	return r < 0 ? log_error(r, "cannot copy git's index: %m") : 0;
}

int next_index_make(struct changes *changes)
{
	_cleanup_free_ char *path = path_join(changes->own_git, "index");
	_cleanup_close_ int fd = layer_open_source(changes->overlays, LAYER_HOST, path, S_IFREG);
	int r;

	if (fd != -ENOENT) {
		if (fd < 0 || fstat(fd, &changes->index) < 0)
			return log_error(fd < 0 ? fd : errno, "cannot read %s: %m", path);
		r = copy_index(changes, fd, NEXT_INDEX);
		if (r < 0)
			return r;
	}
	return commits_move_worktree(changes) ? move_index(changes) : 0;
}

int index_list_tracked(const struct changes *changes, bool at_start, strings *out)
{
	_cleanup_free_ char *source = xformat("/proc/self/fd/%d", changes->overlays->first_index),
			    *text = NULL;
	_cleanup_close_ int first = at_start ? open(source, O_RDONLY | O_CLOEXEC) : -EBADF;
	const char *index = at_start ? "first-index" : NEXT_INDEX;
	size_t size;
	int r;

	if (at_start && first < 0)
		return 0;
	r = at_start ? copy_index(changes, first, index) : 0;
	if (r < 0)
		return r;
	r = private_git_read(&changes->git,
	                     &(struct git_call){GIT_ARGUMENTS("ls-files", "-z"), .index = index},
	                     &text, &size);
	if (r < 0)
		return r;
	for (const char *path = text; path < text + size; path += strlen(path) + 1)
		vec_push(out, xstrdup(path));
	names_sort(out);
	return 0;
}
