// SPDX-License-Identifier: GPL-2.0-only

#include "gate/port_reservation.h"

#include "base/file.h"
#include "base/process.h"
#include "gate/own_servers.h"
#include "gate/port_sharing.h"
#include <poll.h>
#include <sys/epoll.h>

#define IDLE_MS 200
#define USERS_MS 100

/* Each reservation makes the kernel's table longer, which the gate reads for each datagram. */
#define MAX_IDLE 8

struct reservation {
	struct endpoint endpoint;
	int socket;
	int clients; /* an epoll instance, as in own_sockets.c; negative until one is needed */
	atomic_int *users; /* the calls that are under way */
	uint64_t last_use;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct reservation) reservations;

static struct held_address address_of(const struct endpoint *endpoint)
{
	struct held_address address = HELD_ADDRESS_NONE;

	address.size = endpoint_to_socket(endpoint, &address.inet);
	return address;
}

static struct reservation *find(const struct endpoint *endpoint)
{
	for_each(each, &reservations)
		if (each->endpoint.port == endpoint->port &&
		    address_equal(&each->endpoint.address, &endpoint->address))
			return each;
	return NULL;
}

static void end(struct reservation *reservation)
{
	closep(&reservation->socket);
	closep(&reservation->clients);
	free(reservation->users);
	*reservation = reservations.items[--reservations.count];
}

static void make_room(void)
{
	struct reservation *oldest = NULL;
	size_t idle = 0;

	for_each(each, &reservations) {
		if (*each->users || each->clients >= 0)
			continue;
		idle++;
		oldest = oldest && oldest->last_use <= each->last_use ? oldest : each;
	}
	if (idle >= MAX_IDLE)
		end(oldest);
}

static enum port_owner add(const struct call *call, const struct endpoint *endpoint)
{
	_cleanup_(own_server_release) struct held_socket server = HELD_SOCKET_NONE;
	_cleanup_(held_socket_clear) struct held_socket own = HELD_SOCKET_NONE;
	struct held_address address = address_of(endpoint), peer = address;

	if (own_server_hold(call, SOCK_DGRAM, &address, &server) < 0)
		return PORT_FREE;
	own.fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	own.protocol = IPPROTO_UDP;
	own_port_add(&own, endpoint);
	peer.inet.ipv4.sin_port = htons(RESERVATION_PEER_PORT);
	/* The host could have bound the port until now, so it takes another look. */
	if (datagram_socket_bind_beside(&own, &address, &server) < 0 ||
	    connect(own.fd, &peer.any, peer.size) < 0 ||
	    port_owner(IPPROTO_UDP, endpoint, NULL) == PORT_HOST)
		return PORT_HOST;
	make_room();
	vec_push(&reservations, (struct reservation){.endpoint = *endpoint,
	                                             .socket = TAKE_FD(own.fd),
	                                             .clients = -EBADF,
	                                             .users = xcalloc(1, sizeof(atomic_int))});
	return PORT_OWN;
}

static bool add_client(struct reservation *reservation, const struct held_socket *client)
{
	if (reservation->clients < 0)
		reservation->clients = epoll_create1(EPOLL_CLOEXEC);
	return epoll_ctl(reservation->clients, EPOLL_CTL_ADD, client->fd,
	                 &(struct epoll_event){.events = EPOLLONESHOT}) == 0 ||
	       errno == EEXIST;
}

enum port_owner port_reserve(const struct call *call, const struct held_socket *client,
                             struct held_address *address, bool lasting)
{
	struct reservation *reservation;
	struct endpoint endpoint;
	enum port_owner owner;
	HOLD_MUTEX(&lock);

	endpoint_from_socket(&address->any, &endpoint);
	owner = find(&endpoint) ? PORT_OWN : add(call, &endpoint);
	reservation = find(&endpoint);
	if (!reservation)
		return owner;
	reservation->last_use = monotonic_now();
	address->users = reservation->users;
	++*address->users;
	return lasting && !add_client(reservation, client) ? PORT_HOST : PORT_OWN;
}

static bool has_clients(const struct reservation *reservation)
{
	_cleanup_free_ char *name = xformat("self/fdinfo/%d", reservation->clients), *text = NULL;

	return reservation->clients >= 0 &&
	       (file_read_at(gate.proc, name, &text) < 0 || strstr(text, "tfd:"));
}

/* A call that is under way ends within microseconds, unless the sandbox makes it block. */
static bool wait_until_unused(const struct reservation *reservation)
{
	for (int waited = 0; *reservation->users && waited < USERS_MS; waited++)
		poll(NULL, 0, 1);
	return !*reservation->users;
}

int bind_past_reservations(const struct held_socket *socket, const struct held_address *address)
{
	uint16_t port = ntohs(address->inet.ipv4.sin_port);
	HOLD_MUTEX(&lock);

	for (size_t i = reservations.count; i-- > 0;) {
		struct reservation *each = &reservations.items[i];

		if (each->endpoint.port == port && !has_clients(each) && wait_until_unused(each))
			end(each);
	}
	return datagram_socket_bind(socket, address);
}

void port_reservations_expire(void)
{
	/* This thread enforces the limits too, so it must not wait for one that the sandbox delays.
	 */
	if (pthread_mutex_trylock(&lock))
		return;
	for (size_t i = reservations.count; i-- > 0;) {
		struct reservation *each = &reservations.items[i];

		if (!*each->users && monotonic_now() - each->last_use >= IDLE_MS &&
		    !has_clients(each))
			end(each);
	}
	pthread_mutex_unlock(&lock);
}
