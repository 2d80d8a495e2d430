/* SPDX-License-Identifier: GPL-2.0-only */
/* The credentials of a policy that the daemon attaches. They come from systemd's store. */
#pragma once

#include "host/plan.h"
#include "proxy/credentials/secrets.h"

/* Denies systemd's stores and the CAs' keys to an attached policy's processes, root's included. */
void slice_credentials_add_rules(struct policy *policy);

/* Denies the CAs' keys, and the daemon's secrets in `directory`. NULL is cordon.service's. */
void slice_credentials_deny(struct policy *policy, const char *directory);

/*
 * Reads the secrets of the compiled policy that is called `name`, makes its CA unless there is one,
 * and publishes its trust bundle. Returns NULL if it has no credentials, or after a failure. A
 * secret that cannot be read is left out, so that only the requests which need it fail. Logs.
 */
struct secrets *slice_credentials_load(struct plan *plan, const char *name,
                                       const struct user *proxy_user);
