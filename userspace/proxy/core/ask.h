/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Under `ask`, the proxy's last listener is a unix socket to cordon. The proxy sends a struct
 * unlisted_connection on it, with the connection. cordon later hands that back like any connection
 * that a back end has accepted, and the proxy then decides on it without asking again.
 */
#pragma once

#include "policy/model/destination.h"

struct client;
struct server;

struct unlisted_connection {
	struct endpoint destination;
	uint16_t client_port;
	char name[HOST_SIZE];
};

/* Returns the socket to cordon, or -EBADF if nothing is asked. */
int ask_socket(const struct server *server);

/* Whether a lookup that `rule` refuses is to get a synthetic address all the same. */
bool ask_covers_lookup(const struct client *client, const char *name, uint32_t rule);

/* Hands a connection that `rule` refuses to cordon, if that is to be asked. The caller closes `fd`.
 */
bool ask_about_connection(const struct client *client, int fd, const struct endpoint *destination,
                          const char *name, uint32_t rule);
