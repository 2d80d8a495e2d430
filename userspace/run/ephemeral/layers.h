/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads an ephemeral sandbox's files from outside it, by their absolute paths. The sandbox may be
 * changing them meanwhile. No symbolic link is followed, in any layer. Nothing here logs.
 */
#pragma once

#include "run/ephemeral/overlay.h"
#include <sys/stat.h>

#define MAX_TREE_DEPTH 256

enum layer {
	LAYER_HOST,
	LAYER_UPPER,   /* has an entry for all that the sandbox may have changed */
	LAYER_SANDBOX, /* as the sandbox sees it */
};

/* Returns a descriptor. What the sandbox has made unreadable to its user is read all the same. */
int layer_open(const struct overlays *overlays, enum layer layer, const char *path, int flags);

/* Sets *ret to zeros if nothing is there. */
int layer_stat(const struct overlays *overlays, enum layer layer, const char *path,
               struct stat *ret);

/* Whether anything is there. */
bool layer_has(const struct overlays *overlays, enum layer layer, const char *path);

/*
 * Reads a regular file, or the target of a link, and adds a NUL. Returns -ENOENT for anything else.
 * `ret_size` may be NULL.
 */
int layer_read(const struct overlays *overlays, enum layer layer, const char *path, size_t limit,
               char **ret, size_t *ret_size);

/* Appends a directory's names, and sorts the list. What is no directory has none. */
int layer_list(const struct overlays *overlays, enum layer layer, const char *path, strings *out);

/* The same for a directory that is open. A negative descriptor has no names. */
int directory_list(int directory, strings *out);

/* Sorts a list, and drops its repeats. */
void names_sort(strings *names);

/* Returns the index of the first name in a sorted list that is not less than `name`. */
size_t names_search(const strings *sorted, const char *name);

/* Whether a sorted list has the name. */
bool names_have(const strings *sorted, const char *name);

/* Copies the file or link at `from`, which may be an O_PATH descriptor of a link, to a new entry.
 */
int entry_copy(int from, int directory, const char *name, mode_t mode);

/* Opens a regular file or a link for entry_copy(). `type` is the mode that it was seen to have. */
int layer_open_source(const struct overlays *overlays, enum layer layer, const char *path,
                      mode_t type);

/* Sets the mode of the file behind any descriptor, also one with O_PATH. */
int fd_chmod(int fd, mode_t mode);

/* Returns `directory`/`name`. */
char *path_join(const char *directory, const char *name);
