/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads git's references from one layer, without running git. Nothing here logs. */
#pragma once

#include "run/ephemeral/layers.h"
#include <jansson.h>

/*
 * Sets *ret to an object that maps the name of each reference beneath refs/ to its value, as it is
 * written. `git` is the repository's directory. Names and values may be anything.
 */
int refs_read(const struct overlays *overlays, enum layer layer, const char *git, json_t **ret);

/* Returns the first line of a small regular file, or NULL. */
char *ref_file_read(const struct overlays *overlays, enum layer layer, const char *path);

/* Whether git-check-ref-format(1) accepts the name. */
bool ref_name_is_valid(const char *name);

/* Whether the text, which may be NULL, is an object's id of this length. */
bool object_id_is_valid(const char *text, size_t length);
