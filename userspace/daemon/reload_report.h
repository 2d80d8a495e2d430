/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes how policies that have been read differ from those in force. */
#pragma once

#include "daemon/daemon.h"

/* Returns one line, for the `reload` event. */
char *reload_summary(const struct daemon *daemon, const pending_policies *list);

/*
 * Makes the text of `reload --check`: each change, and the running processes that each policy would
 * bind. The list must have been staged. Logs its failures.
 */
int reload_report(const struct daemon *daemon, const pending_policies *list, char **ret);
