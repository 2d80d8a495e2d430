/* SPDX-License-Identifier: GPL-2.0-only */
/* What only the daemon knows of the state of its sinks and proxies. */
#pragma once

#include "daemon/daemon.h"

/* Adds the problems to a result of status_describe() and, for root, the daemon's counters. */
void health_describe(const struct daemon *daemon, bool for_root, json_t *status);
