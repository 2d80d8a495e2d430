// SPDX-License-Identifier: GPL-2.0-only
/*
 * A snapshot has a tree for each overlay. A pipe there stands for an entry that the sandbox had
 * removed. An upper layer must not change beneath its overlay, so a restore writes through the
 * overlay, as the sandbox would. The sandbox's own pipes and sockets are neither saved nor removed.
 */

#include "run/ephemeral/snapshot.h"

#include "base/file.h"

#define PARTIAL "partial"

/* An entry in a snapshot's tree. `directory` is negative where the tree has none. */
struct saved {
	int directory;
	const char *name;
};

static bool is_copied(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

/* A scratch directory's files belong to the sandbox only if it has created them itself. */
static bool is_covered(const struct overlay *overlay)
{
	return overlay->merged >= 0 && overlay->kind != OVERLAY_SCRATCH;
}

/* An inner overlay has a tree of its own. */
static bool is_overlay_top(const struct overlays *overlays, const char *path)
{
	return streq(overlay_of(overlays, path)->path, path);
}

static int open_saved(struct saved saved, int flags)
{
	_cleanup_close_ int entry =
		file_openat2(saved.directory, saved.name, O_PATH | O_NOFOLLOW, 0, 0);
	struct stat status;
	int fd;

	if (entry < 0 || fstat(entry, &status) < 0)
		return entry < 0 ? entry : last_error();
	if (S_ISLNK(status.st_mode))
		return TAKE_FD(entry);
	if (status.st_mode & S_IRUSR)
		return file_openat2(saved.directory, saved.name, flags | O_NOFOLLOW, 0, 0);
	fd_chmod(entry, status.st_mode | S_IRUSR);
	fd = file_openat2(saved.directory, saved.name, flags | O_NOFOLLOW, 0, 0);
	fd_chmod(entry, status.st_mode);
	return fd;
}

/* Build tools go by the times. The caller has set the umask to 0. */
static int copy_with_times(int source, const struct stat *status, int directory, const char *name)
{
	const struct timespec times[] = {status->st_atim, status->st_mtim};
	int r = source < 0 ? source : entry_copy(source, directory, name, status->st_mode);

	if (r < 0)
		return r;
	return utimensat(directory, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? last_error() : 0;
}

static int save_entry(const struct baseline *baseline, const char *path, struct saved to,
                      unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_TREE_DEPTH
static int save_directory(const struct baseline *baseline, const char *path, mode_t mode,
                          struct saved to, unsigned depth)
{
	_cleanup_(strings_clear) strings names = {};
	_cleanup_close_ int directory = -EBADF;
	int r = depth > MAX_TREE_DEPTH ? -ELOOP : baseline_list_touched(baseline, path, &names);

	if (r >= 0)
		r = mkdirat(to.directory, to.name, 0700) < 0 ? last_error() : 0;
	if (r >= 0)
		r = directory = open_saved(to, O_RDONLY | O_DIRECTORY);
	if (r < 0)
		return log_error(r, "cannot save %s: %m", path);
	for_each(name, &names) {
		_cleanup_free_ char *entry = path_join(path, *name);

		r = is_overlay_top(baseline->overlays, entry)
		            ? 0
		            : save_entry(baseline, entry,
		                         (struct saved){.directory = directory, .name = *name},
		                         depth + 1);
		if (r < 0)
			return r;
	}
	fchmod(directory, (mode & 07777) | S_IRUSR | S_IXUSR);
	return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int save_entry(const struct baseline *baseline, const char *path, struct saved to,
                      unsigned depth)
{
	_cleanup_close_ int source = -EBADF;
	struct stat status;
	int r = layer_stat(baseline->overlays, LAYER_SANDBOX, path, &status);

	if (r >= 0 && S_ISDIR(status.st_mode))
		return save_directory(baseline, path, status.st_mode, to, depth);
	if (r >= 0 && is_copied(status.st_mode)) {
		source = layer_open_source(baseline->overlays, LAYER_SANDBOX, path, status.st_mode);
		r = copy_with_times(source, &status, to.directory, to.name);
	} else if (r >= 0) {
		r = mkfifoat(to.directory, to.name, 0600) < 0 ? last_error() : 0;
	}
	return r < 0 ? log_error(r, "cannot save %s: %m", path) : 0;
}

static int save_overlays(const struct baseline *baseline, int store)
{
	const struct overlays *overlays = baseline->overlays;
	_cleanup_close_ int snapshot = -EBADF;

	if (mkdirat(store, PARTIAL, 0700) < 0 ||
	    (snapshot = openat(store, PARTIAL, O_PATH | O_CLOEXEC)) < 0)
		return log_error(errno, "cannot make the snapshot: %m");
	for_each(overlay, &overlays->list) {
		_cleanup_free_ char *name = xformat("%td", overlay - overlays->list.items);
		int r = is_covered(overlay)
		                ? save_entry(baseline, overlay->path,
		                             (struct saved){.directory = snapshot, .name = name}, 0)
		                : 0;

		if (r < 0)
			return r;
	}
	return 0;
}

static void remove_partial(int store)
{
	if (fchdir(store) == 0)
		tree_remove(PARTIAL);
}

int snapshot_take(const struct baseline *baseline, int store, char **ret_name)
{
	_cleanup_(strings_clear) strings earlier = {};
	_cleanup_free_ char *name = NULL;
	int r;

	umask(0);
	remove_partial(store);
	/* A tmpfs refuses the write that does not fit. On a disk, the watchdog would end the
	 * sandbox. */
	if (!overlays_have_room_for_snapshot(baseline->overlays))
		return log_error(ENOSPC, "cannot make the snapshot: %m");
	r = directory_list(store, &earlier);
	if (r < 0)
		return log_error(r, "cannot list the snapshots: %m");
	name = xformat("s%zu", earlier.count + 1);
	r = save_overlays(baseline, store);
	if (r >= 0 && renameat(store, PARTIAL, store, name) < 0)
		r = log_error(errno, "cannot name the snapshot: %m");
	if (r < 0) {
		remove_partial(store);
		return r;
	}
	*ret_name = TAKE_PTR(name);
	return 0;
}

/* Removes an entry of a directory in the sandbox, with all beneath it. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the descriptors last
static int remove_entry(int directory, const char *name)
{
	_cleanup_(strings_clear) strings names = {};
	_cleanup_close_ int inner = -EBADF;
	int r;

	if (unlinkat(directory, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return last_error();
	inner = file_openat2(directory, name, O_PATH | O_DIRECTORY, 0,
	                     RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
	if (inner < 0)
		return inner;
	fd_chmod(inner, S_IRWXU);
	r = directory_list(inner, &names);
	for_each(entry, &names)
		if (r >= 0)
			r = remove_entry(inner, *entry);
	if (r < 0)
		return r;
	return unlinkat(directory, name, AT_REMOVEDIR) < 0 ? last_error() : 0;
}

/* What is to be at a path, and where it comes from. */
struct wanted {
	struct stat status;
	bool from_host;
};

static int find_wanted(const struct baseline *baseline, const char *path, struct saved saved,
                       struct wanted *ret)
{
	*ret = (struct wanted){};
	if (saved.directory >= 0 &&
	    fstatat(saved.directory, saved.name, &ret->status, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	if (saved.directory >= 0 && errno != ENOENT)
		return last_error();
	ret->from_host = true;
	return layer_stat(baseline->overlays, LAYER_HOST, path, &ret->status);
}

/* A copy of the host's file is no change of the sandbox's, whatever the host does to it later. */
static int note_equal(struct baseline *baseline, const char *path, const struct stat *host)
{
	struct stat status;
	int r = layer_stat(baseline->overlays, LAYER_SANDBOX, path, &status);

	return r < 0 ? r : baseline_note(baseline, path, file_stamp(host), file_stamp(&status));
}

/* A file that has not changed since the snapshot's copy was made is left as it is. */
static bool is_unchanged(const struct stat *now, const struct stat *copy)
{
	return now->st_mode == copy->st_mode && now->st_size == copy->st_size &&
	       !memcmp(&now->st_mtim, &copy->st_mtim, sizeof(now->st_mtim)) &&
	       (COMPARE(now->st_ctim.tv_sec, copy->st_ctim.tv_sec)
	                ?: COMPARE(now->st_ctim.tv_nsec, copy->st_ctim.tv_nsec)) < 0;
}

static int restore_file(struct baseline *baseline, const char *path, int parent, struct saved saved,
                        const struct wanted *wanted, const struct stat *now)
{
	bool is_wanted = is_copied(wanted->status.st_mode);
	_cleanup_close_ int source = -EBADF;
	int r;

	if (is_wanted ? !wanted->from_host && is_unchanged(now, &wanted->status)
	              : !is_copied(now->st_mode) && !S_ISDIR(now->st_mode))
		return 0;
	if (is_wanted) {
		source = wanted->from_host ? layer_open_source(baseline->overlays, LAYER_HOST, path,
		                                               wanted->status.st_mode)
		                           : open_saved(saved, O_RDONLY);
		if (source < 0)
			return source;
	}
	r = remove_entry(parent, saved.name);
	if (r < 0 || !is_wanted)
		return r;
	r = copy_with_times(source, &wanted->status, parent, saved.name);
	if (r < 0 || !wanted->from_host)
		return r;
	return note_equal(baseline, path, &wanted->status);
}

static int restore_entry(struct baseline *baseline, const char *path, int parent,
                         struct saved saved, unsigned depth);

static int list_to_restore(const struct baseline *baseline, const char *path, int saved,
                           strings *out)
{
	int r = directory_list(saved, out);

	return r < 0 ? r : baseline_list_touched(baseline, path, out);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than MAX_TREE_DEPTH
static int restore_directory(struct baseline *baseline, const char *path, struct saved saved,
                             const struct wanted *wanted, unsigned depth)
{
	_cleanup_close_ int from =
		wanted->from_host ? -EBADF : open_saved(saved, O_RDONLY | O_DIRECTORY);
	_cleanup_close_ int directory =
		layer_open(baseline->overlays, LAYER_SANDBOX, path, O_RDONLY | O_DIRECTORY);
	_cleanup_(strings_clear) strings names = {};
	int r = directory < 0 ? directory : from < 0 && !wanted->from_host ? from : 0;

	if (r >= 0)
		r = depth > MAX_TREE_DEPTH ? -ELOOP : list_to_restore(baseline, path, from, &names);
	if (r < 0)
		return log_error(r, "cannot restore %s: %m", path);
	/* These fail for a directory of another user's, whose mode the sandbox cannot have changed.
	 */
	fchmod(directory, wanted->status.st_mode | S_IRWXU);
	for_each(name, &names) {
		_cleanup_free_ char *entry = path_join(path, *name);

		if (r >= 0 && !is_overlay_top(baseline->overlays, entry))
			r = restore_entry(baseline, entry, directory,
			                  (struct saved){.directory = from, .name = *name},
			                  depth + 1);
	}
	fchmod(directory, wanted->status.st_mode);
	return r;
}

static int replace_with_directory(int parent, const char *name)
{
	int r = remove_entry(parent, name);

	if (r < 0)
		return r;
	return mkdirat(parent, name, 0700) < 0 ? last_error() : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as above
static int restore_entry(struct baseline *baseline, const char *path, int parent,
                         struct saved saved, unsigned depth)
{
	struct wanted wanted;
	struct stat now;
	int r = find_wanted(baseline, path, saved, &wanted);

	if (r >= 0)
		r = layer_stat(baseline->overlays, LAYER_SANDBOX, path, &now);
	if (r >= 0 && !S_ISDIR(wanted.status.st_mode))
		r = restore_file(baseline, path, parent, saved, &wanted, &now);
	else if (r >= 0 && !S_ISDIR(now.st_mode))
		r = replace_with_directory(parent, saved.name);
	if (r < 0)
		return log_error(r, "cannot restore %s: %m", path);
	return S_ISDIR(wanted.status.st_mode)
	               ? restore_directory(baseline, path, saved, &wanted, depth)
	               : 0;
}

int snapshot_restore(struct baseline *baseline, int store, const char *name)
{
	const struct overlays *overlays = baseline->overlays;
	_cleanup_(strings_clear) strings known = {};
	_cleanup_close_ int snapshot = -EBADF;
	int r = directory_list(store, &known);

	if (r < 0)
		return log_error(r, "cannot list the snapshots: %m");
	if (!strings_have(&known, name) || streq(name, PARTIAL))
		return log_error(ENOENT, "the sandbox has no snapshot '%s'", name);
	snapshot = openat(store, name, O_PATH | O_CLOEXEC);
	if (snapshot < 0)
		return log_error(errno, "cannot open the snapshot: %m");
	umask(0);
	for_each(overlay, &overlays->list) {
		_cleanup_free_ char *tree = xformat("%td", overlay - overlays->list.items);

		r = is_covered(overlay)
		            ? restore_entry(baseline, overlay->path, -EBADF,
		                            (struct saved){.directory = snapshot, .name = tree}, 0)
		            : 0;
		if (r < 0)
			return log_error(r, "the restore is incomplete, and can be tried again");
	}
	return 0;
}
