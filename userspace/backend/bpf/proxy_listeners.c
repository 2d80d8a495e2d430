// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/proxy_listeners.h"

#include "base/address.h"
#include <sys/stat.h>

static struct endpoint loopback(bool ipv6)
{
	return (struct endpoint){.address.low = ipv6 ? 1 : IPV4_MAPPED | INADDR_LOOPBACK};
}

static int bind_to_loopback(bool ipv6, bool udp)
{
	_cleanup_close_ int fd =
		socket(ipv6 ? AF_INET6 : AF_INET,
	               (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct endpoint endpoint = loopback(ipv6);
	union socket_address address;
	socklen_t size = endpoint_to_socket(&endpoint, &address);

	if (fd < 0 || bind(fd, &address.any, size) < 0)
		return last_error();
	return TAKE_FD(fd);
}

int listeners_bind(struct ancillary_data *listeners)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		for (int udp = 0; udp < 2; udp++) {
			int fd = bind_to_loopback(ipv6, udp);

			/* A host may lack IPv6, or have its loopback interface down. */
			if (fd >= 0)
				listeners->fds[listeners->count++] = fd;
			else if (fd != -EAFNOSUPPORT && fd != -EADDRNOTAVAIL)
				return fd;
		}
	}
	return 0;
}

int listeners_listen(const struct ancillary_data *listeners)
{
	/* The UDP sockets fail with EOPNOTSUPP. */
	for (size_t i = 0; i < listeners->count; i++)
		if (listen(listeners->fds[i], SOMAXCONN) < 0 && errno != EOPNOTSUPP)
			return last_error();
	return 0;
}

int listeners_open(struct ancillary_data *listeners)
{
	int r = listeners_bind(listeners);

	return r < 0 ? r : listeners_listen(listeners);
}

/* Returns the socket's LISTENER_INDEX(). */
static int listener_index(int fd, struct proxy_listener *ret)
{
	socklen_t size = sizeof(union socket_address), int_size = sizeof(int),
		  cookie_size = sizeof(ret->cookie);
	union socket_address address = {};
	struct endpoint bound, expected;
	int protocol;

	if (getsockname(fd, &address.any, &size) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &int_size) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &ret->cookie, &cookie_size) < 0)
		return last_error();
	expected = loopback(address.any.sa_family == AF_INET6);
	if (!endpoint_from_socket(&address.any, &bound) || !bound.port ||
	    !address_equal(&bound.address, &expected.address) ||
	    (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP))
		return -EINVAL;
	ret->port = bound.port;
	return LISTENER_INDEX(address.any.sa_family == AF_INET6, protocol == IPPROTO_UDP);
}

int listeners_identify(const int *fds, size_t count, uid_t owner,
                       struct proxy_listener ret[MAX_LISTENERS])
{
	memset(ret, 0, MAX_LISTENERS * sizeof(*ret));
	for (size_t i = 0; i < count; i++) {
		struct proxy_listener listener = {};
		struct stat status;
		int index = listener_index(fds[i], &listener);

		if (index < 0)
			return index;
		if (ret[index].port || fstat(fds[i], &status) < 0 ||
		    (owner && status.st_uid != owner))
			return -EPERM;
		ret[index] = listener;
	}
	return 0;
}
