/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A microVM has a loopback and unix sockets of its own. So that it shares them with the host as any
 * sandbox does, init sees each connect() and listen() by seccomp. What no server in the guest would
 * answer goes over the link, and each TCP listener gets its like on the host. This is no boundary:
 * the policy checks the shim's calls.
 */
#pragma once

#include "isolation/link/link.h"

struct forwarded_port {
	struct link_address address;
	uint32_t channel;
};

struct socket_calls {
	int listener; /* of seccomp; negative if there is none */
	int proc;
	struct link *link;
	VEC(struct forwarded_port) ports;
};

/* Puts the filter on this process. Returns its listener, or a negative errno. */
int socket_calls_filter(void);

/* Takes one call from the listener. */
void socket_calls_serve(struct socket_calls *calls);

/* Has the host close the ports at which nobody listens any more. Returns when to call it again. */
int socket_calls_close_ports(struct socket_calls *calls);

/* The guest's `connect` for struct link_params. */
int socket_calls_connect(const struct link_address *address);
