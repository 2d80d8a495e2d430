/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the changes to a git configuration that can make git run a program from those that cannot.
 */
#pragma once

#include "backend/backend.h"
#include "run/checked/target.h"

struct settings_change {
	const struct plan *plan;
	const struct backend_sandbox *sandbox;
	const struct repository *repository;
	const char *path;
	const struct contents *before;
	struct contents *after;
};

/*
 * Returns 0 if the change is harmless, and otherwise -EPERM with *reason, or another negative
 * errno. It may complete `after`. What the user should know of a harmless change is appended to
 * `notes`.
 */
int git_settings_check(const struct settings_change *change, strings *notes, char **reason);

/* Returns 0 if a whole file has only keys from the harmless list, and otherwise fails as above. */
int git_settings_check_keys(const struct plan *plan, const struct contents *contents,
                            char **reason);
