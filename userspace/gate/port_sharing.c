// SPDX-License-Identifier: GPL-2.0-only

#include "gate/port_sharing.h"

#define REMEMBERED_SOCKETS 1024

static const int options[] = {SO_REUSEADDR, SO_REUSEPORT};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* If an entry is overwritten, that socket goes without the options. */
static struct wanted_options {
	uint64_t inode;
	int values[ELEMENTS(options)];
} wanted[REMEMBERED_SOCKETS];

static int *wanted_values(const struct held_socket *socket)
{
	struct wanted_options *entry = &wanted[socket->status.stx_ino % REMEMBERED_SOCKETS];

	if (entry->inode != socket->status.stx_ino)
		*entry = (struct wanted_options){.inode = socket->status.stx_ino};
	return entry->values;
}

static void set_option(const struct held_socket *socket, int option, bool value)
{
	setsockopt(socket->fd, SOL_SOCKET, option, &(int){value}, sizeof(int));
}

static void apply_options(const struct held_socket *socket)
{
	for (size_t i = 0; i < ELEMENTS(options); i++)
		if (wanted_values(socket)[i])
			set_option(socket, options[i], true);
}

static void withdraw_options(const struct held_socket *socket)
{
	for (size_t i = 0; i < ELEMENTS(options); i++) {
		if (socket_option(socket, options[i]) <= 0)
			continue;
		wanted_values(socket)[i] = 1;
		set_option(socket, options[i], false);
	}
}

long gate_set_sharing_option(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	int option = (int)call->args[2], value, r = socket_hold(call, (int)call->args[0], &socket);

	if (r < 0)
		return r;
	if ((int)call->args[4] < (int)sizeof(value))
		return -EINVAL;
	r = call_read(call, call->args[3], &value, sizeof(value));
	if (r < 0)
		return r;

	HOLD_MUTEX(&lock);
	if (is_inet(&socket) && socket.protocol == IPPROTO_TCP && option == SO_REUSEPORT) {
		wanted_values(&socket)[1] = value;
		/* A server also needs the option to bind past its old connections. This does that.
		 */
		if (value)
			set_option(&socket, SO_REUSEADDR, true);
		return 0;
	}
	if (is_inet(&socket) && socket.protocol == IPPROTO_UDP) {
		wanted_values(&socket)[option == SO_REUSEPORT] = value;
		if (!socket_has_port(&socket))
			return 0;
	}
	return or_errno(setsockopt(socket.fd, SOL_SOCKET, option, &value, sizeof(value)));
}

bool socket_shares_port(const struct held_socket *socket)
{
	HOLD_MUTEX(&lock);

	/* Two TCP listeners cannot share a port by SO_REUSEADDR. */
	return (socket->protocol == IPPROTO_UDP && wanted_values(socket)[0]) ||
	       wanted_values(socket)[1] || socket_option(socket, SO_REUSEPORT) > 0;
}

static int disconnect(const struct held_socket *socket)
{
	struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
	int r;

	withdraw_options(socket);
	r = (int)or_errno(connect(socket->fd, &nowhere, sizeof(nowhere)));
	if (socket_has_port(socket))
		apply_options(socket);
	return r;
}

int datagram_socket_bind(const struct held_socket *socket, const struct held_address *address)
{
	HOLD_MUTEX(&lock);
	int r = (int)or_errno(bind(socket->fd, &address->any, address->size));

	if (r >= 0)
		apply_options(socket);
	/* The caller has checked that only the sandbox has this port. */
	if (r != -EADDRINUSE || !address->inet.ipv4.sin_port)
		return r;
	apply_options(socket);
	r = (int)or_errno(bind(socket->fd, &address->any, address->size));
	/* This also frees a port that another thread has just had the kernel choose. */
	if (r < 0)
		disconnect(socket);
	return r;
}

int datagram_socket_bind_beside(const struct held_socket *own, const struct held_address *address,
                                const struct held_socket *server)
{
	HOLD_MUTEX(&lock);
	bool had_option = socket_option(server, SO_REUSEADDR) > 0;
	int r;

	if (!socket_has_port(server))
		return -EADDRNOTAVAIL;
	set_option(server, SO_REUSEADDR, true);
	set_option(own, SO_REUSEADDR, true);
	/* The server may have others beside it. */
	set_option(own, SO_REUSEPORT, socket_option(server, SO_REUSEPORT) > 0);
	r = (int)or_errno(bind(own->fd, &address->any, address->size));
	set_option(own, SO_REUSEADDR, false);
	set_option(own, SO_REUSEPORT, false);
	set_option(server, SO_REUSEADDR, had_option);
	return r;
}

int datagram_socket_disconnect(const struct held_socket *socket)
{
	HOLD_MUTEX(&lock);

	return disconnect(socket);
}
