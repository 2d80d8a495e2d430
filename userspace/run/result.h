/* SPDX-License-Identifier: GPL-2.0-only */
/* The JSON object that --result writes, and the refusals that a run keeps for it. */
#pragma once

#include "audit/summary.h"

/* The latest refusals. They are numbered from the start of the run, and a zeroed list is empty. */
struct refusal_list {
	VEC(struct refusal) latest;
	uint64_t dropped; /* the number of the first of those */
	uint64_t mark;    /* a repeat is folded into no refusal before this one */
};

void refusal_list_add(struct refusal_list *list, const struct event *event);

/* Works out the advice on each. Call it before the ruleset that refused them is replaced. */
void refusal_list_describe(struct refusal_list *list, const struct ruleset *ruleset);

/* Returns the number that the next refusal will have. */
uint64_t refusal_list_mark(struct refusal_list *list);

/* Whether there is a refusal with that number or a later one. */
bool refusal_list_has_since(const struct refusal_list *list, uint64_t number);

/* Returns an object with `refusals`, from that number on, and `refusals_omitted`. */
json_t *refusal_list_since(struct refusal_list *list, uint64_t number,
                           const struct summary *summary, const char *id);

void refusal_list_clear(struct refusal_list *list);

/* `refusals` is such an object, or NULL for none. */
json_t *result_make(int status, json_t *refusals, const struct usage *usage);

/* Prints a result's refusals to standard error, as the summary of a run does. */
void result_print_refusals(json_t *result);

/*
 * A result goes to a file that the sandbox may be able to replace meanwhile. So its directory is
 * opened before the command starts, and a new file is renamed into it afterwards.
 */
struct result_file {
	char *path; /* NULL if no result is wanted */
	int fd;     /* of the directory, or of a stream such as /dev/fd/3 */
};

/* `path` may be NULL. `rules`, unless NULL, say which links to trust. These log their failures. */
int result_file_open(struct result_file *file, const char *path, const struct ruleset *rules);
int result_file_write(const struct result_file *file, json_t *result);

void result_file_clear(struct result_file *file);
