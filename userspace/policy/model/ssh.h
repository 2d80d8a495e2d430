/* SPDX-License-Identifier: GPL-2.0-only */
/* The entries under `ssh`: what the sandbox may have the user's SSH agent sign. */
#pragma once

#include "policy/model/policy.h"

#define SSH_PORT 22

struct ssh_host {
	char name[HOST_SIZE]; /* or an address, without brackets */
	uint16_t port;
};

/* Parses an entry of ssh.hosts: one name or address, and at most one port. */
int ssh_host_parse(const char *text, struct ssh_host *ret, char **cause);

static inline bool policy_has_ssh(const struct policy *policy)
{
	return policy->lists[LIST_SSH_SIGN].count || policy->lists[LIST_SSH_HOSTS].count;
}
