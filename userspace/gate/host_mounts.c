// SPDX-License-Identifier: GPL-2.0-only

#include "gate/host_mounts.h"

#include "base/file.h"
#include "base/mounts.h"
#include "gate/mount_paths.h"
#include <fcntl.h>
#include <poll.h>
#include <sys/statfs.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int mountinfo; /* poll() reports POLLPRI once after each change */
static struct mount_table table;

/* For each entry of the table. */
static unsigned long *magics; /* 0 until it has been needed */
static uint64_t *ids;         /* for mount_paths.h; NULL until any has been needed */

static void read_table(void)
{
	mount_table_clear(&table);
	table = (struct mount_table){};
	mount_table_read(&table);
	free(magics);
	magics = xcalloc(table.mounts.count, sizeof(*magics));
	free(TAKE_PTR(ids));
}

int host_mounts_open(void)
{
	mountinfo = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	return mountinfo < 0 ? last_error() : 0;
}

/* `rest` is the part of the file's path that lies beneath the mount point. */
static void find_aliases(const struct mount_entry *mount, const char *rest, strings *out)
{
	_cleanup_free_ char *in_filesystem = NULL;

	for_each(other, &table.mounts) {
		const char *beneath;

		if (other == mount || !streq(other->device, mount->device))
			continue;
		if (!in_filesystem)
			in_filesystem = path_absolute(mount->root, *rest ? rest + 1 : "");
		beneath = path_within(in_filesystem, other->root);
		if (beneath)
			vec_push(out, path_absolute(other->point, *beneath ? beneath + 1 : ""));
	}
}

static bool is_current(const struct mount_entry *mount)
{
	if (streq(mount->root, "/") && streq(mount->point, "/"))
		return true;
	if (!ids) {
		ids = xcalloc(table.mounts.count, sizeof(*ids));
		mount_paths_find_ids(&table, ids);
	}
	return mount_paths_are_current(mount, ids[mount - table.mounts.items]);
}

/* The paths in the table matter only for a file system that is mounted more than once. */
static bool binds_are_current(const struct mount_entry *mount)
{
	bool has_others = false;

	for_each(other, &table.mounts) {
		if (other == mount || !streq(other->device, mount->device))
			continue;
		if (!is_current(other))
			return false;
		has_others = true;
	}
	return !has_others || is_current(mount);
}

static bool find_in_table(int fd, uint64_t mount_id, const char *path, struct mount_facts *ret)
{
	for_each(mount, &table.mounts) {
		unsigned long *magic = &magics[mount - table.mounts.items];
		const char *rest = mount->id == mount_id ? path_within(path, mount->point) : NULL;
		struct statfs filesystem;

		if (!rest)
			continue;
		if (!*magic && fstatfs(fd, &filesystem) == 0)
			*magic = filesystem.f_type;
		if (!*magic || (!ret->is_new && !binds_are_current(mount)))
			return false;
		ret->magic = *magic;
		ret->is_ephemeral = streq(mount->source, EPHEMERAL_MOUNT_SOURCE);
		find_aliases(mount, rest, &ret->aliases);
		return true;
	}
	return false;
}

bool host_mounts_find(int fd, uint64_t mount_id, const char *path, struct mount_facts *ret)
{
	HOLD_MUTEX(&lock);

	mount_facts_clear(ret);
	*ret = (struct mount_facts){};
	/* A pipe or a socket is in no table, so it is no reason to read one. */
	if (path[0] != '/')
		return false;
	if (poll(&(struct pollfd){.fd = mountinfo, .events = POLLPRI}, 1, 0) == 0 &&
	    find_in_table(fd, mount_id, path, ret))
		return true;
	read_table();
	ret->is_new = true;
	return find_in_table(fd, mount_id, path, ret);
}

void mount_facts_clear(struct mount_facts *facts)
{
	strings_clear(&facts->aliases);
}
