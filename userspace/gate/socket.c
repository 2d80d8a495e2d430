// SPDX-License-Identifier: GPL-2.0-only

#include "gate/socket.h"

#include "base/process.h"
#include "gate/workers.h"
#include <fcntl.h>
#include <sys/param.h>

int socket_option(const struct held_socket *socket, int option)
{
	socklen_t size = sizeof(int);
	int value;

	return getsockopt(socket->fd, SOL_SOCKET, option, &value, &size) < 0 ? -1 : value;
}

int socket_hold(struct call *call, int fd, struct held_socket *ret)
{
	ret->fd = call_dup_fd(call, fd);
	if (ret->fd < 0)
		return ret->fd;
	ret->domain = socket_option(ret, SO_DOMAIN);
	if (ret->domain < 0 || statx(ret->fd, "", AT_EMPTY_PATH, STATX_INO, &ret->status) < 0)
		return last_error();
	ret->type = socket_option(ret, SO_TYPE);
	ret->protocol = socket_option(ret, SO_PROTOCOL);
	return 0;
}

int address_hold(const struct call *call, uint64_t address, uint64_t size, struct held_address *ret)
{
	if ((uint32_t)size > sizeof(struct sockaddr_storage))
		return -EINVAL;
	memset(ret->bytes, 0, sizeof(ret->bytes));
	ret->size = (uint32_t)size;
	return call_read(call, address, ret->bytes, ret->size);
}

void held_socket_clear(struct held_socket *socket)
{
	closep(&socket->fd);
}

void held_address_clear(struct held_address *address)
{
	closep(&address->pinned);
	if (address->users)
		--*TAKE_PTR(address->users);
}

int socket_local_endpoint(const struct held_socket *socket, struct endpoint *ret)
{
	union socket_address address = {};
	socklen_t size = sizeof(address);

	if (getsockname(socket->fd, &address.any, &size) < 0)
		return last_error();
	return endpoint_from_socket(&address.any, ret) ? 0 : -EAFNOSUPPORT;
}

bool socket_has_port(const struct held_socket *socket)
{
	struct endpoint local;

	return socket_local_endpoint(socket, &local) >= 0 && local.port;
}

int socket_ensure_port(const struct held_socket *socket)
{
	struct sockaddr_in6 any_port = {.sin6_family = socket->domain};

	if (socket_has_port(socket))
		return 0;
	/* With this option, bind() would succeed and choose none. */
	setsockopt(socket->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){0}, sizeof(int));
	(void)!bind(socket->fd, (struct sockaddr *)&any_port, sizeof(any_port));
	return socket_has_port(socket) ? 0 : -EAGAIN;
}

void socket_abandon_connection(const struct held_socket *socket)
{
	struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

	(void)!connect(socket->fd, &nowhere, sizeof(nowhere));
	socket_option(socket, SO_ERROR);
}

void socket_prepare_to_block(struct call *call, struct held_socket *socket, int flags,
                             int timeout_option)
{
	struct timeval timeout = {};
	socklen_t size = sizeof(timeout);

	if ((flags & MSG_DONTWAIT) || (fcntl(socket->fd, F_GETFL) & O_NONBLOCK))
		return;
	workers_prepare_to_block(call);
	getsockopt(socket->fd, SOL_SOCKET, timeout_option, &timeout, &size);
	if (timeout.tv_sec || timeout.tv_usec)
		socket->deadline = monotonic_now() + timeout.tv_sec * 1000 + timeout.tv_usec / 1000;
}

bool socket_must_retry(struct call *call, const struct held_socket *socket, long *result,
                       int timeout_error)
{
	if (!call_must_retry(call, result))
		return false;
	if (!socket->deadline || monotonic_now() < socket->deadline)
		return true;
	*result = timeout_error;
	return false;
}

int address_return(const struct call *call, const struct held_address *address, uint64_t buffer,
                   uint64_t size)
{
	int room, r = call_read(call, size, &room, sizeof(room));

	if (r < 0 || room < 0)
		return r < 0 ? r : -EINVAL;
	r = call_write(call, buffer, address->bytes, MIN((socklen_t)room, address->size));
	return r < 0 ? r : call_write(call, size, &address->size, sizeof(address->size));
}
