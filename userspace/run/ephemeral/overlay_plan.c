// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides which directories get an overlay, and where the changes are kept. It walks no tree to do
 * so.
 */

#include "run/ephemeral/overlay.h"

#include "base/file.h"
#include "base/mounts.h"
#include "host/run_as_user.h"
#include "policy/model/limits.h"
#include "run/ephemeral/commits.h"
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#define PROBE_XATTR "user.cordon"

const struct overlay *overlay_of(const struct overlays *overlays, const char *path)
{
	const struct overlay *found = NULL;

	for_each(overlay, &overlays->list)
		if (path_within(path, overlay->path) &&
		    (!found || path_within(overlay->path, found->path)))
			found = overlay;
	return found;
}

static int compare_overlays(const void *first, const void *second)
{
	const struct overlay *a = first, *b = second;

	return strcmp(a->path, b->path) ?: COMPARE(a->kind, b->kind);
}

/* A file, or a path that does not exist yet, gets an overlay on the nearest directory above it. */
static int add_entry(struct plan *plan, const struct entry *entry, enum overlay_kind kind,
                     struct overlays *all)
{
	_cleanup_free_ char *path = plan_entry_path(plan, entry),
			    *origin = origin_format(&entry->origin);
	struct stat status = {};

	if (!path || (lstat(path, &status) < 0 && kind == OVERLAY_SCRATCH) ||
	    S_ISCHR(status.st_mode))
		return 0;
	while (!S_ISDIR(status.st_mode) && !streq(path, "/")) {
		replace(&path, path_parent(path));
		lstat(path, &status);
	}
	if (streq(path, "/"))
		return log_error(EINVAL,
		                 "%s: an ephemeral run cannot cover all of /, as '%s' needs; name "
		                 "directories that exist",
		                 origin, entry->text);
	if (!streq(path, "/dev") && !path_within(path, "/proc") && !path_within(path, "/sys"))
		vec_push(&all->list,
		         {.path = TAKE_PTR(path), .kind = kind, .upper = -EBADF, .merged = -EBADF});
	return 0;
}

/* One overlay serves all the directories inside it, so that files can be renamed between them. */
static void merge(struct overlays *all, struct overlays *out)
{
	vec_sort(&all->list, compare_overlays);
	for_each(overlay, &all->list) {
		const struct overlay *outer = overlay_of(out, overlay->path);
		bool needed = overlay->kind == OVERLAY_SUBMOUNT
		                      ? !!outer
		                      : !outer || outer->kind != OVERLAY_WRITABLE;

		if (needed && !(outer && streq(outer->path, overlay->path)))
			vec_push(&out->list, *overlay);
		else
			free(overlay->path);
	}
	free(all->list.items);
}

/*
 * overlayfs marks opaque directories with an xattr. Without root that is a user.* one, which tmpfs
 * supports from Linux 6.6.
 */
static bool tmpfs_is_usable(void)
{
	_cleanup_close_ int fd = memfd_create("cordon", MFD_CLOEXEC);

	return !geteuid() || fsetxattr(fd, PROBE_XATTR, "", 0, 0) == 0;
}

static int find_disk(const struct plan *plan, const char *id, struct overlays *overlays)
{
	_cleanup_free_ char *cache = path_absolute(plan->scope.home, ".cache");
	const char *candidates[] = {"/var/tmp", cache, plan->scope.home};

	for (size_t i = 0; i < ELEMENTS(candidates); i++) {
		_cleanup_free_ char *path = xformat("%s/.cordon-%s", candidates[i], id);
		struct statfs filesystem;

		if (mkdir(path, 0700) < 0)
			continue;
		if (setxattr(path, PROBE_XATTR, "", 0, 0) == 0 && statfs(path, &filesystem) == 0 &&
		    filesystem.f_type != OVERLAYFS_SUPER_MAGIC &&
		    filesystem.f_type != NFS_SUPER_MAGIC) {
			overlays->on_disk = TAKE_PTR(path);
			return 0;
		}
		rmdir(path);
	}
	return log_error(
		EOPNOTSUPP,
		"before Linux 6.6, an ephemeral run without root keeps its changes in /var/tmp or "
		"the home, and neither is on a local file system with extended attributes");
}

/* git replaces its index by a rename, so a descriptor keeps the present one at no cost. */
static int hold_index(const struct scope *scope)
{
	_cleanup_free_ char *git = git_own_directory(scope),
			    *path = git ? path_join(git, "index") : NULL;
	_cleanup_close_ int fd =
		path ? file_openat2(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS) : -ENOENT;
	struct stat status;

	return fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? TAKE_FD(fd)
	                                                                     : -ENOENT;
}

int overlays_plan(struct plan *plan, const char *id, struct overlays *ret)
{
	_cleanup_(mount_table_clear) struct mount_table table = {};
	struct overlays all = {};
	int r = 0;

	*ret = (struct overlays){.directory = plan->scope.directory,
	                         .notes = memfd_with("", 0),
	                         .first_index = hold_index(&plan->scope),
	                         .size = (plan->policy->limits.memory ?: host_memory()) / 2};
	if (ret->notes < 0)
		return log_error(ret->notes, "cannot make a memfd: %m");
	for_each(entry, &plan->policy->lists[PATH_WRITE])
		if (r >= 0)
			r = add_entry(plan, entry, OVERLAY_WRITABLE, &all);
	for_each(entry, &plan->policy->lists[PATH_SCRATCH])
		if (r >= 0)
			r = add_entry(plan, entry, OVERLAY_SCRATCH, &all);
	clock_gettime(CLOCK_REALTIME, &ret->since);
	mount_table_read(&table);
	for_each(mount, &table.mounts)
		vec_push(&all.list, {.path = xstrdup(mount->point),
		                     .kind = OVERLAY_SUBMOUNT,
		                     .upper = -EBADF,
		                     .merged = -EBADF});
	merge(&all, ret);
	if (r < 0)
		return r;
	return tmpfs_is_usable() ? 0 : find_disk(plan, id, ret);
}

static uint64_t disk_usage(char *path)
{
	FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
	const FTSENT *entry;
	uint64_t total = 0;

	while (tree && (entry = fts_read(tree))) {
		/*
		 * An unreadable directory could hide any amount of data, so it is unlocked. The
		 * levels above are overlayfs's own.
		 */
		if (entry->fts_info == FTS_D && entry->fts_level > 2 &&
		    (entry->fts_statp->st_mode & 0500) != 0500)
			directory_unlock(entry->fts_accpath, entry->fts_statp->st_mode);
		if (entry->fts_info != FTS_DP && entry->fts_info != FTS_NS)
			total += (uint64_t)(entry->fts_statp->st_blocks ?: 1) * 512;
	}
	if (tree)
		fts_close(tree);
	return total;
}

bool overlays_are_too_large(const struct overlays *overlays)
{
	struct statvfs room;

	if (overlays->on_disk)
		return disk_usage(overlays->on_disk) > overlays->size;
	return overlays->has_layers && fstatvfs(overlays->layers, &room) == 0 && !room.f_bavail;
}

bool overlays_have_room_for_snapshot(const struct overlays *overlays)
{
	_cleanup_free_ char *snapshots =
		overlays->on_disk ? path_join(overlays->on_disk, SNAPSHOTS) : NULL;

	return !snapshots ||
	       2 * disk_usage(overlays->on_disk) <= overlays->size + disk_usage(snapshots);
}

int overlays_close_other_fds(const struct overlays *overlays, const int *keep, size_t count)
{
	VEC(int) all = {};
	int r;

	for (size_t i = 0; i < count; i++)
		vec_push(&all, keep[i]);
	vec_push(&all, overlays->layers);
	vec_push(&all, overlays->notes);
	vec_push(&all, overlays->first_index);
	for_each(overlay, &overlays->list) {
		vec_push(&all, overlay->upper);
		vec_push(&all, overlay->merged);
	}
	r = fds_close_others(all.items, all.count);
	free(all.items);
	return r;
}

static int remove_layers(void *path)
{
	return chdir("/") < 0 ? last_error() : tree_remove(path);
}

void overlays_clear(struct overlays *overlays, const struct user *user)
{
	for_each(overlay, &overlays->list) {
		free(overlay->path);
		closep(&overlay->upper);
		closep(&overlay->merged);
	}
	free(overlays->list.items);
	if (overlays->has_layers)
		closep(&overlays->layers);
	if (overlays->directory) {
		closep(&overlays->notes);
		closep(&overlays->first_index);
	}
	if (overlays->on_disk && run_as_user(user, remove_layers, overlays->on_disk) < 0)
		log_notice("cannot remove all of %s", overlays->on_disk);
	free(overlays->on_disk);
	*overlays = (struct overlays){};
}
