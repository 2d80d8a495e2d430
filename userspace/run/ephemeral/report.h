/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes an ephemeral sandbox's changes: as a patch, in messages, and as JSON. */
#pragma once

#include "run/ephemeral/changes.h"

/* Writes the patch for the files. One that cannot be read by now becomes an omission. */
void changes_write_patch(struct changes *changes, FILE *out);

/* Logs what is left out. With `only_failures`, just what could not be read. */
void changes_log_omissions(const struct changes *changes, bool only_failures);

/* Logs the references that change, and their commits. */
void changes_log_commits(const struct changes *changes);

/* Logs what the host has changed too. Returns whether there is any such thing. */
bool changes_log_conflicts(const struct changes *changes);

/* Returns the object that --json prints. */
json_t *changes_json(const struct changes *changes);
