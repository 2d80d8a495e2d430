/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * SO_REUSEADDR and SO_REUSEPORT on UDP sockets. With either, the port that the kernel chooses for a
 * socket may be one that a server of the host's has, and a plain write() is enough to make it
 * choose. So these options take effect only while a socket has a port.
 */
#pragma once

#include "gate/socket.h"

/* Makes the setsockopt() of either option, on any socket. Returns as a handler does. */
long gate_set_sharing_option(struct call *call);

/* Whether the sandbox has ever set SO_REUSEPORT on a TCP socket. */
bool tcp_ports_may_be_shared(void);

/* Whether either option is set, or will be. */
bool socket_shares_port(const struct held_socket *socket);

/* Whether the options that a UDP socket is to have let it share a port with one that is bound. */
bool datagram_sockets_may_share(const struct held_socket *socket, const struct held_socket *bound);

/* The rest are for UDP sockets too, and return 0 or a negative errno. */

/* With `is_reserved`, the socket has SO_REUSEPORT for the length of the bind(). */
int datagram_socket_bind(const struct held_socket *socket, const struct held_address *address,
                         bool is_reserved);

/* Binds a socket of the gate's where `server` is bound. Afterwards it has neither option. */
int datagram_socket_bind_beside(const struct held_socket *own, const struct held_address *address,
                                const struct held_socket *server);

/* Makes a connect() to AF_UNSPEC. */
int datagram_socket_disconnect(const struct held_socket *socket);
