/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's part of the `ssh` key: its rules, its hosts' keys, and the two agent sockets. */
#pragma once

#include "host/plan.h"
#include "proxy/credentials/secrets.h"

/* Lets the sandbox reach the listed hosts, and its agent socket in `tmpdir`, which may be NULL. */
void ssh_add_rules(struct policy *policy, const char *tmpdir);

/*
 * Checks that the user has an agent, finds the listed hosts' keys, and sets the path of the
 * sandbox's socket in `secrets`. Logs its failures.
 */
int ssh_prepare(const struct plan *plan, const char *tmpdir, struct secrets *secrets);

/* Returns a listening socket at `path` that only the user may connect to. Does not log. */
int ssh_listen(const char *path, const struct user *user);

/* Returns a non-blocking connection to the user's own agent. Does not log. */
int ssh_connect_to_agent(char **cause);
