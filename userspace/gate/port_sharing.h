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

/* Whether either option is set, or will be. */
bool socket_shares_port(const struct held_socket *socket);

/* bind() and connect() to AF_UNSPEC for a UDP socket. Each returns 0 or a negative errno. */
int datagram_socket_bind(const struct held_socket *socket, const struct held_address *address);
int datagram_socket_disconnect(const struct held_socket *socket);
