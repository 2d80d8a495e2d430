/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Runs git in a temporary repository that borrows the objects of the project's. That git reads no
 * configuration, hook or attribute of the project's, so nothing that a sandbox wrote can make it
 * run a program. These functions log their failures.
 */
#pragma once

#include "host/plan.h"

struct private_git {
	char *program;
	char *directory;     /* the temporary repository */
	const char *objects; /* the directory there that holds its objects */
	size_t id_length;    /* of an object's id, in hexadecimal digits */
	const char *home;
};

/* `own` is the worktree's directory in the project's repository. Clear *git even if this fails. */
int private_git_open(struct private_git *git, const struct plan *plan, const char *id,
                     const char *own);

/* Makes another directory for objects, which borrows only the project's, and uses that from now on.
 */
int private_git_new_objects(struct private_git *git, const struct plan *plan, const char *name);

struct git_call {
	const char *const *arguments; /* those after "git", and a NULL */
	const char *input;            /* or NULL */
	size_t input_size;            /* 0 for a string */
	int input_fd;                 /* if above 0, in place of `input` */
	const char *index;            /* the name of the index file in the repository, or NULL */
	bool with_user_config;        /* only for `git config` */
	bool may_say_no;              /* the status 1 is no failure */
};

#define GIT_ARGUMENTS(...)                                                                         \
	.arguments = (const char *const[])                                                         \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}

/* Runs git, and drops its output. If git may say no and does, returns -ENODATA. */
int private_git_run(const struct private_git *git, const struct git_call *call);

/* The same, but returns a memfd with the output, at its start. */
int private_git_output(const struct private_git *git, const struct git_call *call);

/* The same, but sets *ret to the output. `ret_size` may be NULL. */
int private_git_read(const struct private_git *git, const struct git_call *call, char **ret,
                     size_t *ret_size);

/* Returns the path of a file in the temporary repository. */
char *private_git_path(const struct private_git *git, const char *name);

/* Removes the temporary repository. */
void private_git_clear(struct private_git *git);
