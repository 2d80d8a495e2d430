/* SPDX-License-Identifier: GPL-2.0-only */
/* The directory entry that a checked write is about. Nothing here logs. */
#pragma once

#include "host/plan.h"
#include <sys/stat.h>

#define MAX_CHECKED_SIZE (16 << 20)

struct target {
	int directory; /* was opened through no symbolic link */
	const char *name;
	char *path;
};

struct contents {
	char *bytes; /* with a NUL after them; NULL if there is no file */
	size_t size;
	mode_t mode;
	bool is_link;             /* the bytes are a symbolic link's target */
	struct timespec modified; /* zero for now */
};

/* Opens the directory of an absolute path beneath `root`, which stands for the sandbox's /. */
int target_open(int root, const char *path, struct target *ret);
void target_clear(struct target *target);

/* Reads a regular file beside the target. One that is absent is no error. */
int target_read(const struct target *target, const char *name, struct contents *ret);

/* Reads the target itself, which may also be a symbolic link. */
int target_read_entry(const struct target *target, struct contents *ret);

/* Returns a new name that a built-in rule keeps the sandbox from writing, moving or making. */
char *temporary_name(void);

/* Replaces the target atomically with a new file, which the sandbox never had open. */
int target_write(const struct target *target, const struct contents *contents);

/* Renames an entry to NAME.disabled-N, also in a directory that the sandbox has closed. */
int entry_rename_aside(const char *directory, const char *name, char **ret_name);

bool contents_equal(const struct contents *a, const struct contents *b);
struct contents contents_copy(const struct contents *contents);
void contents_clear(struct contents *contents);
