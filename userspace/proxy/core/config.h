/* SPDX-License-Identifier: GPL-2.0-only */
/* What cordon tells the proxy at its start: the network rules and the secrets. Nothing here logs.
 */
#pragma once

#include "policy/resolve/ruleset.h"
#include "proxy/credentials/secrets.h"

/* The rule that stands for a credential in reports, and its FILE:LINE for answers to clients. */
struct credential_rule {
	uint32_t number;
	char *name;
};

/* An entry of ssh.sign or ssh.hosts. */
struct ssh_rule {
	uint32_t number;
	char *text;
	bool is_host;
	char name[HOST_SIZE]; /* of a host */
	uint16_t port;
};

/*
 * The proxy decides with the same functions as the rest of cordon, so its rules have the same
 * types. Only the members that names_*(), decide_host(), decide_resolved(), request_match() and
 * push_refusal() read are filled in. The proxy learns nothing of files, or of the secrets' sources.
 */
struct proxy_config {
	struct policy policy;
	struct ruleset ruleset;
	struct credential_rule credential_rules[MAX_CREDENTIALS]; /* as in policy.credentials */
	VEC(struct ssh_rule) ssh_rules;
	struct secrets *secrets; /* NULL if there are none */
};

/* Returns a sealed memfd that holds the configuration. `secrets` may be NULL. */
int proxy_config_write(const struct ruleset *ruleset, const struct secrets *secrets);

/* Reads what proxy_config_write() has written. Returns -EBADMSG for anything shorter or longer. */
int proxy_config_read(int fd, struct proxy_config **ret);

/* Wipes the secrets, and frees the configuration. */
void proxy_config_free(struct proxy_config *config);
DEFINE_CLEANUP(struct proxy_config *, proxy_config_free)
