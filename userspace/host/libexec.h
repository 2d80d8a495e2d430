/* SPDX-License-Identifier: GPL-2.0-only */
/* The programs that cordon starts and users do not, such as cordon-proxy. */
#pragma once

#include "base/util.h"

/*
 * Finds where the program `name` belongs: in PREFIX/libexec/cordon if this process runs from
 * PREFIX/bin, and otherwise beside this process's executable, as in the build directory. No second
 * place is tried, so that a sandbox cannot put a program where it would be found first. The file
 * need not exist. Does not log.
 */
int libexec_path(const char *name, char **ret);

/* Returns an O_PATH descriptor of that program, for fexecve(). Logs its failures. */
int libexec_open(const char *name);

/*
 * Returns `program` if this process cannot read that file, and otherwise a descriptor of a copy in
 * memory that it can only execute. Fails with -ENOEXEC if vm.memfd_noexec forbids that. Does not
 * log.
 */
int libexec_unreadable(int program, const char *name);
