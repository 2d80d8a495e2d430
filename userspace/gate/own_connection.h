/* SPDX-License-Identifier: GPL-2.0-only */
/* TCP connections to a server of the sandbox's own. */
#pragma once

#include "gate/socket.h"

/* Connects to an address for which inet_route() gave ROUTE_OWN. Returns as connect() would. */
int own_connection_make(struct call *call, struct held_socket *socket,
                        const struct held_address *address, const struct endpoint *server);
