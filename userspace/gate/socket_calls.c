// SPDX-License-Identifier: GPL-2.0-only

#include "gate/socket_calls.h"

#include "gate/file_rule.h"
#include "gate/inet.h"
#include "gate/own_connection.h"
#include "gate/own_servers.h"
#include "gate/port_sharing.h"
#include "gate/redirect.h"
#include "gate/unix.h"
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#define IPV6_FLOWLABEL_MGR 32

#include "socket_options.h"

static bool is_plain_inet(int domain, int type, int protocol)
{
	return (domain == AF_INET || domain == AF_INET6) &&
	       ((type == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP)) ||
	        (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP)));
}

static int check_kind(struct call *call, int domain, int type, int protocol)
{
	if (domain == AF_UNIX || (domain == AF_NETLINK && protocol == NETLINK_ROUTE) ||
	    is_plain_inet(domain, type, protocol))
		return 0;
	if (domain == AF_NETLINK)
		return refuse_socket(call, "netlink", -EACCES);
	return refuse_socket(call, protocol == IPPROTO_MPTCP ? "mptcp" : "socket kind", -EACCES);
}

/* This serves socketpair() too. Its verdict depends on registers alone. */
long gate_socket(struct call *call)
{
	int type = (int)call->args[1] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
	int r = check_kind(call, (int)call->args[0], type, (int)call->args[2]);

	return r < 0 ? r : CALL_CONTINUE;
}

/* With a device named, even a datagram for 127.0.0.1 would leave the host. */
static bool is_device_option(int level, int option)
{
	if (level == SOL_SOCKET)
		return option == SO_BINDTODEVICE || option == SO_BINDTOIFINDEX;
	if (level == IPPROTO_IP)
		return option == IP_UNICAST_IF;
	return level == IPPROTO_IPV6 && (option == IPV6_UNICAST_IF || option == IPV6_PKTINFO);
}

/* Where the call continues, the verdict depends on registers alone. */
long gate_setsockopt(struct call *call)
{
	int level = (int)call->args[1], option = (int)call->args[2], r = 0;

	if (level == SOL_SOCKET && (option == SO_REUSEADDR || option == SO_REUSEPORT))
		return gate_set_sharing_option(call);
	/* With this option the kernel would connect at the first write, long after the check. */
	if (level == IPPROTO_TCP && option == TCP_FASTOPEN_CONNECT)
		return 0;
	/* The gate may send a copy, and the caller would wait for ever to get its buffer back. */
	if (level == SOL_SOCKET && option == SO_ZEROCOPY)
		return -ENOPROTOOPT;
	/* A corked datagram would leave long after its address was checked. Both levels set it. */
	if ((level == IPPROTO_UDP || level == IPPROTO_UDPLITE) && option == UDP_CORK)
		return -ENOPROTOOPT;
	if (is_bypass_option(level, option) || is_device_option(level, option))
		r = refuse_socket(call, "socket option", -EACCES);
	return r < 0 ? r : CALL_CONTINUE;
}

int check_socket(struct call *call, const struct held_socket *socket)
{
	if (socket->domain != AF_UNIX && file_is_stream(&socket->status))
		return refuse_socket(call, "the host's socket", -EACCES);
	return check_kind(call, socket->domain, socket->type, socket->protocol);
}

static bool has_address_rules(const struct held_socket *socket)
{
	return is_plain_inet(socket->domain, socket->type, socket->protocol);
}

/* Takes the first three arguments of connect() or bind(). */
static int hold_arguments(struct call *call, struct held_socket *socket,
                          struct held_address *address)
{
	int r = socket_hold(call, (int)call->args[0], socket);

	if (r < 0)
		return r;
	r = address_hold(call, call->args[1], call->args[2], address);
	return r < 0 ? r : check_socket(call, socket);
}

/* Makes a connect() to AF_UNSPEC, which never blocks. */
static long disconnect(const struct held_socket *socket, const struct held_address *address)
{
	redirect_forget(socket);
	if (is_inet(socket))
		return inet_disconnect(socket, address);
	return or_errno(connect(socket->fd, &address->any, address->size));
}

long gate_connect(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	_cleanup_(held_address_clear) struct held_address address = HELD_ADDRESS_NONE;
	struct endpoint meant;
	long r = hold_arguments(call, &socket, &address);

	if (r < 0)
		return r;
	if (address.any.sa_family == AF_UNSPEC)
		return disconnect(&socket, &address);
	if (socket.domain == AF_UNIX)
		r = unix_route(call, &socket, &address, true);
	else if (has_address_rules(&socket))
		r = inet_route(call, &socket, &address, true, &meant);
	if (r == ROUTE_PROXY)
		return redirect_connection(call, &socket, &meant);
	if (r == ROUTE_OWN)
		return own_connection_make(call, &socket, &address, &meant);
	if (r != ROUTE_DIRECT)
		return r < 0 ? r : -ECONNREFUSED;
	if (has_address_rules(&socket) && socket.type == SOCK_DGRAM)
		return inet_connect_datagram(&socket, &address);
	if (socket.type != SOCK_DGRAM)
		socket_prepare_to_block(call, &socket, 0, SO_SNDTIMEO);
	do {
		_cleanup_(own_server_release) struct held_socket server = HELD_SOCKET_NONE;

		r = unix_hold_server(call, &socket, &address, &server);
		if (r >= 0)
			r = or_errno(connect(socket.fd, &address.any, address.size));
	} while (socket_must_retry(call, &socket, &r, is_inet(&socket) ? -EINPROGRESS : -EAGAIN));
	return r;
}

long gate_bind(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	struct held_address address = HELD_ADDRESS_NONE;
	int r = hold_arguments(call, &socket, &address);

	if (r < 0)
		return r;
	own_servers_settle();
	if (socket.domain == AF_UNIX)
		return unix_bind(call, &socket, &address);
	if (has_address_rules(&socket))
		return inet_bind(call, &socket, &address);
	return or_errno(bind(socket.fd, &address.any, address.size));
}

long gate_listen(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	int backlog = (int)call->args[1], r = socket_hold(call, (int)call->args[0], &socket);

	if (r < 0)
		return r;
	r = check_socket(call, &socket);
	if (r < 0)
		return r;
	return has_address_rules(&socket) ? inet_listen(call, &socket, backlog)
	                                  : or_errno(listen(socket.fd, backlog));
}

/* A listener that is shut down gives up its port, even while the gate holds it. */
long gate_shutdown(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	int r = socket_hold(call, (int)call->args[0], &socket);

	if (r < 0)
		return r;

	HOLD_FOR_WRITING(&own_servers_lock);
	return or_errno(shutdown(socket.fd, (int)call->args[1]));
}

/* getpeername() is harmless. The gate only hides the proxy. */
long gate_getpeername(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	struct held_address peer = {.size = sizeof(peer.inet)};
	struct endpoint meant;

	if (socket_hold(call, (int)call->args[0], &socket) < 0 || !is_inet(&socket) ||
	    !redirect_find(socket.status.stx_ino, socket.protocol, &meant) ||
	    getpeername(socket.fd, &peer.any, &peer.size) < 0)
		return CALL_CONTINUE;
	address_set_endpoint(&peer, &meant);
	return address_return(call, &peer, call->args[1], call->args[2]);
}
