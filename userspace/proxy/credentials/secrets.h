/* SPDX-License-Identifier: GPL-2.0-only */
/* The secrets and the key of the run's CA, which the proxy holds and the sandbox must not see. */
#pragma once

#include "policy/model/credential.h"
#include <limits.h>

#define MAX_SECRET (16 << 10)

enum renewal_kind {
	RENEW_NEVER,
	RENEW_AT_EACH_USE,
	RENEW_WHEN_DUE,
};

struct secret_header {
	char *credential;   /* the credential's name */
	char *name, *value; /* for AWS, the value holds the keys, as sigv4_sign() takes them */
	enum renewal_kind renewal;
	uint64_t expires;    /* by wall_clock_now(), or 0 */
	unsigned generation; /* counts the changes of `value` */
};

struct ssh_host_key {
	char *host; /* the entry of ssh.hosts */
	char *key;  /* in base64, as known_hosts has it */
};

/* The run's CA. Only the proxy understands the key; cordon keeps it for each proxy that it starts.
 */
struct ca_pem {
	char certificate[1024], key[512];
};

/* What cordon needs from OpenSSL, and gets from proxy_make_ca(). */
struct trust_setup {
	struct ca_pem ca;
	char default_root_file[PATH_MAX], default_root_directory[PATH_MAX];
};

struct secrets {
	VEC(struct secret_header) headers; /* in the order of the policy's credentials */
	struct ca_pem ca;
	char *roots;            /* in PEM, for verifying the real servers */
	char *root_directories; /* hold more roots, under hashed names; separated by colons */
	VEC(struct ssh_host_key) ssh_host_keys;
	char *ssh_socket; /* the path of the sandbox's agent, or NULL; only cordon has this */
	bool has_helper;  /* see helper_protocol.h */
};

/* Wipes and frees the secrets, which may be NULL. */
void secrets_free(struct secrets *secrets);
DEFINE_CLEANUP(struct secrets *, secrets_free)

/*
 * Cuts a secret's final line ends off. Returns NULL, or what is wrong, in words that do not show
 * the secret.
 */
const char *secret_trim(char *text, size_t size);

/* Wipes and frees a text, which may be NULL. */
void secret_free(char *text);
DEFINE_CLEANUP(char *, secret_free)

/* Returns the value of the header that sends `secret` in the way that the credential says. */
char *secret_header_value(const struct credential *credential, const char *secret);

/* Builds that header, and keeps it. */
struct secret_header *secrets_add(struct secrets *secrets, const struct credential *credential,
                                  const char *secret);

/* Returns the header that secrets_add() has built for a credential of this name, or NULL. */
const struct secret_header *secrets_find(const struct secrets *secrets,
                                         const struct credential *credential);

/* Returns milliseconds since 1970. Tokens expire by this clock, also while the host sleeps. */
uint64_t wall_clock_now(void);
