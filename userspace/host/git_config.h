/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads the git settings that name hooks, programs and further configuration files. Files are
 * opened with the caller's rights. Nothing here logs: a failure is explained in reader->error.
 */
#pragma once

#include "host/plan.h"

enum git_value {
	GIT_INCLUDE,   /* a configuration file */
	GIT_HOOKS,     /* core.hooksPath */
	GIT_TEMPLATE,  /* a directory whose hooks and configuration new repositories get */
	GIT_PROGRAM,   /* a program that git executes directly */
	GIT_COMMAND,   /* a line of shell */
	GIT_ALIAS,     /* a line of shell if it starts with "!" */
	GIT_WORK_TREE, /* core.worktree */
};

struct git_setting {
	enum git_value type;
	char *value;
};

/* Every value that a key is given, also those that a later one overrides. */
struct git_config {
	VEC(struct git_setting) settings;
	strings included; /* the files named by includes at any depth, whether or not they exist */
	strings visited;
};

struct git_reader {
	const struct plan *plan;
	strings homes;    /* what ~ may stand for */
	strings prefixes; /* what %(prefix) may stand for */
	char *program;    /* the git that parses; found when it is first needed */
	char *error;
};

/* Returns the path of a git that no sandbox can change, or NULL. */
char *git_find_trusted(const struct plan *plan);

/* Sets up a reader for the plan's user. */
void git_reader_init(struct git_reader *reader, const struct plan *plan);
void git_reader_clear(struct git_reader *reader);
void git_config_clear(struct git_config *config);

/* Adds a file, and all that it includes under any condition. A file that is absent adds nothing. */
int git_config_read(struct git_reader *reader, const char *path, struct git_config *config);

/* Adds what GIT_CONFIG_COUNT and GIT_CONFIG_PARAMETERS set. */
int git_config_read_environment(struct git_reader *reader, struct git_config *config);

/* Appends the worktree that a file's core.worktree names, as it is written there. */
int git_config_read_worktree(struct git_reader *reader, const char *path, strings *out);

/* Appends each absolute path that a value may stand for. A relative one needs a `base`. */
void git_path_expand(const struct git_reader *reader, const char *value, const char *base,
                     strings *out);

/* Whether a failure to open `path` means that the user's git finds nothing there either. */
bool git_finds_nothing(const char *path, int error);
