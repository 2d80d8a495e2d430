// SPDX-License-Identifier: GPL-2.0-only

#include "run/ephemeral/transaction.h"

#include "base/file.h"
#include "host/registries.h"
#include <sha2.h>
#include <sys/file.h>

int transaction_open(struct transaction *transaction, const struct scope *scope,
                     struct baseline *baseline)
{
	_cleanup_free_ char *directory = path_join(scope->home, STATE_DIRECTORY "/apply");
	char digest[SHA256_DIGEST_STRING_LENGTH];
	int r = directories_make(directory);

	SHA256Data((const uint8_t *)scope->root, strlen(scope->root), digest);
	*transaction = (struct transaction){.scope = scope,
	                                    .baseline = baseline,
	                                    .journal = xformat("%s/%.32s.v1", directory, digest),
	                                    .lock = -EBADF,
	                                    .staging = {-EBADF, -EBADF},
	                                    .planned = must(json_object())};
	if (r < 0)
		return log_error(r, "cannot make %s for the journal: %m", directory);
	/* Any sandbox can lock what it can read. It cannot open this file, which is write-only. */
	replace(&directory, path_join(directory, "lock"));
	transaction->lock = open(directory, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0200);
	if (transaction->lock < 0 || flock(transaction->lock, LOCK_EX) < 0)
		return log_error(errno, "cannot lock %s: %m", directory);
	return 0;
}

/* Worktrees share a repository, so its staging directory is named after the journal. */
static char *staging_path(const struct transaction *transaction, bool in_git)
{
	if (!in_git)
		return path_join(transaction->scope->root, STAGING_DIRECTORY);
	return xformat("%s/" STAGING_DIRECTORY "-%s", transaction->scope->git,
	               basename(transaction->journal));
}

static int open_directory(const char *path)
{
	return file_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static int open_parent(const char *path)
{
	_cleanup_free_ char *parent = path_parent(path);

	return open_directory(parent);
}

/* Returns a borrowed descriptor of the staging directory for a path. */
static int staging_for(struct transaction *transaction, const char *path, bool create)
{
	bool in_git = transaction->scope->git && path_within(path, transaction->scope->git);
	int *staging = &transaction->staging[in_git];
	_cleanup_free_ char *directory = NULL;
	_cleanup_close_ int parent = -EBADF;

	if (*staging >= 0)
		return *staging;
	directory = staging_path(transaction, in_git);
	parent = open_parent(directory);
	if (parent < 0)
		return parent;
	if (create && mkdirat(parent, basename(directory), 0700) < 0)
		return last_error();
	*staging = open_directory(directory);
	return *staging;
}

static char *staged_name(size_t step, const char *side)
{
	return xformat("%zu.%s", step, side);
}

static int stat_entry(int directory, const char *name, struct stat *ret)
{
	*ret = (struct stat){};
	return fstatat(directory, name, ret, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT
	               ? last_error()
	               : 0;
}

static void add_step(struct transaction *transaction, const char *path, struct step_record record)
{
	vec_push(&transaction->steps, {.record = record, .path = xstrdup(path)});
	if (record.type == STEP_REMOVE || record.type == STEP_MAKE_DIRECTORY)
		json_object_set_new_nocheck(transaction->planned, path, json_integer(record.type));
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the path
static int plan_parents(struct transaction *transaction, const char *path)
{
	_cleanup_free_ char *parent = path_parent(path);
	json_t *planned = json_object_get(transaction->planned, parent);
	struct stat status;
	int r;

	if (planned && json_integer_value(planned) == STEP_MAKE_DIRECTORY)
		return 0;
	r = layer_stat(transaction->baseline->overlays, LAYER_HOST, parent, &status);
	if (r < 0 || S_ISDIR(status.st_mode))
		return r;
	if (status.st_mode && !planned)
		return -ENOTDIR;
	r = plan_parents(transaction, parent);
	if (r >= 0)
		add_step(transaction, parent, (struct step_record){.type = STEP_MAKE_DIRECTORY});
	return r;
}

static int keep_permissions(int staging, const char *name, const struct stat *old, bool executable)
{
	_cleanup_close_ int fd =
		openat(staging, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	mode_t mode = old->st_mode & 0777;

	if (fd < 0)
		return errno == ELOOP ? 0 : last_error();
	if (executable != !!(mode & S_IXUSR))
		mode = executable ? mode | S_IXUSR | (mode & 0044) >> 2 : mode & 0666;
	return fchmod(fd, mode) < 0 ? last_error() : 0;
}

static int stage(struct transaction *transaction, const char *path, const struct stat *old,
                 int source, bool executable)
{
	struct step_record record = {.type = STEP_PUT};
	int staging = staging_for(transaction, path, true), r;
	_cleanup_free_ char *name = NULL;

	if (staging < 0)
		return staging;
	r = plan_parents(transaction, path);
	if (r < 0)
		return r;
	name = staged_name(transaction->steps.count, "new");
	r = entry_copy(source, staging, name, executable ? 0777 : 0666);
	if (r < 0)
		return r;
	r = S_ISREG(old->st_mode) ? keep_permissions(staging, name, old, executable) : 0;
	if (r < 0)
		return r;
	r = stat_entry(staging, name, &record.new);
	if (r < 0)
		return r;
	/* An earlier step removes a directory. If it cannot, this one finds the place taken. */
	if (!S_ISDIR(old->st_mode))
		record.old = *old;
	add_step(transaction, path, record);
	return 0;
}

int transaction_put(struct transaction *transaction, const char *path, const struct stat *old,
                    int source, bool executable)
{
	int r = stage(transaction, path, old, source, executable);

	return r < 0 ? log_error(r, "cannot write %s: %m", path) : 0;
}

void transaction_remove(struct transaction *transaction, const char *path, const struct stat *old)
{
	add_step(transaction, path, (struct step_record){.type = STEP_REMOVE, .old = *old});
}

void transaction_remove_directory(struct transaction *transaction, const char *path)
{
	struct step_record record = {.type = STEP_REMOVE_DIRECTORY};

	if (layer_stat(transaction->baseline->overlays, LAYER_HOST, path, &record.old) >= 0)
		add_step(transaction, path, record);
}

static int write_journal(const struct transaction *transaction)
{
	_cleanup_free_ char *bytes = NULL;
	size_t size;
	FILE *out = must(open_memstream(&bytes, &size));

	for_each(step, &transaction->steps) {
		fwrite(&step->record, sizeof(step->record), 1, out);
		fwrite(step->path, strlen(step->path) + 1, 1, out);
	}
	must(fclose(out) == 0 ? bytes : NULL);
	return file_replace(transaction->journal, bytes, size);
}

static int read_journal(struct transaction *transaction)
{
	_cleanup_free_ char *bytes = NULL;
	struct step step;
	size_t size;
	int r = file_read(transaction->journal, SIZE_MAX / 2, &bytes, &size);

	if (r < 0)
		return r;
	for (size_t at = 0; at + sizeof(step.record) < size;
	     at += sizeof(step.record) + strlen(step.path) + 1) {
		memcpy(&step.record, bytes + at, sizeof(step.record));
		step.path = xstrdup(bytes + at + sizeof(step.record));
		vec_push(&transaction->steps, step);
	}
	return 0;
}

/* A rename changes a file's ctime, and with it that of the file's other hard links. */
static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_mode == b->st_mode && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Returns -ESTALE unless `expected`, which may be zeros, is what is at the old place. */
static int move_entry(int from, const char *old_name, const struct stat *expected, int to,
                      const char *new_name)
{
	struct stat status;
	int r = stat_entry(from, old_name, &status);

	if (r < 0)
		return r;
	if (!is_same_file(&status, expected))
		return S_ISDIR(status.st_mode) ? -ENOTEMPTY : -ESTALE;
	return status.st_mode && renameat(from, old_name, to, new_name) < 0 ? last_error() : 0;
}

static int take_step(struct transaction *transaction, size_t index)
{
	const struct step *step = &transaction->steps.items[index];
	_cleanup_free_ char *old = staged_name(index, "old"), *new = staged_name(index, "new");
	_cleanup_close_ int parent = open_parent(step->path);
	const char *name = basename(step->path);
	int staging, r;

	if (parent < 0)
		return parent;
	if (step->record.type == STEP_MAKE_DIRECTORY)
		return mkdirat(parent, name, 0777) < 0 ? last_error() : 0;
	if (step->record.type == STEP_REMOVE_DIRECTORY)
		return unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY &&
		                       errno != EEXIST
		               ? last_error()
		               : 0;
	staging = staging_for(transaction, step->path, true);
	if (staging < 0)
		return staging;
	r = move_entry(parent, name, &step->record.old, staging, old);
	if (r < 0 || step->record.type == STEP_REMOVE)
		return r;
	return move_entry(staging, new, &step->record.new, parent, name);
}

/* The file is as it was but for its ctime, which must not pass for a change of the host's. */
static void note_restored(struct transaction *transaction, const struct step *step, int parent)
{
	struct stat status;

	if (!baseline_host_has_changed(transaction->baseline, step->path, &step->record.old) &&
	    stat_entry(parent, basename(step->path), &status) >= 0)
		baseline_note_host(transaction->baseline, step->path, file_stamp(&status));
}

/* The step may not have been taken, or only half. A file that was edited since is left alone. */
static int undo_step(struct transaction *transaction, size_t index)
{
	const struct step *step = &transaction->steps.items[index];
	_cleanup_free_ char *old = staged_name(index, "old");
	_cleanup_close_ int parent = open_parent(step->path);
	int staging = staging_for(transaction, step->path, false), r;
	const char *name = basename(step->path);
	struct stat now = {}, saved = {};

	if (step->record.type == STEP_MAKE_DIRECTORY) {
		unlinkat(parent, name, AT_REMOVEDIR);
		return 0;
	}
	if (step->record.type == STEP_REMOVE_DIRECTORY)
		return mkdirat(parent, name, 0700) < 0
		               ? 0
		               : fchmodat(parent, name, step->record.old.st_mode & 07777,
		                          AT_SYMLINK_NOFOLLOW);
	r = parent < 0 ? 0 : stat_entry(parent, name, &now);
	if (r < 0)
		return r;
	if (now.st_mode && is_same_file(&now, &step->record.new)) {
		if (unlinkat(parent, name, 0) < 0)
			return last_error();
		now.st_mode = 0;
	}
	r = staging < 0 ? (staging == -ENOENT ? 0 : staging) : stat_entry(staging, old, &saved);
	if (r < 0 || !saved.st_mode)
		return r;
	if (parent < 0 || now.st_mode)
		return parent < 0 ? parent : -EEXIST;
	r = move_entry(staging, old, &step->record.old, parent, name);
	if (r >= 0)
		note_restored(transaction, step, parent);
	return r;
}

static void forget_steps(struct transaction *transaction)
{
	for_each(step, &transaction->steps)
		free(step->path);
	transaction->steps.count = 0;
	json_object_clear(transaction->planned);
}

/* If an old file could not go back, its staging directory is kept under another name. */
static void remove_staging(struct transaction *transaction, bool keep)
{
	for (int in_git = 0; in_git <= !!transaction->scope->git; in_git++) {
		_cleanup_free_ char *path = staging_path(transaction, in_git);
		_cleanup_free_ char *kept = xformat("%s-kept-%lld", path, (long long)time(NULL));
		_cleanup_close_ int parent = open_parent(path);

		closep(&transaction->staging[in_git]);
		if (parent < 0)
			continue;
		if (!keep)
			tree_remove(path);
		else if (renameat(parent, basename(path), parent, basename(kept)) == 0)
			log_notice("those files are kept in %s", kept);
	}
}

int transaction_recover(struct transaction *transaction)
{
	bool failed = false;
	int r;

	forget_steps(transaction);
	r = read_journal(transaction);
	if (r < 0 && r != -ENOENT)
		return log_error(r, "cannot read %s: %m", transaction->journal);
	for (size_t i = transaction->steps.count; i-- > 0;) {
		r = undo_step(transaction, i);
		if (r < 0)
			log_message(r, "cannot put back %s, which is kept as %zu.old: %m",
			            transaction->steps.items[i].path, i);
		failed |= r < 0;
	}
	forget_steps(transaction);
	if (failed)
		remove_staging(transaction, true);
	if (unlink(transaction->journal) < 0 && errno != ENOENT)
		return log_error(errno, "cannot remove %s: %m", transaction->journal);
	remove_staging(transaction, false);
	return failed ? -EEXIST : 0;
}

int transaction_commit(struct transaction *transaction)
{
	int r = write_journal(transaction);

	if (r < 0)
		return log_error(r, "cannot write %s: %m", transaction->journal);
	for (size_t i = 0; i < transaction->steps.count; i++) {
		const char *path = transaction->steps.items[i].path;

		r = take_step(transaction, i);
		if (r == -ESTALE)
			return log_error(r, "%s has changed meanwhile", path);
		if (r < 0)
			return log_error(r, "cannot change %s: %m", path);
	}
	if (unlink(transaction->journal) < 0)
		return log_error(errno, "cannot remove %s: %m", transaction->journal);
	remove_staging(transaction, false);
	return 0;
}

void transaction_clear(struct transaction *transaction)
{
	if (!transaction->journal)
		return;
	forget_steps(transaction);
	free(transaction->steps.items);
	free(transaction->journal);
	json_decref(transaction->planned);
	closep(&transaction->staging[0]);
	closep(&transaction->staging[1]);
	closep(&transaction->lock);
}
