/* SPDX-License-Identifier: GPL-2.0-only */
/* The other program that the kernel loads to execute a file: that of a #! line, or an ELF loader.
 */
#pragma once

#include "gate/resolve.h"

enum interpreter {
	INTERPRETER_NONE,
	INTERPRETER_SCRIPT, /* it may have an interpreter in turn */
	INTERPRETER_ELF,
};

/* How much of a file the kernel reads to tell its format, and a NUL. */
#define HEADER_SIZE (256 + 1)

/* Reads a regular file's interpreter and header. Returns an enum interpreter, or a negative errno.
 */
int interpreter_read(const struct file *program, char ret_path[PATH_MAX],
                     char ret_header[HEADER_SIZE]);
