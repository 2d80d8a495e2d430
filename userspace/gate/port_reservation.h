/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The gate does not see a write() to a connected UDP socket, which goes to whoever has the port by
 * then. So before the sandbox sends to a UDP port of its own, the gate binds a socket there too.
 * That receives nothing, and keeps the host from binding the port while a client is left.
 */
#pragma once

#include "gate/own_sockets.h"

/*
 * Reserves an address for which port_owner() gave PORT_OWN, until that is cleared. With `lasting`,
 * also until the client is closed. Returns who has the port now.
 */
enum port_owner port_reserve(const struct call *call, const struct held_socket *client,
                             struct held_address *address, bool lasting);

/*
 * Binds a UDP socket, after ending those reservations of its port that have no client. Any option
 * that let it past the others would let the host past too. Returns 0 or a negative errno.
 */
int bind_past_reservations(const struct held_socket *socket, const struct held_address *address);

/* Ends the reservations that have no client, and have not been used lately. */
void port_reservations_expire(void);
