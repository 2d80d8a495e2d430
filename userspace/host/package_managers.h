/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Which package managers there are, how to ask each for its registries, and how to read its output.
 * registries.c runs them.
 *
 * An "answer" is text with one KEY=URL a line and no password, which npm can read as an .npmrc.
 */
#pragma once

#include "base/util.h"

/*
 * One package manager. Each list ends with NULL. One with no `programs` has no quick way to print
 * its settings. Its `read` gets the text of its files, and then for each URL in one of its
 * variables the lines "# NAME" and "url URL". All lines follow a newline.
 */
struct registry {
	const char *entry, *name;
	const char *programs[3];        /* names to look for in PATH */
	const char *arguments[8];       /* that make it print its configuration */
	const char *extra_variables[3]; /* NAME=VALUE, set for that command */
	const char *files[6];           /* its configuration files */
	const char *variables[8]; /* that configure it; a path in one is checked like those files */
	int (*read)(const char *output, FILE *answer);
};

/* The last element has no `entry`. */
extern const struct registry registries[];

/* Returns the package manager for an entry such as {npm}, or NULL. */
const struct registry *registry_find(const char *entry);

/* Turns the program's output into an answer. Fails with -EBADMSG if that cannot be parsed. */
int registry_read(const struct registry *registry, const char *output, char **ret_answer);

/* Appends the entries of network.allow that an answer calls for. */
void registry_destinations(const char *answer, strings *out);
