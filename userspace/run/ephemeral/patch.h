/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Writes patches for `git apply`.
 */
#pragma once

#include "base/util.h"

/* A blob is a file as git sees it. With mode 0, the file does not exist. */
struct blob {
	unsigned mode; /* 0100644, 0100755 or 0120000 */
	const char *data;
	size_t size;
};

/* Writes one file's part of a patch, or nothing if the two blobs are the same. */
void patch_file(FILE *out, const char *path, const struct blob *old, const struct blob *new);

/* Writes the hunks of a unified diff. */
void patch_lines(FILE *out, const struct blob *old, const struct blob *new);
