/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An overlay keeps no copy of the files as they were at its start. So a file of the host counts as
 * changed since then if its ctime is later. `apply` and `restore` make the two sides of a file
 * equal again, and note that here. The notes last as long as the overlays. Nothing here logs.
 */
#pragma once

#include "run/ephemeral/layers.h"
#include <jansson.h>

struct baseline {
	const struct overlays *overlays;
	json_t *notes; /* by path */
};

/* No file has this stamp, as all others are odd or 0. */
#define UNKNOWN_STAMP 2

/* A number that changes whenever the file does. It is 0 if there is no file. */
uint64_t file_stamp(const struct stat *status);

/* Reads the notes, and holds a lock on them until this process ends. Waits for that lock. */
int baseline_open(struct baseline *baseline, const struct overlays *overlays);

/* Notes the stamps that the two sides have while they are equal. */
int baseline_note(struct baseline *baseline, const char *path, uint64_t host, uint64_t sandbox);

/* Notes a new stamp for a file of the host that has the contents it had. */
int baseline_note_host(struct baseline *baseline, const char *path, uint64_t host);

/* Whether there is a note on the path. */
bool baseline_has(const struct baseline *baseline, const char *path);

/* Whether a time is after the start of the sandbox. */
bool baseline_is_later(const struct baseline *baseline, struct timespec time);

/* Whether that side of a file has changed since the two were last equal. */
bool baseline_host_has_changed(const struct baseline *baseline, const char *path,
                               const struct stat *host);
bool baseline_sandbox_has_changed(const struct baseline *baseline, const char *path,
                                  const struct stat *sandbox);

/* Appends the names in a directory that the sandbox may have changed or removed, and sorts them. */
int baseline_list_touched(const struct baseline *baseline, const char *path, strings *out);

void baseline_clear(struct baseline *baseline);
