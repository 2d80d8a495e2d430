/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sockets to which the BPF programs redirect a sandbox's DNS queries and its connections to
 * names: TCP and UDP, on the loopback address of each family. Nothing here logs.
 */
#pragma once

#include "abi.h"
#include "base/message.h"

/* Opens the sockets, and appends them to `listeners`. This is proxy_options.open_listeners. */
int listeners_open(struct ancillary_data *listeners);

/* listeners_open() calls these two in turn. */
int listeners_bind(struct ancillary_data *listeners);
int listeners_listen(const struct ancillary_data *listeners);

/*
 * Asks the kernel for each socket's port and cookie, and files them under LISTENER_INDEX(). Every
 * socket must be bound to loopback, and must belong to `owner` unless that is root.
 */
int listeners_identify(const int *fds, size_t count, uid_t owner,
                       struct proxy_listener ret[MAX_LISTENERS]);
