// SPDX-License-Identifier: GPL-2.0-only
/*
 * A server whose queue is full ignores a client, whose kernel asks again after a second or more.
 * By then a server of the host's could have the port. So the gate ends each attempt that gets no
 * prompt answer, and makes the next one itself, after another look at who has the port.
 */

#include "gate/own_connection.h"

#include "base/process.h"
#include "gate/own_servers.h"
#include "gate/own_sockets.h"
#include "gate/workers.h"
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

#define ANSWER_MS 20
#define BLOCKING_MS 127000 /* as long as the kernel tries */
#define NONBLOCKING_MS 2000

static bool is_waiting(const struct held_socket *socket)
{
	struct tcp_info info = {};
	socklen_t size = sizeof(info);

	return getsockopt(socket->fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 ||
	       info.tcpi_state == TCP_SYN_SENT;
}

/* Returns -EAGAIN if there was no answer. The socket is then as it was before. */
static int attempt(const struct call *call, const struct held_socket *socket,
                   const struct held_address *address)
{
	_cleanup_(own_server_release) struct held_socket server = HELD_SOCKET_NONE;
	int r = own_server_hold(call, SOCK_STREAM, address, &server);

	if (r < 0)
		return r;
	if (listener_can_be_joined(&server))
		return -EACCES;
	r = (int)or_errno(connect(socket->fd, &address->any, address->size));
	if (r == -EINPROGRESS)
		poll(&(struct pollfd){.fd = socket->fd, .events = POLLOUT}, 1, ANSWER_MS);
	if (r != -EINPROGRESS && r != -EINTR)
		return r;
	if (!is_waiting(socket))
		return r == -EINTR ? -socket_option(socket, SO_ERROR) : r;
	socket_abandon_connection(socket);
	return -EAGAIN;
}

int own_connection_make(struct call *call, struct held_socket *socket,
                        const struct held_address *address, const struct endpoint *server)
{
	uint64_t deadline =
		monotonic_now() +
		(fcntl(socket->fd, F_GETFL) & O_NONBLOCK ? NONBLOCKING_MS : BLOCKING_MS);

	socket_prepare_to_block(call, socket, 0, SO_SNDTIMEO);
	/* Another thread could make the socket a blocking one. */
	workers_prepare_to_block(call);
	for (;;) {
		long r = attempt(call, socket, address);

		if (r != -EAGAIN)
			return (int)r;
		r = -EINTR;
		if (!socket_must_retry(call, socket, &r, -ETIMEDOUT))
			return (int)r;
		if (monotonic_now() >= deadline)
			return -ETIMEDOUT;
		if (port_owner(IPPROTO_TCP, server, NULL) != PORT_OWN)
			return -ECONNREFUSED;
	}
}
