/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * SO_REUSEADDR and SO_REUSEPORT. The gate notes which a socket wants, and sets them later.
 *
 * With either, the port that the kernel chooses for a UDP socket may be one that a server of the
 * host's has, and a plain write() is enough to make it choose. So there they take effect only while
 * the socket has a port.
 *
 * A server of the host's can join a TCP listener that has SO_REUSEPORT at any moment, and would get
 * some of the sandbox's connections. So that option is set only when a second listener needs it.
 */
#pragma once

#include "gate/socket.h"

/* Makes the setsockopt() of either option, on any socket. Returns as a handler does. */
long gate_set_sharing_option(struct call *call);

/* Whether the socket wants an option by which it could share a port with a server. */
bool socket_shares_port(const struct held_socket *socket);

/* The rest are for UDP sockets, and return 0 or a negative errno. */

/* Binds a socket to a port that is free, or that only the sandbox has. */
int datagram_socket_bind(const struct held_socket *socket, const struct held_address *address);

/* Binds a socket of the gate's where `server` is bound. Afterwards it has neither option. */
int datagram_socket_bind_beside(const struct held_socket *own, const struct held_address *address,
                                const struct held_socket *server);

/* Makes a connect() to AF_UNSPEC. */
int datagram_socket_disconnect(const struct held_socket *socket);
