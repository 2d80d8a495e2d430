/* SPDX-License-Identifier: GPL-2.0-only */
/* Which sockets are the sandbox's own, and who has a port. */
#pragma once

#include "gate/socket.h"

/* A socket of port_reservation.c is connected to this port, from which nobody sends. */
#define RESERVATION_PEER_PORT 1

enum port_owner {
	PORT_FREE,
	PORT_OWN,
	PORT_CALLER, /* a UDP socket outside, which is connected to the port that asks */
	PORT_HOST,   /* also when that cannot be told */
};

/* Returns 0 or a negative errno. */
int own_sockets_open(void);

/* Records a socket as the sandbox's, with a tag, for as long as it exists. */
void own_socket_add(const struct held_socket *socket, uint64_t tag);

/* Whether that has been done for the socket with this inode number and tag, and it still exists. */
bool own_socket_exists(uint64_t inode, uint64_t tag);

/* Records a TCP or UDP socket as the owner of an endpoint, or with NULL of the one that it has. */
void own_port_add(const struct held_socket *socket, const struct endpoint *endpoint);

/* Whether own_port_add() has recorded the socket with this inode number, which is bound there. */
bool is_own_port(uint64_t inode, int protocol, const struct endpoint *local);

/*
 * Who would get what is sent to an endpoint of this host. An unspecified address stands for all
 * addresses. `from` is where the sender is bound, or NULL.
 */
enum port_owner port_owner(int protocol, const struct endpoint *endpoint,
                           const struct endpoint *from);

/* Whether sockets that are bound to these two addresses could get the same packet. */
bool addresses_may_overlap(const struct address *a, const struct address *b);
