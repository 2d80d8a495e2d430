/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A rename can change a mount's root or mount point, and the kernel reports that to nobody. From
 * Linux 6.8, statmount() can ask about one mount, which is quicker than reading all of mountinfo.
 */
#pragma once

#include "base/mounts.h"

/* Sets ret_ids[i] to statmount()'s id for entry i of the table, or leaves it alone if it has none.
 */
void mount_paths_find_ids(const struct mount_table *table, uint64_t *ret_ids);

/* Whether the mount with such an id still has this entry's paths. False if that cannot be told. */
bool mount_paths_are_current(const struct mount_entry *mount, uint64_t id);
