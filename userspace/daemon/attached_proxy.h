/* SPDX-License-Identifier: GPL-2.0-only */
/* The proxy of each attached deny policy. These functions log their failures. */
#pragma once

#include "daemon/attached.h"

/*
 * Looks up the user that later proxies run as. Call this only while no thread compiles policies:
 * that shares getpwnam()'s buffer, and may be waiting for a directory service.
 */
void attached_proxies_find_user(struct daemon *daemon);

/* Returns whether the attachment has a proxy that has neither ended nor been stopped. */
bool attached_proxy_is_running(const struct attachment *attachment);

/*
 * Starts a proxy for the pending policy if it needs one, and enters the listeners in its `config`.
 * The proxy in force is not touched. With `keeps_proxy`, a failure is only logged.
 */
int attached_proxy_prepare(const struct daemon *daemon, struct pending_policy *pending);

/* Puts that proxy in the place of the attachment's, once the policy is in force. */
void attached_proxy_commit(const struct daemon *daemon, struct pending_policy *pending);

/* Stops a policy's proxy, and logs its last reports. */
void attached_proxy_stop(struct attachment *attachment);

/* Ends the replaced proxies that are too old, and replaces those that have died. Fails if a policy
 * is left without one. */
int attached_proxies_tend(struct daemon *daemon);
