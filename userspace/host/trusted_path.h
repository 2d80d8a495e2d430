/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * "Could a sandbox have written this?" cordon asks that of every program that it runs outside a
 * sandbox, and of all that such a program reads. This is the only implementation.
 */
#pragma once

#include "policy/resolve/ruleset.h"

/*
 * Whether a sandbox with these rules can change what an absolute path leads to: by writing the
 * file, by adding an entry to the directory, or through a symbolic link on the way.
 */
bool sandbox_can_change(const struct ruleset *rules, const char *path);

/*
 * The same for any of the user's sandboxes. Whatever these rules say, other policies let a sandbox
 * write the project and its caches.
 */
bool any_sandbox_can_change(const struct ruleset *rules, const char *path);

/* As any_sandbox_can_change(), for the path and for all that lies beneath it at any depth. */
bool any_sandbox_can_change_tree(const struct ruleset *rules, const char *path);

/* Whether root owns the file and every directory above it, and the caller can write none. */
bool only_root_can_change(const char *path);
