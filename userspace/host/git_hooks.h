/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the files that run as hooks, for git_paths_find(). */
#pragma once

#include "host/git_search.h"

/* Adds the targets of the links in a hooks directory, which a rule on it does not cover. */
int git_hooks_add_link_targets(struct git_search *search, const char *hooks);

int git_hooks_add_directory(struct git_search *search, const char *directory);

/* Adds a core.hooksPath. husky 9 sets it to DIR/_, whose stubs run DIR/NAME. husky 8 sets DIR. */
int git_hooks_add_hooks_path(struct git_search *search, const char *path);
