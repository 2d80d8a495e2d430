/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides by which way the proxy reaches a name: directly, by an upstream proxy, or as an alias. */
#pragma once

#include "proxy/core/config.h"

/*
 * Returns the upstream proxy for a name and port, or NULL. Port 0 stands for any port. Addresses,
 * the names in /etc/hosts and those in network.bypass have none.
 */
const struct upstream *route_upstream(const struct proxy_config *config, const char *name,
                                      uint16_t port);

/* Returns the gateway whose alias this name is, or NULL. */
const struct gateway *route_gateway(const struct proxy_config *config, const char *name);

/* Whether network.private lists an endpoint. */
bool route_lists_private(const struct proxy_config *config, const struct endpoint *endpoint);
