/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules for unix sockets: a sandbox reaches those that it has bound, and those that are listed.
 */
#pragma once

#include "gate/socket.h"

/*
 * Checks the address of a connect() or of a datagram, and logs a refusal. A path is replaced by one
 * that leads to the very socket that was checked. Returns 0 or a negative errno.
 */
int unix_route(struct call *call, const struct held_socket *socket, struct held_address *address,
               bool connecting);

/* Makes own_server_hold() if the address is an abstract name of the sandbox's, and else nothing. */
int unix_hold_server(const struct call *call, const struct held_socket *socket,
                     const struct held_address *address, struct held_socket *ret);

/* Returns as a handler does. */
long unix_bind(struct call *call, const struct held_socket *socket,
               const struct held_address *address);
