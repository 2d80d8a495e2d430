// SPDX-License-Identifier: GPL-2.0-only
/* The decisions are those of bpf/net/address.c, but the gate sees calls and no packets. */

#include "gate/inet.h"

#include "gate/datagram_route.h"
#include "gate/own_servers.h"
#include "gate/port_reservation.h"
#include "gate/port_sharing.h"
#include "gate/redirect.h"
#include "gate/report.h"
#include <sys/param.h>
#include <sys/syscall.h>

#define DNS_PORT 53
#define SIN6_LEN_RFC2133 24 /* a sockaddr_in6 may lack its scope */

/* Of a UDP socket, so that a stream of datagrams makes one event. A stale entry costs one more. */
static _Thread_local struct last_destination {
	uint64_t inode;
	struct endpoint endpoint;
} last_destination;

/* Held while the gate changes the device that a socket is bound to, or relies on it. */
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;

int refuse_socket(struct call *call, const char *what, int error)
{
	return refuse(call,
	              (struct event){.op = OP_CONNECT, .rule = BUILTIN_SOCKET, .detail = what},
	              error);
}

static bool read_endpoint(const struct held_socket *socket, const struct held_address *address,
                          struct endpoint *ret)
{
	int family = address->any.sa_family;

	/* A UDP socket for IPv6 takes IPv4 addresses too. */
	if (family != socket->domain && (family != AF_INET || socket->protocol != IPPROTO_UDP))
		return false;
	return address->size >=
	               (family == AF_INET ? sizeof(struct sockaddr_in) : SIN6_LEN_RFC2133) &&
	       endpoint_from_socket(&address->any, ret);
}

/* Only the host's own addresses, and broadcasts and groups that it hears, can be bound. */
static bool is_local(const struct held_address *address)
{
	_cleanup_close_ int fd = socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	union socket_address any_port = address->inet;

	any_port.ipv4.sin_port = 0;
	if (fd < 0 || bind(fd, &any_port.any, address->size) == 0)
		return true;
	return errno != EADDRNOTAVAIL;
}

struct destination_verdict {
	struct range_query query;
	uint32_t grant;        /* the rule that allows it, or RULE_NONE */
	enum port_owner owner; /* PORT_HOST for any address but loopback */
};

static enum port_owner listener_owner(const struct call *call, const struct held_address *address,
                                      const struct endpoint *endpoint)
{
	enum port_owner owner;

	if (own_listener_is_alone(call, address))
		return PORT_OWN;
	owner = port_owner(IPPROTO_TCP, endpoint, NULL);
	return owner == PORT_OWN && own_listener_can_be_joined(call, address) ? PORT_HOST : owner;
}

static void decide(const struct call *call, const struct held_socket *socket,
                   struct held_address *address, bool lasting, struct destination_verdict *verdict)
{
	const struct endpoint *endpoint = &verdict->query.endpoint;
	struct endpoint from = {};

	pthread_rwlock_rdlock(&gate.tables_lock);
	ranges_match(&gate.tables, &gate.tables.layout, &verdict->query);
	pthread_rwlock_unlock(&gate.tables_lock);
	verdict->grant = ranges_grant(&verdict->query, false);
	/* The host may have gained the address since the rules were compiled. */
	if (verdict->grant && !verdict->query.rule[RANGE_ALLOW] && is_local(address))
		verdict->grant = RULE_NONE;
	verdict->owner = PORT_HOST;
	if (verdict->grant || !address_is_loopback(&endpoint->address))
		return;
	/* A client outside can be answered. Its port cannot be reserved, so not for later. */
	if (socket->protocol == IPPROTO_UDP && !lasting && gate.setup.listen != LISTEN_NONE &&
	    !verdict->query.rule[RANGE_DENY])
		socket_local_endpoint(socket, &from);
	verdict->owner = socket->protocol == IPPROTO_TCP
	                         ? listener_owner(call, address, endpoint)
	                         : port_owner(socket->protocol, endpoint, &from);
	if (verdict->owner == PORT_OWN && socket->protocol == IPPROTO_UDP)
		verdict->owner = port_reserve(call, socket, address, lasting);
	if (verdict->owner == PORT_OWN || verdict->owner == PORT_CALLER)
		verdict->grant = BUILTIN_OWN;
}

static bool is_for_proxy(int protocol, const struct destination_verdict *verdict)
{
	const struct range_query *query = &verdict->query;

	if (address_is_synthetic(&query->endpoint.address) && protocol == IPPROTO_TCP)
		return query->rule[RANGE_NAMED] || gate.setup.mode != MODE_ENFORCE;
	/* A range that happens to include the DNS server must not get round the rules on names. */
	if (query->endpoint.port == DNS_PORT)
		return !verdict->grant || (verdict->grant != BUILTIN_OWN && !query->port_named);
	if (verdict->grant && verdict->grant != query->rule[RANGE_ANY])
		return false;
	return protocol == IPPROTO_TCP && query->rule[RANGE_NAMED] && !query->rule[RANGE_DENY];
}

static int log_destination(struct call *call, const struct held_socket *socket,
                           const struct destination_verdict *verdict)
{
	const struct last_destination current = {.inode = socket->status.stx_ino,
	                                         .endpoint = verdict->query.endpoint};
	struct event event = {
		.op = OP_CONNECT,
		.verdict = VERDICT_ALLOW,
		.rule = verdict->grant ?: ranges_refusal(&verdict->query),
		.endpoint = verdict->query.endpoint,
		.has_endpoint = true,
		.protocol = socket->protocol,
	};

	if (!verdict->grant)
		return refuse(call, event, -EACCES);
	if (memcmp(&current, &last_destination, sizeof(current)) != 0)
		report(call, event);
	last_destination = current;
	return 0;
}

/*
 * getaddrinfo() connects a UDP socket to each address of a name, to sort them by their routes. The
 * gate cannot let that succeed, as it would not see a later write(). But it is no attempt to send.
 */
static bool is_route_lookup(const struct call *call, const struct held_socket *socket,
                            const struct range_query *query)
{
	return socket->protocol == IPPROTO_UDP && call->number == SYS_connect &&
	       (address_is_synthetic(&query->endpoint.address) || query->rule[RANGE_NAMED]);
}

static struct event listen_event(const struct held_socket *socket, const struct endpoint *endpoint,
                                 uint32_t rule)
{
	return (struct event){.op = OP_LISTEN,
	                      .rule = rule,
	                      .endpoint = *endpoint,
	                      .has_endpoint = true,
	                      .protocol = socket->protocol};
}

/* Gives a UDP socket a port, and sees to it that its datagram goes where it is addressed. */
static int prepare_datagram(struct call *call, const struct held_socket *socket,
                            const struct address *address, bool lasting)
{
	struct endpoint local = {};

	/* This is safe on any device. A bind() may hold the lock while it waits for such a call. */
	if (!lasting && address_is_loopback(address))
		return socket_ensure_port(socket);

	HOLD_MUTEX(&device_lock);
	if (socket_ensure_port(socket) < 0)
		return -EAGAIN;
	/* A connect() takes the socket off the loopback device: see inet_connect_datagram(). */
	if (call->number == SYS_connect || address_is_loopback(address) ||
	    socket_option(socket, SO_BINDTOIFINDEX) != LOOPBACK_INDEX)
		return datagram_route_note(socket, address, lasting);
	socket_local_endpoint(socket, &local);
	return refuse_always(call, listen_event(socket, &local, BUILTIN_LISTEN), -EACCES);
}

int inet_route(struct call *call, const struct held_socket *socket, struct held_address *address,
               bool lasting, struct endpoint *ret_meant)
{
	struct destination_verdict verdict = {};
	struct endpoint *endpoint = &verdict.query.endpoint;
	int r;

	if (!read_endpoint(socket, address, endpoint))
		return address->size < sizeof(struct sockaddr_in) ? -EINVAL : -EAFNOSUPPORT;
	/* The kernel would take 0.0.0.0 for whichever address the socket is bound to. */
	if (address_is_unspecified(&endpoint->address))
		endpoint->address = address_loopback_like(&endpoint->address);
	address_set_endpoint(address, endpoint);
	*ret_meant = *endpoint;
	decide(call, socket, address, lasting, &verdict);
	/* A connect() to a link-local address has bound the socket to a device, and that would send
	 * this. */
	if (address_is_loopback(&endpoint->address) &&
	    socket_option(socket, SO_BINDTOIFINDEX) > LOOPBACK_INDEX) {
		r = refuse_socket(call, "socket option", -EPERM);
		if (r < 0)
			return r;
	}

	if (is_for_proxy(socket->protocol, &verdict)) {
		if (socket->protocol == IPPROTO_TCP)
			return ROUTE_PROXY;
		r = redirect_dns(call, socket, endpoint);
		address_set_endpoint(address, endpoint);
		if (r >= 0)
			r = prepare_datagram(call, socket, &endpoint->address, lasting);
		return r < 0 ? r : ROUTE_DIRECT;
	}
	if (verdict.owner == PORT_FREE && endpoint->port)
		return ROUTE_NOBODY;
	/* Nothing can ever be bound to port 0, so that is safe to connect to. */
	if (verdict.owner == PORT_FREE) {
		r = socket->protocol == IPPROTO_UDP
		            ? prepare_datagram(call, socket, &endpoint->address, lasting)
		            : 0;
		return r < 0 ? r : ROUTE_DIRECT;
	}
	if (!verdict.grant && is_route_lookup(call, socket, &verdict.query))
		return -ENETUNREACH;
	r = log_destination(call, socket, &verdict);
	if (r < 0)
		return r;
	if (socket->protocol == IPPROTO_UDP) {
		r = prepare_datagram(call, socket, &endpoint->address, lasting);
		if (r < 0)
			return r;
		own_port_add(socket, NULL);
		own_server_note(call, socket);
	}
	if (call->number == SYS_connect)
		redirect_forget(socket);
	return socket->protocol == IPPROTO_TCP && verdict.grant == BUILTIN_OWN ? ROUTE_OWN
	                                                                       : ROUTE_DIRECT;
}

/* Without a capability, no option unbinds a socket from its device. See inet_disconnect(). */
static int restrict_to_loopback(const struct held_socket *socket)
{
	if (socket_option(socket, SO_BINDTOIFINDEX) == LOOPBACK_INDEX)
		return 0;
	return (int)or_errno(setsockopt(socket->fd, SOL_SOCKET, SO_BINDTOIFINDEX,
	                                &(int){LOOPBACK_INDEX}, sizeof(int)));
}

/*
 * The kernel sets and clears a peer's address and port one after the other, and a write() between
 * would go to that port of this host. So the address changes only while the port is 0.
 */
static int connect_without_port(const struct held_socket *socket,
                                const struct held_address *address)
{
	union socket_address peer = address->inet;

	peer.ipv4.sin_port = 0;
	return (int)or_errno(connect(socket->fd, &peer.any, MIN(address->size, sizeof(peer))));
}

/* Disconnecting unbinds a UDP socket from its device, and frees a port that the kernel chose. */
static int disconnect_datagram(const struct held_socket *socket)
{
	struct held_address peer = {.size = sizeof(peer.inet)};
	struct endpoint local;
	int r;

	r = getpeername(socket->fd, &peer.any, &peer.size) == 0
	            ? connect_without_port(socket, &peer)
	            : 0;
	if (r < 0)
		return r;
	r = datagram_socket_disconnect(socket);
	if (r < 0)
		return r;
	r = socket_local_endpoint(socket, &local);
	if (r < 0)
		return r;
	own_port_add(socket, &local);
	if (!local.port || gate.setup.listen == LISTEN_ANY || mode_allows(BUILTIN_LISTEN))
		return 0;
	return restrict_to_loopback(socket);
}

long inet_disconnect(const struct held_socket *socket, const struct held_address *address)
{
	HOLD_MUTEX(&device_lock);

	if (socket->protocol == IPPROTO_UDP && address->size >= sizeof(address->any.sa_family))
		return datagram_route_is_remote(socket) ? -EISCONN : disconnect_datagram(socket);

	HOLD_FOR_WRITING(&own_servers_lock);
	return or_errno(connect(socket->fd, &address->any, address->size));
}

long inet_connect_datagram(const struct held_socket *socket, const struct held_address *address)
{
	struct endpoint peer;
	long r;
	HOLD_MUTEX(&device_lock);
	bool unbind = socket_option(socket, SO_BINDTOIFINDEX) == LOOPBACK_INDEX &&
	              read_endpoint(socket, address, &peer) && !address_is_loopback(&peer.address);

	/* A connected socket hears only its peer, so it need not keep to the loopback device. */
	r = unbind ? datagram_socket_disconnect(socket) : 0;
	if (r < 0)
		return r;
	r = connect_without_port(socket, address);
	if (r >= 0)
		r = or_errno(connect(socket->fd, &address->any, address->size));
	if (unbind && r < 0)
		disconnect_datagram(socket);
	return r;
}

/* Applies network.listen to a socket that is about to take callers at this endpoint. */
static int check_server(struct call *call, const struct held_socket *socket,
                        const struct endpoint *endpoint)
{
	const struct address *address = &endpoint->address;

	if (gate.setup.listen == LISTEN_ANY)
		return 0;
	if (gate.setup.listen == LISTEN_NONE ||
	    (!address_is_loopback(address) && !address_is_unspecified(address)))
		return refuse(call, listen_event(socket, endpoint, BUILTIN_LISTEN), -EACCES);
	return mode_allows(BUILTIN_LISTEN) ? 0 : restrict_to_loopback(socket);
}

/* With a reuse option, a bind could take a share of what is sent to a server of the host's. */
static int check_port(struct call *call, const struct held_socket *socket,
                      const struct endpoint *endpoint)
{
	if (port_owner(socket->protocol, endpoint, NULL) != PORT_HOST)
		return 0;
	if (socket_shares_port(socket))
		return refuse(call, listen_event(socket, endpoint, BUILTIN_OUTSIDE), -EACCES);
	return mode_allows(BUILTIN_OUTSIDE) ? 0 : -EADDRINUSE;
}

/* Even a bind() that fails binds the socket to the device of such an address. */
static bool names_device(const struct held_address *address)
{
	const struct sockaddr_in6 *ipv6 = &address->inet.ipv6;

	return address->any.sa_family == AF_INET6 && ipv6->sin6_scope_id > LOOPBACK_INDEX &&
	       (IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr) || IN6_IS_ADDR_MULTICAST(&ipv6->sin6_addr));
}

static int bind_stream(const struct call *call, const struct held_socket *socket,
                       const struct held_address *address)
{
	int r = (int)or_errno(bind(socket->fd, &address->any, address->size));

	if (r == -EADDRINUSE && own_listener_share(call, socket, address))
		r = (int)or_errno(bind(socket->fd, &address->any, address->size));
	return r;
}

long inet_bind(struct call *call, const struct held_socket *socket,
               const struct held_address *address)
{
	struct endpoint endpoint, local;
	int r = 0;
	HOLD_MUTEX(&device_lock);

	if (address->any.sa_family != socket->domain || !read_endpoint(socket, address, &endpoint))
		return address->size < sizeof(struct sockaddr_in) ? -EINVAL : -EAFNOSUPPORT;
	/* The kernel would say so too, but only after check_server() has changed the device. */
	if (socket->protocol == IPPROTO_UDP &&
	    (socket_local_endpoint(socket, &local) < 0 || local.port))
		return -EINVAL;
	if (names_device(address))
		r = refuse_socket(call, "link-local address", -EACCES);
	if (r >= 0 && endpoint.port)
		r = check_port(call, socket, &endpoint);
	if (r >= 0 && endpoint.port && socket->protocol == IPPROTO_UDP)
		r = check_server(call, socket, &endpoint);
	if (r < 0)
		return r;
	if (socket->protocol != IPPROTO_UDP)
		return bind_stream(call, socket, address);
	/* A client may find the port as soon as it is bound. */
	if (endpoint.port)
		own_port_add(socket, &endpoint);
	r = bind_past_reservations(socket, address);
	own_port_add(socket, NULL);
	own_server_note(call, socket);
	return r;
}

long inet_listen(struct call *call, const struct held_socket *socket, int backlog)
{
	struct held_address name = HELD_ADDRESS_NONE;
	struct endpoint endpoint;
	int r = socket->protocol == IPPROTO_TCP ? socket_local_endpoint(socket, &endpoint)
	                                        : -EOPNOTSUPP;

	if (r < 0)
		return r;
	/* The host may have begun to listen there since the bind. */
	r = endpoint.port ? check_port(call, socket, &endpoint) : 0;
	if (r < 0)
		return r;
	r = check_server(call, socket, &endpoint);
	if (r < 0)
		return r;
	own_port_add(socket, &endpoint);
	r = (int)or_errno(listen(socket->fd, backlog));
	name.size = endpoint_to_socket(&endpoint, &name.inet);
	if (r == -EADDRINUSE && own_listener_share(call, socket, &name))
		r = (int)or_errno(listen(socket->fd, backlog));
	/* The kernel has chosen the port only now. */
	if (r >= 0 && !endpoint.port)
		own_port_add(socket, NULL);
	own_server_note(call, socket);
	return r;
}
