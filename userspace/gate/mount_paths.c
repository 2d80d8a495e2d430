// SPDX-License-Identifier: GPL-2.0-only

#include "gate/mount_paths.h"

#include "gate/filters.h"
#include <limits.h>
#include <stddef.h>

/* From linux/mount.h of Linux 6.8. */
#define MOUNT_BASIC 0x02
#define MOUNT_ROOT 0x08
#define MOUNT_POINT 0x10
#define ALL_MOUNTS UINT64_MAX

struct mount_request {
	uint32_t size, unused;
	uint64_t id, parameter;
};

struct mount_status {
	uint64_t size, mask, unused[5];
	uint32_t id_in_mountinfo, parent_in_mountinfo;
	uint64_t attributes[5];
	uint32_t root, point; /* offsets in `texts` */
	uint64_t reserved[50];
	char texts[2 * PATH_MAX];
};

_Static_assert(offsetof(struct mount_status, texts) == 512, "the kernel's layout");

static bool read_status(uint64_t id, uint64_t wanted, struct mount_status *ret)
{
	struct mount_request request = {.size = sizeof(request), .id = id, .parameter = wanted};

	return syscall(SYS_STATMOUNT, &request, ret, sizeof(*ret), 0) == 0 &&
	       (ret->mask & wanted) == wanted;
}

void mount_paths_find_ids(const struct mount_table *table, uint64_t *ret_ids)
{
	struct mount_request request = {.size = sizeof(request), .id = ALL_MOUNTS};
	_cleanup_free_ uint64_t *ids = xcalloc(table->mounts.count, sizeof(*ids));
	long count = syscall(SYS_LISTMOUNT, &request, ids, table->mounts.count, 0);

	for (long i = 0; i < count; i++) {
		struct mount_status status;

		if (!read_status(ids[i], MOUNT_BASIC, &status))
			continue;
		for_each(mount, &table->mounts)
			if (mount->id == status.id_in_mountinfo)
				ret_ids[mount - table->mounts.items] = ids[i];
	}
}

bool mount_paths_are_current(const struct mount_entry *mount, uint64_t id)
{
	struct mount_status status;

	return id && read_status(id, MOUNT_ROOT | MOUNT_POINT, &status) &&
	       streq(status.texts + status.root, mount->root) &&
	       streq(status.texts + status.point, mount->point);
}
