// SPDX-License-Identifier: GPL-2.0-only
/*
 * No file of the sandbox's repository is ever copied to the host's. Its objects go into a private
 * repository. There git packs those that the changed references need, and checks that pack as it
 * would a fetched one. References are written anew, once their names and values have been checked.
 */

#include "run/ephemeral/commits.h"

#include "base/file.h"
#include "base/text.h"
#include "host/git_program.h"
#include "run/ephemeral/next_index.h"
#include "run/ephemeral/refs.h"

#define BRANCHES "refs/heads/"
#define STASH "refs/stash"
#define SYMBOLIC "ref: "
#define MAX_COMMITS_LISTED "--max-count=1000"

struct sides {
	json_t *host, *sandbox; /* as refs_read() gives them */
	char *host_head, *sandbox_head;
};

static void sides_clear(struct sides *sides)
{
	json_decref(sides->host);
	json_decref(sides->sandbox);
	free(sides->host_head);
	free(sides->sandbox_head);
}

char *git_own_directory(const struct scope *scope)
{
	_cleanup_free_ char *line = scope->gitfile ? file_first_line(scope->gitfile) : NULL;
	const char *target = line ? startswith(line, "gitdir: ") : NULL;
	_cleanup_free_ char *joined = target ? path_absolute(scope->root, target) : NULL;
	_cleanup_free_ char *real = joined ? realpath(joined, NULL) : NULL;

	if (!scope->git)
		return NULL;
	return real && path_within(real, scope->git) ? TAKE_PTR(real) : xstrdup(scope->git);
}

static const char *value_of(json_t *refs, const char *name)
{
	return json_string_value(json_object_get(refs, name));
}

static bool is_id(const struct changes *changes, const char *text)
{
	return object_id_is_valid(text, changes->git.id_length);
}

static bool upper_has(const struct changes *changes, const char *directory, const char *name)
{
	_cleanup_free_ char *path = path_join(directory, name);

	return layer_has(changes->overlays, LAYER_UPPER, path);
}

static bool is_touched(const struct changes *changes, const char *name)
{
	const char *git = changes->plan->scope.git;

	return upper_has(changes, git, "packed-refs") ||
	       (ref_name_is_valid(name) && upper_has(changes, git, name));
}

static int add_ref(struct changes *changes, const char *directory, const char *name,
                   const char *old, const char *new)
{
	_cleanup_free_ char *packed = path_join(directory, "packed-refs");
	struct ref_change ref = {.name = xstrdup(name),
	                         .path = path_join(directory, name),
	                         .old = old ? xstrdup(old) : NULL,
	                         .new = xstrdup(new)};
	int r = layer_stat(changes->overlays, LAYER_HOST, ref.path, &ref.host);
	struct stat holder = ref.host;

	if (r >= 0 && !holder.st_mode && old)
		r = layer_stat(changes->overlays, LAYER_HOST, packed, &holder);
	ref.conflict = old && baseline_host_has_changed(&changes->baseline, ref.path, &holder);
	vec_push(&changes->refs, ref);
	return r < 0 ? log_error(r, "cannot look at %s: %m", ref.path) : 0;
}

/* The host cannot have both refs/heads/a and refs/heads/a/b. */
static bool clashes(json_t *refs, const char *name)
{
	const char *other;
	json_t *value;

	json_object_foreach(refs, other, value)
		if (!streq(name, other) && (path_within(name, other) || path_within(other, name)))
			return true;
	return false;
}

/* Popping a stash moves the reference too, but to one that the host's reflog has. */
static bool is_new_stash(const struct changes *changes, const char *id)
{
	_cleanup_free_ char *path = path_join(changes->plan->scope.git, "logs/" STASH), *log = NULL;

	layer_read(changes->overlays, LAYER_HOST, path, MAX_REFLOG, &log, NULL);
	return !log || !strstr(log, id);
}

static int compare_refs(struct changes *changes, const struct sides *sides)
{
	const char *name;
	json_t *value;
	int r;

	json_object_foreach(sides->host, name, value)
		if (!json_object_get(sides->sandbox, name) && is_touched(changes, name))
			changes_omit(changes, name, OMITTED_REF);
	json_object_foreach(sides->sandbox, name, value) {
		const char *old = value_of(sides->host, name), *new = json_string_value(value);

		if ((old && streq(old, new)) || !is_touched(changes, name))
			continue;
		if (streq(name, STASH))
			changes->has_new_stash = is_new_stash(changes, new);
		if (!ref_name_is_valid(name) || !is_id(changes, new) ||
		    (old && !is_id(changes, old)) ||
		    !(startswith(name, BRANCHES) || startswith(name, "refs/tags/")) ||
		    clashes(sides->host, name)) {
			changes_omit(changes, name, OMITTED_REF);
			continue;
		}
		r = add_ref(changes, changes->plan->scope.git, name, old, new);
		if (r < 0)
			return r;
	}
	return 0;
}

static const char *branch_of(const char *head)
{
	const char *name = startswith(head ?: "", SYMBOLIC);

	return name && startswith(name, BRANCHES) && ref_name_is_valid(name) ? name : NULL;
}

static int compare_heads(struct changes *changes, const struct sides *sides)
{
	const char *old = sides->host_head, *new = sides->sandbox_head;

	if (!upper_has(changes, changes->own_git, "HEAD") || (old && new &&streq(old, new)))
		return 0;
	if (branch_of(new) || is_id(changes, new))
		return add_ref(changes, changes->own_git, "HEAD", old, new);
	changes_omit(changes, "HEAD", OMITTED_REF);
	return 0;
}

static int read_sides(struct changes *changes, struct sides *sides)
{
	_cleanup_free_ char *head = path_join(changes->own_git, "HEAD");
	const char *git = changes->plan->scope.git;
	int r = refs_read(changes->overlays, LAYER_HOST, git, &sides->host);

	if (r >= 0)
		r = refs_read(changes->overlays, LAYER_SANDBOX, git, &sides->sandbox);
	if (r < 0)
		return log_error(r, "cannot read the references in %s: %m", git);
	sides->host_head = ref_file_read(changes->overlays, LAYER_HOST, head);
	sides->sandbox_head = ref_file_read(changes->overlays, LAYER_SANDBOX, head);
	return 0;
}

/* The sandbox's own index of a pack is not trusted, and git makes another. */
static int take_object_file(const struct changes *changes, const char *directory, const char *name)
{
	_cleanup_free_ char *path =
		xformat("%s/objects/%s/%s", changes->plan->scope.git, directory, name);
	_cleanup_free_ char *target = xformat("%s/objects/%s", changes->git.directory, directory);
	bool is_pack = streq(directory, "pack") && endswith(name, ".pack");
	_cleanup_close_ int fd = -EBADF;
	struct stat status;
	int r;

	if (!is_pack && !(object_id_is_valid(directory, 2) &&
	                  object_id_is_valid(name, changes->git.id_length - 2)))
		return 0;
	r = layer_stat(changes->overlays, LAYER_SANDBOX, path, &status);
	if (r >= 0 && (!S_ISREG(status.st_mode) || layer_has(changes->overlays, LAYER_HOST, path)))
		return 0;
	/* git writes no sparse file, and copying one could fill the disk. */
	if (r >= 0 && status.st_size > MAX_FILE_SIZE && status.st_size > status.st_blocks * 512)
		r = -EFBIG;
	if (r >= 0)
		r = fd = layer_open_source(changes->overlays, LAYER_SANDBOX, path, S_IFREG);
	if (r >= 0 && is_pack)
		return private_git_run(
			&changes->git,
			&(struct git_call){GIT_ARGUMENTS("index-pack", "--stdin"), .input_fd = fd});
	if (r >= 0)
		r = directories_make(target);
	replace(&target, path_join(target, name));
	if (r >= 0)
		r = entry_copy(fd, AT_FDCWD, target, 0400);
	return r < 0 ? log_error(r, "cannot copy %s: %m", path) : 0;
}

static int take_objects(const struct changes *changes)
{
	_cleanup_free_ char *objects = path_join(changes->plan->scope.git, "objects");
	_cleanup_(strings_clear) strings directories = {};
	int r = layer_list(changes->overlays, LAYER_UPPER, objects, &directories);

	if (r < 0)
		return log_error(r, "cannot list %s: %m", objects);
	for_each(directory, &directories) {
		_cleanup_free_ char *path = path_join(objects, *directory);
		_cleanup_(strings_clear) strings names = {};

		r = layer_list(changes->overlays, LAYER_UPPER, path, &names);
		if (r < 0)
			return log_error(r, "cannot list %s: %m", path);
		for_each(name, &names) {
			r = take_object_file(changes, *directory, *name);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

static char *list_revisions(const struct changes *changes, const struct sides *sides)
{
	char *text = NULL;
	const char *name;
	json_t *value;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	for_each(ref, &changes->refs)
		if (is_id(changes, ref->new))
			fprintf(out, "%s\n", ref->new);
	json_object_foreach(sides->host, name, value)
		if (is_id(changes, json_string_value(value)))
			fprintf(out, "^%s\n", json_string_value(value));
	if (is_id(changes, sides->host_head))
		fprintf(out, "^%s\n", sides->host_head);
	return must(fclose(out) == 0 ? text : NULL);
}

/* Afterwards git sees only the host's objects and the checked pack. */
static int verify_objects(struct changes *changes)
{
	const char *revisions = changes->revisions;
	_cleanup_close_ int pack = private_git_output(
		&changes->git,
		&(struct git_call){GIT_ARGUMENTS("pack-objects", "-q", "--revs", "--stdout"),
	                           .input = revisions});
	int r;

	if (pack < 0)
		return pack;
	r = private_git_new_objects(&changes->git, changes->plan, VERIFIED_OBJECTS);
	if (r < 0)
		return r;
	r = private_git_run(&changes->git, &(struct git_call){GIT_ARGUMENTS("index-pack", "--stdin",
	                                                                    "--fsck-objects"),
	                                                      .input_fd = pack});
	if (r < 0)
		return r;
	/* An object that was stored under a wrong id has its true one in the pack, and is missed
	 * here. */
	return private_git_run(
		&changes->git,
		&(struct git_call){GIT_ARGUMENTS("rev-list", "--objects", "--quiet", "--stdin"),
	                           .input = revisions});
}

/* Returns 1 or 0. */
static int is_ancestor(const struct changes *changes, const char *older, const char *newer)
{
	int r = private_git_run(
		&changes->git,
		&(struct git_call){GIT_ARGUMENTS("merge-base", "--is-ancestor", older, newer),
	                           .may_say_no = true});

	return r == -ENODATA ? 0 : r < 0 ? r : 1;
}

/* Returns 1 if the host has only gone on from the sandbox's value, so that nothing is to be done.
 */
static int check_branch(const struct changes *changes, struct ref_change *ref)
{
	_cleanup_free_ char *type = NULL;
	int r = private_git_read(&changes->git,
	                         &(struct git_call){GIT_ARGUMENTS("cat-file", "-t", ref->new)},
	                         &type, NULL);

	if (r < 0)
		return r;
	if (!streq(type, "commit\n"))
		return log_error(EBADMSG, "the sandbox's %s is not at a commit", ref->name);
	if (!ref->conflict || !is_id(changes, ref->old))
		return 0;
	r = is_ancestor(changes, ref->old, ref->new);
	if (r < 0)
		return r;
	ref->conflict = !r;
	return r ? 0 : is_ancestor(changes, ref->new, ref->old);
}

void ref_change_clear(struct ref_change *ref)
{
	free(ref->name);
	free(ref->path);
	free(ref->old);
	free(ref->new);
}

static int check_branches(struct changes *changes)
{
	for (size_t i = 0; i < changes->refs.count; i++) {
		struct ref_change *ref = &changes->refs.items[i];
		int r = is_id(changes, ref->new) && !startswith(ref->name, "refs/tags/")
		                ? check_branch(changes, ref)
		                : 0;

		if (r < 0)
			return r;
		if (!r)
			continue;
		ref_change_clear(ref);
		memmove(ref, ref + 1, (--changes->refs.count - i--) * sizeof(*ref));
	}
	return 0;
}

static const char *new_value(const struct changes *changes, const char *name)
{
	for_each(ref, &changes->refs)
		if (streq(ref->name, name))
			return ref->new;
	return NULL;
}

static char *copy_id(const struct changes *changes, const char *text)
{
	return is_id(changes, text) ? xstrdup(text) : NULL;
}

static int resolve_heads(struct changes *changes, const struct sides *sides)
{
	const char *old = sides->host_head, *new = new_value(changes, "HEAD") ?: old;
	const char *old_branch = branch_of(old), *new_branch = branch_of(new);
	_cleanup_free_ char *path = path_join(changes->own_git, "HEAD");
	struct stat status;

	changes->old_head = copy_id(changes, old_branch ? value_of(sides->host, old_branch) : old);
	changes->new_head = copy_id(changes, !new_branch ? new : new_value(changes, new_branch) ?: value_of(sides->host, new_branch));
	/* If the host has switched branches, the sandbox's files belong to another one. */
	if (changes->refs.count && old && new == old &&
	    !(old_branch && new_value(changes, old_branch)) &&
	    !upper_has(changes, changes->own_git, "HEAD") &&
	    layer_stat(changes->overlays, LAYER_HOST, path, &status) >= 0 &&
	    baseline_host_has_changed(&changes->baseline, path, &status))
		return add_ref(changes, changes->own_git, "HEAD", old, old);
	return 0;
}

static int list_commits(struct changes *changes)
{
	_cleanup_free_ char *text = NULL;
	int r = private_git_read(&changes->git,
	                         &(struct git_call){GIT_ARGUMENTS("rev-list", "--oneline",
	                                                          MAX_COMMITS_LISTED, "--stdin"),
	                                            .input = changes->revisions},
	                         &text, NULL);

	if (r < 0)
		return r;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			vec_push(&changes->commits, xstrdup(line));
	return 0;
}

static void drop_refs(struct changes *changes)
{
	for_each(ref, &changes->refs)
		ref_change_clear(ref);
	changes->refs.count = 0;
	strings_clear(&changes->commits);
	free(TAKE_PTR(changes->old_head));
	free(TAKE_PTR(changes->new_head));
}

/* Reftables do not tell which side has moved a reference. */
static int check_reftables(const struct changes *changes)
{
	if (changes->selected.count || (!upper_has(changes, changes->plan->scope.git, "reftable") &&
	                                !upper_has(changes, changes->own_git, "reftable")))
		return 0;
	return log_error(EOPNOTSUPP, "commits are not carried over in a repository with reftables; "
	                             "have `git bundle create` save them inside");
}

static int find_refs(struct changes *changes)
{
	_cleanup_(sides_clear) struct sides sides = {};
	int r;

	if (git_uses_reftable(changes->plan->scope.git))
		return check_reftables(changes);
	r = read_sides(changes, &sides);
	if (r < 0)
		return r;
	r = compare_refs(changes, &sides);
	if (r < 0)
		return r;
	r = compare_heads(changes, &sides);
	if (r < 0 || !changes->refs.count)
		return r;
	if (changes->selected.count) {
		for_each(ref, &changes->refs)
			changes_omit(changes, ref->name, OMITTED_COMMITS);
		drop_refs(changes);
		return 0;
	}
	changes->revisions = list_revisions(changes, &sides);
	r = take_objects(changes);
	if (r < 0)
		return r;
	r = verify_objects(changes);
	if (r < 0)
		return r;
	r = check_branches(changes);
	if (r < 0)
		return r;
	r = resolve_heads(changes, &sides);
	return r < 0 ? r : list_commits(changes);
}

bool commits_move_worktree(const struct changes *changes)
{
	return !streq(changes->old_head ?: "", changes->new_head ?: "");
}

/* Names what the sandbox has changed in a directory of the repository, but for what any commit
 * does. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the worktree's own directory
static void omit_other_files(struct changes *changes, const char *directory)
{
	static const char *const routine[] = {
		"objects",   "refs",       "packed-refs",    "logs",       "index", "HEAD",
		"ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", NULL};
	_cleanup_(strings_clear) strings names = {};

	layer_list(changes->overlays, LAYER_UPPER, directory, &names);
	for_each(name, &names) {
		_cleanup_free_ char *path = path_join(directory, *name);

		if (path_within(changes->own_git, path))
			omit_other_files(changes, path);
		else if (text_index(*name, routine) < 0 && !startswith(*name, "sharedindex."))
			changes_omit(changes, path, OMITTED_GIT_FILE);
	}
}

int commits_find(struct changes *changes)
{
	int r;

	changes->own_git = git_own_directory(&changes->plan->scope);
	r = private_git_open(&changes->git, changes->plan, changes->id, changes->own_git);
	if (r < 0)
		return r;
	if (!changes->selected.count)
		omit_other_files(changes, changes->plan->scope.git);
	/* A repository that the sandbox has broken must not cost its files too. */
	if (find_refs(changes) < 0) {
		drop_refs(changes);
		changes_omit(changes, "the commits", OMITTED_UNREADABLE);
	}
	return next_index_make(changes);
}

int commits_write_bundle(const struct changes *changes, FILE *out)
{
	_cleanup_free_ char *bundle = NULL;
	_cleanup_free_ char *input = xstrdup(changes->revisions);
	size_t size;
	int r;

	for_each(ref, &changes->refs) {
		if (!is_id(changes, ref->new))
			continue;
		r = private_git_run(&changes->git,
		                    &(struct git_call){GIT_ARGUMENTS("update-ref", "--no-deref",
		                                                     ref->name, ref->new)});
		if (r < 0)
			return r;
		replace(&input, xformat("%s\n%s", ref->name, input));
	}
	r = private_git_read(&changes->git,
	                     &(struct git_call){GIT_ARGUMENTS("bundle", "create", "-", "--stdin"),
	                                        .input = input},
	                     &bundle, &size);
	if (r < 0)
		return r;
	fwrite(bundle, 1, size, out);
	return 0;
}
