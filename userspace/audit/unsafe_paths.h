/* SPDX-License-Identifier: GPL-2.0-only */
/* What is known to let a sandbox escape if it is granted. Advice, `check` and `learn` share these.
 */
#pragma once

#include "policy/model/destination.h"

/* A table of these ends with an element that has no `entry`. */
struct unsafe_path {
	const char *entry, *what;
};

/* Files and directories whose contents later run outside the sandbox. */
extern const struct unsafe_path startup_files[];

/* Sockets whose servers would act for the sandbox. */
extern const struct unsafe_path escape_sockets[];

/* Directories in which the user's tools keep code that they have downloaded or built. */
extern const struct unsafe_path host_caches[];

/* Directories that many programs use, so that none is granted whole. The list ends with NULL. */
extern const char *const shared_directories[];

/* Returns what makes a network destination unsafe to allow, or NULL. */
const char *unsafe_destination_reason(const struct destination *destination);
