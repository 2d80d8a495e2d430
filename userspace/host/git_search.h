/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of git_paths_find(), and the records that it writes. */
#pragma once

#include "host/git_config.h"
#include "host/git_paths.h"

struct git_search {
	struct git_reader reader;
	struct git_config global;
	/* These are of the repository that is being searched. There may be no `git`. */
	const char *root, *git;
	strings bases; /* the worktrees and git directories at which relative paths have started */
	strings modules; /* the directories that may hold submodules, or be one */
	size_t directories;
	FILE *out;
};

void git_search_put(struct git_search *search, enum git_record type, const char *text);

/* Whether locking the whole directory would lock a project, a home or a directory like /tmp. */
bool git_search_is_too_wide(const struct git_search *search, const char *path);

void git_search_add(struct git_search *search, enum git_record type, const char *path);

/* Appends the paths of the directories and of the links in a directory. */
int git_search_list(struct git_search *search, const char *path, strings *directories,
                    strings *links);
