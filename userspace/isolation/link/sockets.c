// SPDX-License-Identifier: GPL-2.0-only
/* The sockets that one side of a link makes for the other. The sandbox's policy checks each call.
 */

#include "isolation/link/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

static int open_socket(const struct link_address *address)
{
	int family = address->socket.ss_family, fd;

	if (family != AF_INET && family != AF_INET6 && family != AF_UNIX)
		return -EAFNOSUPPORT;
	fd = socket(family, address->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return last_error();
	/* The real sender has already decided what to send at once. */
	if (family != AF_UNIX)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return fd;
}

int link_socket_connect(const struct link_address *address)
{
	_cleanup_close_ int fd = open_socket(address);

	if (fd >= 0 && connect(fd, (const struct sockaddr *)&address->socket, address->size) < 0 &&
	    errno != EINPROGRESS)
		return last_error();
	return TAKE_FD(fd);
}

int link_socket_listen(const struct link_address *address)
{
	_cleanup_close_ int fd = open_socket(address);

	if (fd < 0)
		return fd;
	if (address->socket.ss_family != AF_UNIX)
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (address->socket.ss_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){address->v6only}, sizeof(int));
	if (bind(fd, (const struct sockaddr *)&address->socket, address->size) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return last_error();
	return TAKE_FD(fd);
}
