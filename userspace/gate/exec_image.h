/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks what the kernel has loaded into a process that is stopped at the end of its execve(). */
#pragma once

#include "gate/interpreter.h"

/* The kernel gives up on a longer chain of #! lines. */
#define MAX_INTERPRETERS 6

/* The #! lines of such a chain put no more words than this before the script's own name. */
#define PREFIX_ARGUMENTS (2 * MAX_INTERPRETERS)

/* What the gate saw of an execve() before it let that continue. */
struct checked_exec {
	struct file files[1 + MAX_INTERPRETERS]; /* the program and its interpreters, all allowed */

	/* Text that the caller may know. */
	struct {
		char headers[MAX_INTERPRETERS][HEADER_SIZE];
		char arguments[PREFIX_ARGUMENTS][HEADER_SIZE]; /* the start of each */
		char name[HEADER_SIZE], name_by_fd[HEADER_SIZE];
	} known;
};

#define CHECKED_EXEC_NONE                                                                          \
	{                                                                                          \
		.files = { [0 ... MAX_INTERPRETERS] = FILE_NONE }                                  \
	}

/* Records the names that the kernel may pass to a script for this path. */
void checked_exec_set_name(struct checked_exec *exec, int dirfd, const char *path);

/* Records the caller's first arguments, as far as they can be read. */
void checked_exec_read_arguments(struct checked_exec *exec, const struct call *call, uint64_t argv);

void checked_exec_clear(struct checked_exec *exec);

/* Whether the process has nothing of a file that the policy hides. If it has, that is logged. */
bool exec_image_is_allowed(struct call *call, pid_t pid, const struct checked_exec *exec);

/* The bytes that the kernel draws anew for each program that it loads: see AT_RANDOM. */
struct image_id {
	char bytes[16];
};

/* Returns 0 or a negative errno. */
int exec_image_id(pid_t pid, struct image_id *ret);
