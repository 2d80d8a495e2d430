/* SPDX-License-Identifier: GPL-2.0-only */
/* Names the repositories that a run has made. They were not locked, so git outside may run what
 * they say. */
#pragma once

#include "host/plan.h"
#include <time.h>

/*
 * Appends a note for each that is still there. `begun` has the git directories that git was seen to
 * set up. Others are searched for in the project, as far as is cheap for a run of this length.
 */
void new_repositories_describe(const struct plan *plan, const struct timespec *started,
                               const strings *begun, strings *notes);
