// SPDX-License-Identifier: GPL-2.0-only

#include "run/checked/tracked_files.h"

#include "base/file.h"
#include "host/git_program.h"
#include "run/checked/history.h"
#include <time.h>

#define MAX_TRACKED_FILES 4096

void tracked_files_init(struct tracked_files *tracked, const struct plan *plan)
{
	*tracked = (struct tracked_files){
		.plan = plan, .tips = xcalloc(plan->repositories.count + 1, sizeof(strings))};
	for (size_t i = 0; i < plan->repositories.count; i++)
		history_list_tips(plan, &plan->repositories.items[i], &tracked->tips[i]);
}

void tracked_files_clear(struct tracked_files *tracked)
{
	for (size_t i = 0; tracked->tips && i < tracked->plan->repositories.count; i++)
		strings_clear(&tracked->tips[i]);
	for_each(file, &tracked->files) {
		free(file->path);
		contents_clear(&file->first);
		contents_clear(&file->latest);
	}
	free(tracked->files.items);
	free(tracked->tips);
}

static const char *relative_path(const struct tracked_file *file)
{
	return path_within(file->path, file->repository->root) + 1;
}

/* Finds or adds a file's record. Returns NULL if there are too many. */
static struct tracked_file *record_of(struct tracked_files *tracked,
                                      const struct repository *repository, const char *path,
                                      const struct contents *now)
{
	for_each(file, &tracked->files)
		if (streq(file->path, path))
			return file;
	if (tracked->files.count >= MAX_TRACKED_FILES)
		return NULL;
	vec_push(&tracked->files, {.repository = repository,
	                           .path = xstrdup(path),
	                           .first = contents_copy(now),
	                           .latest = contents_copy(now),
	                           .exists = now->bytes});
	return &tracked->files.items[tracked->files.count - 1];
}

static void set_latest(struct tracked_file *file, const struct contents *contents)
{
	contents_clear(&file->latest);
	file->latest = contents_copy(contents);
	file->exists = true;
}

/* Returns the file's record, with what the file holds now. The user may have edited it. */
static int read_record(struct tracked_files *tracked, const struct repository *repository,
                       const struct target *target, struct tracked_file **ret)
{
	_cleanup_(contents_clear) struct contents now = {};
	struct tracked_file *file;
	int r = target_read_entry(target, &now);

	if (r < 0)
		return r;
	file = record_of(tracked, repository, target->path, &now);
	if (!file)
		return -ENOBUFS;
	if (now.bytes && !contents_equal(&now, &file->latest)) {
		contents_clear(&file->first);
		file->first = contents_copy(&now);
	}
	if (now.bytes)
		set_latest(file, &now);
	file->exists = now.bytes;
	*ret = file;
	return 0;
}

int tracked_file_remove(struct tracked_files *tracked, const struct repository *repository,
                        const struct target *target, char **reason)
{
	struct tracked_file *file;
	int r = read_record(tracked, repository, target, &file);

	if (r < 0)
		return r;
	if (file->exists && !history_has_blob(tracked->plan, repository, &file->latest))
		return fail(reason, EPERM, "git has no copy of its contents");
	if (unlinkat(target->directory, target->name, 0) < 0)
		return last_error();
	file->exists = file->held = false;
	return 0;
}

/*
 * git records the status of the file that is put back, and trusts that unless the file is as new as
 * the index. So it can still switch branches.
 */
static int put_back(struct tracked_file *file, const struct target *target)
{
	time_t past = time(NULL) - 2;
	int r;

	if (file->exists || !file->latest.bytes || file->latest.is_link)
		return 0;
	if (!file->latest.modified.tv_sec || file->latest.modified.tv_sec > past)
		file->latest.modified = (struct timespec){.tv_sec = past};
	r = target_write(target, &file->latest);
	file->exists = r >= 0;
	return r;
}

int tracked_file_write(struct tracked_files *tracked, const struct repository *repository,
                       const struct target *target, const struct contents *contents, char **reason)
{
	const strings *tips = &tracked->tips[repository - tracked->plan->repositories.items];
	struct tracked_file *file;
	bool is_known;
	int r = read_record(tracked, repository, target, &file);

	if (r < 0)
		return r;
	file->held = true;
	is_known =
		contents_equal(contents, &file->first) || contents_equal(contents, &file->latest);
	/* A rule covers what a link led to at the start, but not where another would lead. */
	if (!is_known && contents->is_link)
		return fail(reason, EPERM, "it would be a link to a file that is not locked");
	if (!is_known &&
	    !history_has_file(tracked->plan, repository, tips, relative_path(file), contents)) {
		r = put_back(file, target);
		return r < 0 ? r
		             : fail(reason, EPERM,
		                    "no commit from before this run has these contents");
	}
	r = target_write(target, contents);
	if (r < 0)
		return r;
	file->held = false;
	set_latest(file, contents);
	return 0;
}

void tracked_file_hold(struct tracked_files *tracked, const struct repository *repository,
                       const char *path)
{
	struct tracked_file *file = record_of(tracked, repository, path, &(struct contents){});

	if (file)
		file->held = true;
}

bool tracked_files_want_index(const struct tracked_files *tracked)
{
	for_each(file, &tracked->files)
		if (file->held || file->skipped)
			return true;
	return false;
}

static bool needs_update(const struct tracked_file *file, const struct target *lock)
{
	const char *rest = path_within(lock->path, file->repository->own);

	return (file->held || file->skipped) && rest && streq(rest, "/index.lock");
}

/* git cannot mark a file that the index lacks, or that is not merged. */
static void update_bit(const struct isolated_git *git, struct tracked_file *file)
{
	const char *const arguments[] = {"update-index",
	                                 file->held ? "--skip-worktree" : "--no-skip-worktree",
	                                 "--", relative_path(file), NULL};

	file->skipped = isolated_git_run(git, arguments, "", 0, NULL, NULL) >= 0 && file->held;
}

int tracked_files_update_index(struct tracked_files *tracked, const struct target *lock)
{
	_cleanup_(isolated_git_clear) struct isolated_git git = {};
	_cleanup_(contents_clear) struct contents index = {};
	const struct repository *repository = NULL;
	_cleanup_free_ char *copy = NULL;
	int r;

	for_each(file, &tracked->files)
		if (needs_update(file, lock))
			repository = file->repository;
	if (!repository)
		return 0;
	r = target_read(lock, lock->name, &index);
	if (r < 0 || !index.bytes)
		return r;
	r = isolated_git_open(tracked->plan, repository, &git);
	if (r < 0)
		return r;
	r = isolated_git_set_index(&git, repository->own, index.bytes, index.size);
	if (r < 0)
		return r;
	for_each(file, &tracked->files)
		if (needs_update(file, lock))
			update_bit(&git, file);
	free(TAKE_PTR(index.bytes));
	copy = xformat("%s/index", git.directory);
	r = file_read(copy, INT32_MAX, &index.bytes, &index.size);
	return r < 0 ? r : target_write(lock, &index);
}

void tracked_files_describe(const struct tracked_files *tracked, strings *notes)
{
	for_each(file, &tracked->files) {
		if (access(file->repository->root, F_OK) < 0)
			continue;
		if (file->skipped)
			vec_push(notes, git_skipped_file_note(file->path));
		if (file->first.bytes && !file->exists)
			vec_push(notes, xformat("removed %s, which tools read or run unasked",
			                        file->path));
		else if (file->exists && !contents_equal(&file->first, &file->latest))
			vec_push(notes, xformat("changed %s, which tools read or run unasked, to a "
			                        "version from your commits",
			                        file->path));
	}
}
