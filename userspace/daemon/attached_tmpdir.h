/* SPDX-License-Identifier: GPL-2.0-only */
/* Each attached deny policy has a directory for temporary files, which its units name as TMPDIR. */
#pragma once

#include "daemon/policy_directory.h"

/* Appends the directories that a policy of the list must allow. */
void attached_tmpdirs_list(const pending_policies *list, const struct pending_policy *pending,
                           strings *out);

/* Makes the directory unless it exists. Logs its failures. */
void attached_tmpdir_make(const char *name);

/* Removes the directory if it is empty. Processes that a policy has released may still use it. */
void attached_tmpdir_remove(const char *name);
