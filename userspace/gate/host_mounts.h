/* SPDX-License-Identifier: GPL-2.0-only */
/* The paths at which the host shows a file, from a copy of mountinfo that follows the host's. */
#pragma once

#include "gate/gate.h"

struct mount_facts {
	unsigned long magic; /* of the file system, as from statfs() */
	bool is_ephemeral;   /* the run has mounted it, so writes do not reach the host */
	bool is_new;         /* the table was read just now, and so later than the path */
	strings aliases;     /* the file's other paths, by way of bind mounts */
};

/* Returns 0 or a negative errno. */
int host_mounts_open(void);

/*
 * Describes the mount with this id, on which `fd` lies at `path`. Returns false if the host shows
 * no such mount, or it does not hold that path.
 */
bool host_mounts_find(int fd, uint64_t mount_id, const char *path, struct mount_facts *ret);

void mount_facts_clear(struct mount_facts *facts);
