/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps a datagram on the route that the gate has checked. The kernel sends UDP with no lock, and
 * the gate does not see a write(). So a datagram can combine the address, the port, the route and
 * the device from before a change to its socket with those from after it. And whatever goes through
 * the loopback device is delivered to this host, whichever address it has.
 *
 * Therefore a socket never gets a second peer address. One that has sent to another host keeps its
 * port, so that no bind() can put it on the loopback device.
 */
#pragma once

#include "gate/socket.h"

/* Returns 0 or a negative errno. */
int datagram_routes_open(void);

/*
 * Notes that a UDP socket is about to send to an address, and with `lasting` that the kernel will
 * keep that address. Returns 0, -EISCONN if it has kept another, or another negative errno. The
 * caller must keep others from changing the socket meanwhile.
 */
int datagram_route_note(const struct held_socket *socket, const struct address *address,
                        bool lasting);

/* Whether that has been done for an address of another host's. True in case of doubt. */
bool datagram_route_is_remote(const struct held_socket *socket);
