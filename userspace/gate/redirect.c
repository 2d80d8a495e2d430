// SPDX-License-Identifier: GPL-2.0-only
/*
 * The proxy has no TCP port that another process could reach. For each connection the gate listens
 * on a new one, connects the client to it, accepts that very connection, and passes it on.
 *
 * The DNS stub does have UDP ports. The gate holds those sockets too, so that nobody else can get
 * the ports, and gives them a filter that admits only the source ports of the latest redirected
 * clients.
 */

#include "gate/redirect.h"

#include "base/process.h"
#include "gate/report.h"
#include "gate/workers.h"
#include <linux/filter.h>
#include <poll.h>
#include <stdatomic.h>

#define REMEMBERED_SOCKETS 8192
#define DNS_CLIENTS 128 /* a jump in classic BPF goes at most 255 instructions far */
#define ACCEPT_MS 2000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int proxy;

/* For IPv4 and IPv6. The port is 0 if the host lacks that family. */
static struct dns_stub {
	int fd;
	struct endpoint endpoint;
} stubs[2];

static uint16_t dns_clients[DNS_CLIENTS];
static atomic_size_t dns_client_count;

/* If an entry is overwritten, that client sees the proxy's address in place of its own choice. */
static struct redirection {
	uint64_t inode;
	int protocol;
	struct endpoint meant;
} redirections[REMEMBERED_SOCKETS];

/* The filter of a UDP socket sees the UDP header first, and that begins with the source port. */
static int filter_stubs(void)
{
	struct sock_filter code[DNS_CLIENTS + 3] = {BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0)};
	struct sock_fprog program = {.filter = code, .len = 1};
	size_t count = dns_client_count < DNS_CLIENTS ? dns_client_count : DNS_CLIENTS;

	for (size_t i = 0; i < count; i++)
		code[program.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ,
		                                                   dns_clients[i], count - i, 0);
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, 0);
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET, UINT32_MAX);
	for (size_t i = 0; i < ELEMENTS(stubs); i++)
		if (stubs[i].endpoint.port && setsockopt(stubs[i].fd, SOL_SOCKET, SO_ATTACH_FILTER,
		                                         &program, sizeof(program)) < 0)
			return last_error();
	return 0;
}

int redirect_open(struct ancillary_data *fds)
{
	proxy = TAKE_FD(fds->fds[GATE_FD_PROXY]);
	for (size_t i = GATE_FD_DNS; i < fds->count; i++) {
		struct dns_stub stub = {.fd = TAKE_FD(fds->fds[i])};
		int r = socket_local_endpoint(&(struct held_socket){.fd = stub.fd}, &stub.endpoint);

		if (r < 0)
			return r;
		stubs[!address_is_ipv4(&stub.endpoint.address)] = stub;
	}
	return filter_stubs();
}

static bool proxy_is_alive(void)
{
	return poll(&(struct pollfd){.fd = proxy}, 1, 0) == 0;
}

static void remember(const struct held_socket *socket, const struct endpoint *meant)
{
	HOLD_MUTEX(&lock);

	redirections[socket->status.stx_ino % REMEMBERED_SOCKETS] = (struct redirection){
		.inode = socket->status.stx_ino, .protocol = socket->protocol, .meant = *meant};
}

bool redirect_find(uint64_t inode, int protocol, struct endpoint *ret)
{
	const struct redirection *found = &redirections[inode % REMEMBERED_SOCKETS];
	HOLD_MUTEX(&lock);

	*ret = found->meant;
	return found->inode == inode && found->protocol == protocol;
}

void redirect_forget(const struct held_socket *socket)
{
	struct redirection *found = &redirections[socket->status.stx_ino % REMEMBERED_SOCKETS];
	HOLD_MUTEX(&lock);

	if (found->inode == socket->status.stx_ino)
		found->inode = 0;
}

void address_set_endpoint(struct held_address *address, const struct endpoint *endpoint)
{
	uint64_t halves[2] = {htobe64(endpoint->address.high), htobe64(endpoint->address.low)};

	if (address->any.sa_family == AF_INET) {
		address->size = endpoint_to_socket(endpoint, &address->inet);
		return;
	}
	address->inet.ipv6.sin6_port = htons(endpoint->port);
	address->inet.ipv6.sin6_flowinfo = 0;
	memcpy(&address->inet.ipv6.sin6_addr, halves, sizeof(halves));
	address->size = sizeof(address->inet.ipv6);
}

/* Tells `run` which process is behind a port that the proxy will see. */
static void announce_client(struct call *call, int protocol, uint16_t port)
{
	report(call, (struct event){.op = OP_FLOW, .protocol = protocol, .endpoint.port = port});
}

/* Accepts the connection that comes from `client`, and closes any other. */
static int accept_from(int listener, const struct endpoint *client)
{
	for (uint64_t deadline = monotonic_now() + ACCEPT_MS; monotonic_now() < deadline;) {
		union socket_address address = {};
		socklen_t size = sizeof(address);
		_cleanup_close_ int fd =
			accept4(listener, &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
		struct endpoint peer;

		if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
			return last_error();
		if (fd < 0)
			poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, ACCEPT_MS);
		else if (endpoint_from_socket(&address.any, &peer) && peer.port == client->port &&
		         address_equal(&peer.address, &client->address))
			return TAKE_FD(fd);
	}
	return -ETIMEDOUT;
}

/* Returns a listener on loopback. *endpoint has the address, and gets the port. */
static int listen_once(struct endpoint *endpoint)
{
	union socket_address address;
	socklen_t size = endpoint_to_socket(endpoint, &address);
	_cleanup_close_ int fd =
		socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int r;

	if (fd < 0 || bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0)
		return last_error();
	r = socket_local_endpoint(&(struct held_socket){.fd = fd}, endpoint);
	return r < 0 ? r : TAKE_FD(fd);
}

/* Unlike getpeername(), SO_PEERNAME also answers while the handshake is under way. */
static bool is_connected_to(const struct held_socket *socket, const struct endpoint *server)
{
	socklen_t size = socket->domain == AF_INET ? sizeof(struct sockaddr_in)
	                                           : sizeof(struct sockaddr_in6);
	union socket_address address = {};
	struct endpoint peer;

	return getsockopt(socket->fd, SOL_SOCKET, SO_PEERNAME, &address, &size) == 0 &&
	       endpoint_from_socket(&address.any, &peer) && peer.port == server->port;
}

int redirect_connection(struct call *call, struct held_socket *socket, const struct endpoint *meant)
{
	struct endpoint server = {.address = address_loopback_like(&meant->address)}, client;
	struct held_address address = {.any.sa_family = socket->domain};
	_cleanup_close_ int listener = proxy_is_alive() ? listen_once(&server) : -ECONNREFUSED,
			    accepted = -EBADF;
	int connected, r;

	if (listener < 0)
		return listener;
	address_set_endpoint(&address, &server);
	connected = (int)or_errno(connect(socket->fd, &address.any, address.size));
	if (connected < 0 && connected != -EINPROGRESS && connected != -EINTR)
		return connected;
	/* Some clients call connect() again to learn how the first call went. */
	r = socket_local_endpoint(socket, &client);
	if (r < 0 || !is_connected_to(socket, &server))
		return r < 0 ? r : connected;
	accepted = accept_from(listener, &client);
	/* The kernel would keep trying the port, which is about to be free for the host. */
	if (accepted < 0) {
		socket_abandon_connection(socket);
		return accepted;
	}
	/* If the proxy never takes it, the client must see a failure and not an end of file. */
	setsockopt(accepted, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
	           sizeof(struct linger));
	remember(socket, meant);
	announce_client(call, IPPROTO_TCP, client.port);
	workers_prepare_to_block(call);
	do
		r = message_send(proxy, meant, sizeof(*meant), &accepted, 1, 0);
	while (r == -EINTR && call_is_waiting(call));
	return r < 0 ? -ECONNREFUSED : connected;
}

static int admit_dns_client(uint16_t port)
{
	HOLD_MUTEX(&lock);

	for (size_t i = 0; i < DNS_CLIENTS; i++)
		if (dns_clients[i] == port)
			return 0;
	dns_clients[dns_client_count++ % DNS_CLIENTS] = port;
	return filter_stubs();
}

int redirect_dns(struct call *call, const struct held_socket *socket, struct endpoint *endpoint)
{
	const struct dns_stub *stub = &stubs[!address_is_ipv4(&endpoint->address)];
	struct endpoint client;
	int r;

	if (!stub->endpoint.port || !proxy_is_alive())
		return -ECONNREFUSED;
	/* The filter needs the client's port before its first datagram. */
	socket_ensure_port(socket);
	r = socket_local_endpoint(socket, &client);
	if (r < 0)
		return r;
	r = admit_dns_client(client.port);
	if (r < 0)
		return r;
	remember(socket, endpoint);
	announce_client(call, IPPROTO_UDP, client.port);
	*endpoint = stub->endpoint;
	return 0;
}

bool redirect_dns_is_used(void)
{
	return dns_client_count > 0;
}

bool is_dns_stub(const struct endpoint *endpoint)
{
	const struct endpoint *stub = &stubs[!address_is_ipv4(&endpoint->address)].endpoint;

	return endpoint->port == stub->port && address_equal(&endpoint->address, &stub->address);
}
