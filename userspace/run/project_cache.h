/* SPDX-License-Identifier: GPL-2.0-only */
/* Prepares {cache}, the directory in which a project's sandboxes keep their tools' caches. */
#pragma once

#include "host/plan.h"

/*
 * Makes the directory as the user, with links to the settings and downloads that the tools would
 * otherwise no longer find. Returns it, or NULL if this run cannot use it. Does not log.
 */
const char *project_cache_prepare(const struct plan *plan);
