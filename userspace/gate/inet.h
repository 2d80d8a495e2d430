/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules for TCP and UDP. Each function logs what it refuses, and returns as a handler does. */
#pragma once

#include "gate/socket.h"

#define LOOPBACK_INDEX 1 /* of the device, in every network namespace */

/* What is to become of a connection or a datagram. */
enum route {
	ROUTE_DIRECT, /* use the address, which may have been changed */
	ROUTE_PROXY,  /* connect with redirect_connection() */
	ROUTE_OWN,    /* connect with own_connection_make() */
	ROUTE_NOBODY, /* it is a loopback port that nobody has */
};

/*
 * Returns an enum route, or a negative errno. `lasting` says that the socket will keep the address
 * after this call. *ret_meant is the destination that the client gave.
 */
int inet_route(struct call *call, const struct held_socket *socket, struct held_address *address,
               bool lasting, struct endpoint *ret_meant);

/* Makes a connect() to AF_UNSPEC. A server that hears only loopback stays so. */
long inet_disconnect(const struct held_socket *socket, const struct held_address *address);

/* Connects a UDP socket to an address that inet_route() has passed. */
long inet_connect_datagram(const struct held_socket *socket, const struct held_address *address);

long inet_bind(struct call *call, const struct held_socket *socket,
               const struct held_address *address);
long inet_listen(struct call *call, const struct held_socket *socket, int backlog);

/* Logs the refusal of a kind of socket or of an option. `what` goes into the event. */
int refuse_socket(struct call *call, const char *what, int error);
