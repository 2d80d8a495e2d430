/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The process that becomes the command. It is the caller's child, and keeps the caller's terminal
 * and process group. It takes each step only when told to, and exits if the teller is gone.
 */
#pragma once

#include "base/user.h"
#include "policy/policy.h"
#include <signal.h>

/* Making this is refused in every sandbox, whatever its policy and mode. */
#define PROBE_PATH RUNTIME_DIRECTORY "/probe"

struct command {
	char *const *arguments; /* NULL to stop after the probe */
	char **environment;
	const struct user *user;
	sigset_t signal_mask;
	bool ignores_children; /* the caller had SIGCHLD ignored */
};

struct launcher {
	pid_t pid;
	int channel;
};

int launcher_fork(const struct command *command, struct launcher *ret);

/* Once it is in the cgroup: it enrols, and tries the probe. Returns how that went, as 0 or -errno.
 */
int launcher_probe(const struct launcher *launcher);

/* It drops its privileges and becomes the command. */
int launcher_go(struct launcher *launcher);

/* Ends one that has not been let go. */
void launcher_clear(struct launcher *launcher);
