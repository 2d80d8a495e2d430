/* SPDX-License-Identifier: GPL-2.0-only */
/* What kind of program has made a call. A sandbox can feign any, so no refusal depends on this. */
#pragma once

#include "base/util.h"

/*
 * A microVM's file server makes the calls of the programs in the guest. It has the second name
 * while it acts for git, and the third if that git is in an install script.
 */
#define FILE_SERVER_NAME "cordon-files"
#define FILE_SERVER_NAME_FOR_GIT "git"
#define FILE_SERVER_NAME_IN_SCRIPT "cordon-script"

/* `process` is the caller's directory in /proc, as a path from `base`. */
bool caller_is_git(int base, const char *process);
bool caller_is_in_install_script(int base, const char *process);
