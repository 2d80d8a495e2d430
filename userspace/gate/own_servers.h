/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sandbox could close a server of its own just after the gate has found that an address is that
 * server's, and the host could then take the address. So the gate keeps a duplicate of the server's
 * socket while it uses the address.
 */
#pragma once

#include "gate/socket.h"

/*
 * Is held for reading along with each such duplicate. Whoever could end a listener without closing
 * it holds this for writing.
 */
extern pthread_rwlock_t own_servers_lock;

/* Notes where the socket in the call's first argument can be found, now that it has an address. */
void own_server_note(const struct call *call, const struct held_socket *socket);

/*
 * Finds a socket of the sandbox's, of this type, that gets what is sent to an endpoint or to an
 * abstract name. Returns 0 or -ECONNREFUSED. No thread may hold two at once.
 */
int own_server_hold(const struct call *call, int type, const struct held_address *address,
                    struct held_socket *ret);

/* Does nothing if no server is held, so it can serve as a cleanup function. */
void own_server_release(struct held_socket *server);

/*
 * Whether a TCP listener of the sandbox's is known to have this address to itself. If so, that
 * spares port_owner(), for which the kernel takes milliseconds to walk its table of connections.
 */
bool own_listener_is_alone(const struct call *call, const struct held_address *address);

/* Whether a server of the host's could bind beside a TCP listener. See port_sharing.h. */
static inline bool listener_can_be_joined(const struct held_socket *listener)
{
	return socket_option(listener, SO_REUSEPORT) != 0;
}

/* The same for the sandbox's listener at this address. */
bool own_listener_can_be_joined(const struct call *call, const struct held_address *address);

/*
 * Sets SO_REUSEPORT on a TCP socket and on the sandbox's listener at this address, if both want it.
 * Returns whether it did.
 */
bool own_listener_share(const struct call *call, const struct held_socket *socket,
                        const struct held_address *address);

/* Waits until the gate has closed its present duplicates, which would be in the way of a bind(). */
void own_servers_settle(void);
