// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/apply.h"

#include "base/file.h"
#include "host/git_program.h"
#include "run/ephemeral/commits.h"
#include "run/ephemeral/next_index.h"
#include "run/ephemeral/report.h"
#include "run/ephemeral/transaction.h"

/* A pack with no object has only its header and its checksum. */
#define EMPTY_PACK_SIZE(id_length) (12 + (off_t)(id_length) / 2)

static int add_files(const struct changes *changes, struct transaction *transaction)
{
	for_each(change, &changes->files)
		if (!git_mode(&change->sandbox))
			transaction_remove(transaction, change->path, &change->host);
	for_each(path, &changes->removed_directories)
		transaction_remove_directory(transaction, *path);
	for_each(change, &changes->files) {
		_cleanup_close_ int source = -EBADF;
		int r;

		if (!git_mode(&change->sandbox))
			continue;
		source = layer_open_source(changes->overlays, LAYER_SANDBOX, change->path,
		                           change->sandbox.st_mode);
		if (source < 0)
			return log_error(source, "cannot read the sandbox's %s: %m", change->path);
		r = transaction_put(transaction, change->path, &change->host, source,
		                    change->sandbox.st_mode & S_IXUSR);
		if (r < 0)
			return r;
	}
	return 0;
}

/* git holds FILE.lock while it changes a file. */
static int put_git_file(struct transaction *transaction, const char *path, const struct stat *old,
                        int source)
{
	_cleanup_free_ char *lock = xformat("%s.lock", path);

	if (source < 0)
		return log_error(source, "cannot prepare %s: %m", path);
	if (layer_has(transaction->baseline->overlays, LAYER_HOST, lock))
		return log_error(EBUSY, "%s exists, so git seems to be running", lock);
	return transaction_put(transaction, path, old, source, false);
}

static int open_private_file(const struct changes *changes, const char *name)
{
	_cleanup_free_ char *path = private_git_path(&changes->git, name);

	return file_openat2(AT_FDCWD, path, O_RDONLY, 0, 0);
}

/* The names are sorted, so going backwards puts the index of a pack last, as git does. */
static int add_pack(const struct changes *changes, struct transaction *transaction)
{
	_cleanup_close_ int directory = open_private_file(changes, VERIFIED_OBJECTS "/pack");
	_cleanup_(strings_clear) strings names = {};
	int r = directory < 0 ? directory : directory_list(directory, &names);

	if (r < 0)
		return log_error(r, "cannot list the new objects: %m");
	for (size_t i = names.count; i-- > 0;) {
		const char *name = names.items[i];
		_cleanup_free_ char *path =
			xformat("%s/objects/pack/%s", changes->plan->scope.git, name);
		_cleanup_close_ int source = file_openat2(directory, name, O_RDONLY, 0, 0);

		if (endswith(name, ".pack") &&
		    lseek(source, 0, SEEK_END) == EMPTY_PACK_SIZE(changes->git.id_length))
			return 0;
		if (!(endswith(name, ".pack") || endswith(name, ".idx")) ||
		    layer_has(changes->overlays, LAYER_HOST, path))
			continue;
		r = put_git_file(transaction, path, &(struct stat){}, source);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The entry lets the user go back, also where the sandbox has rewritten a branch. */
static int add_reflog(const struct changes *changes, struct transaction *transaction,
                      const char *directory, const char *name, const char *old, const char *new)
{
	_cleanup_free_ char *path = xformat("%s/logs/%s", directory, name), *text = NULL,
			    *none = xformat("%0*d", (int)changes->git.id_length, 0);
	_cleanup_close_ int source = -EBADF;
	struct stat status;
	int r = layer_stat(changes->overlays, LAYER_HOST, path, &status);

	if (r >= 0 && S_ISREG(status.st_mode))
		r = layer_read(changes->overlays, LAYER_HOST, path, MAX_REFLOG, &text, NULL);
	if (r < 0)
		return log_error(r, "cannot read %s: %m", path);
	replace(&text,
	        xformat("%s%s %s %s <> %lld +0000\tcordon apply %s\n", text ?: "", old ?: none,
	                new ?: none, changes->plan->user.name, (long long)time(NULL), changes->id));
	source = memfd_with(text, strlen(text));
	return put_git_file(transaction, path, &status, source);
}

static int add_ref(const struct changes *changes, struct transaction *transaction,
                   const struct ref_change *ref)
{
	_cleanup_free_ char *text = xformat("%s\n", ref->new);
	_cleanup_close_ int source = memfd_with(text, strlen(text));
	int r;

	/* A removed branch may have left an empty directory. */
	if (S_ISDIR(ref->host.st_mode))
		transaction_remove_directory(transaction, ref->path);
	r = put_git_file(transaction, ref->path, &ref->host, source);
	if (r < 0 || !startswith(ref->name, "refs/heads/"))
		return r;
	return add_reflog(changes, transaction, changes->plan->scope.git, ref->name, ref->old,
	                  ref->new);
}

static int add_commits(const struct changes *changes, struct transaction *transaction)
{
	_cleanup_free_ char *path = path_join(changes->own_git, "index");
	_cleanup_close_ int index = -EBADF;
	int r = add_pack(changes, transaction);

	for_each(ref, &changes->refs)
		if (r >= 0)
			r = add_ref(changes, transaction, ref);
	if (r < 0 || !commits_move_worktree(changes))
		return r;
	r = add_reflog(changes, transaction, changes->own_git, "HEAD", changes->old_head,
	               changes->new_head);
	if (r < 0)
		return r;
	/* git writes no index for a first commit that has no files. */
	index = open_private_file(changes, NEXT_INDEX);
	return index == -ENOENT ? 0 : put_git_file(transaction, path, &changes->index, index);
}

/* If a note is lost, a later apply sees a conflict where there is none, and nothing worse. */
static void note_applied(struct changes *changes, const char *path, uint64_t sandbox)
{
	struct stat status;

	if (layer_stat(changes->overlays, LAYER_HOST, path, &status) >= 0)
		baseline_note(&changes->baseline, path, file_stamp(&status), sandbox);
}

static void note_all(struct changes *changes, const struct transaction *transaction)
{
	for_each(step, &transaction->steps)
		if (step->record.type == STEP_MAKE_DIRECTORY)
			note_applied(changes, step->path, UNKNOWN_STAMP);
	for_each(change, &changes->files)
		note_applied(changes, change->path, file_stamp(&change->sandbox));
	for_each(ref, &changes->refs)
		note_applied(changes, ref->path, UNKNOWN_STAMP);
}

static bool is_incomplete(const struct changes *changes)
{
	for_each(omission, &changes->omissions)
		if (omission->reason == OMITTED_UNREADABLE)
			return true;
	return false;
}

static int check_selected(const struct changes *changes)
{
	for_each(selected, &changes->selected) {
		bool found = false;

		for_each(change, &changes->files)
			found |= !!path_within(change->path, *selected);
		if (!found)
			return log_error(ENOENT, "there is no change to apply at %s",
			                 changes_name(changes, *selected));
	}
	return 0;
}

static int apply(struct changes *changes, struct transaction *transaction, bool force)
{
	int r = changes_find(changes);

	if (r < 0)
		return r;
	changes_log_omissions(changes, false);
	r = check_selected(changes);
	if (r < 0)
		return r;
	if (!force && (changes_log_conflicts(changes) || is_incomplete(changes)))
		return log_error(EEXIST,
		                 "name the paths to apply, or go on regardless with --force");
	/* It may hold the only copy of what the user had not committed. */
	if (!force && changes->has_new_stash && !changes->selected.count)
		return log_error(EEXIST,
		                 "the sandbox has a stash, which would be lost; have git pop "
		                 "or drop it there, or go on regardless with --force");
	r = add_files(changes, transaction);
	if (r < 0)
		return r;
	r = changes->refs.count && !changes->git_has_failed ? add_commits(changes, transaction) : 0;
	if (r < 0)
		return r;
	r = transaction_commit(transaction);
	if (r < 0)
		return r;
	note_all(changes, transaction);
	for_each(path, &changes->skipped) {
		_cleanup_free_ char *note = git_skipped_file_note(*path);

		log_notice("%s", note);
	}
	return 0;
}

int changes_apply(struct changes *changes, bool force)
{
	_cleanup_(transaction_clear) struct transaction transaction = {};
	int r = transaction_open(&transaction, &changes->plan->scope, &changes->baseline);

	if (r < 0)
		return r;
	if (access(transaction.journal, F_OK) == 0)
		log_notice("an earlier apply was cut short, and is being undone");
	r = transaction_recover(&transaction);
	if (r < 0)
		return r;
	r = apply(changes, &transaction, force);
	if (r < 0 && transaction_recover(&transaction) >= 0)
		log_notice("nothing was changed");
	return r;
}

int changes_recover(struct changes *changes)
{
	_cleanup_(transaction_clear) struct transaction transaction = {};
	int r = transaction_open(&transaction, &changes->plan->scope, &changes->baseline);

	return r < 0 ? r : transaction_recover(&transaction);
}
