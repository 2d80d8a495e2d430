/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Programs that make a sandbox of their own, and do no work if they cannot. Where a back end allows
 * none inside its own, they are started with the option that turns theirs off.
 */
#pragma once

#include "base/util.h"

/*
 * Puts a script for each such program in PATH into a directory in `tmpdir`, and that at the front
 * of PATH. `environment` ends with a NULL. Logs its failures.
 */
int own_sandboxes_wrap(const char *tmpdir, strings *environment);

/* Appends a command line and a NULL. If it names such a program by a path, the option is added. */
void own_sandboxes_adjust(char *const *arguments, strings *out);
