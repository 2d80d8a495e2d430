/* SPDX-License-Identifier: GPL-2.0-only */
/* This process's mounts. */
#pragma once

#include "base/util.h"

struct mount_entry {
	uint64_t id;
	const char *device, *root, *point;
};

struct mount_table {
	char *text;
	VEC(struct mount_entry) mounts;
};

/* Leaves it empty if /proc cannot be read. */
void mount_table_read(struct mount_table *table);

/* Cuts up the text that it has been given. */
void mount_table_parse(struct mount_table *table);
void mount_table_clear(struct mount_table *table);
