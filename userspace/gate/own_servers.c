// SPDX-License-Identifier: GPL-2.0-only

#include "gate/own_servers.h"

#include "base/file.h"
#include "base/text.h"
#include "gate/own_sockets.h"
#include "gate/port_sharing.h"
#include "gate/process_tree.h"
#include <dirent.h>

#define REMEMBERED_ADDRESSES 1024

/* A search misses a socket that moves to a new process meanwhile, as that of a daemon does. */
#define MAX_SEARCHES 3

pthread_rwlock_t own_servers_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* Where a socket was last seen. If that is wrong, it only costs a search. */
struct location {
	pid_t tid;
	int fd;
};

/* An IPv4 and an IPv6 socket can have the same port. */
static _Atomic struct location locations[REMEMBERED_ADDRESSES][2];

static _Atomic struct location *locations_of(const struct held_address *address)
{
	uint32_t key = address->any.sa_family == AF_UNIX ? text_hash(address->local.sun_path + 1)
	                                                 : ntohs(address->inet.ipv4.sin_port);

	return locations[key % REMEMBERED_ADDRESSES];
}

static bool read_name(const struct held_socket *socket, struct held_address *ret)
{
	*ret = (struct held_address){.size = sizeof(ret->local)};
	return getsockname(socket->fd, &ret->any, &ret->size) == 0;
}

void own_server_note(const struct call *call, const struct held_socket *socket)
{
	struct held_address name;

	if (read_name(socket, &name))
		locations_of(&name)[socket->domain == AF_INET6] =
			(struct location){.tid = call->tid, .fd = (int)call->args[0]};
}

static bool takes_ipv4_too(const struct held_socket *socket)
{
	int only = 1;

	getsockopt(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY, &only, &(socklen_t){sizeof(only)});
	return !only;
}

static bool serves(const struct held_socket *socket, const struct held_address *address)
{
	struct endpoint local, wanted;
	struct held_address name;

	if (!read_name(socket, &name))
		return false;
	/* An accepted socket has its listener's name, but does not keep that from others. */
	if (socket->type != SOCK_DGRAM && socket_option(socket, SO_ACCEPTCONN) <= 0)
		return false;
	if (address->any.sa_family == AF_UNIX)
		return name.size == address->size &&
		       memcmp(name.bytes, address->bytes, name.size) == 0;
	if (!endpoint_from_socket(&name.any, &local) ||
	    !endpoint_from_socket(&address->any, &wanted) || local.port != wanted.port)
		return false;
	if (!address_is_unspecified(&local.address))
		return address_equal(&local.address, &wanted.address);
	if (address_is_ipv4(&local.address))
		return address_is_ipv4(&wanted.address);
	return !address_is_ipv4(&wanted.address) || takes_ipv4_too(socket);
}

struct search {
	const struct call *call;
	int type;
	const struct held_address *address;
	struct held_socket found;
};

static bool look_at(struct search *search, struct location location)
{
	/* The other thread stands in for the caller. */
	_cleanup_(call_clear) struct call other = {.id = search->call->id, .tid = location.tid};

	if (location.tid && socket_hold(&other, location.fd, &search->found) >= 0 &&
	    search->found.type == search->type && serves(&search->found, search->address)) {
		locations_of(search->address)[search->found.domain == AF_INET6] = location;
		return true;
	}
	held_socket_clear(&search->found);
	return false;
}

static bool look_where_last_seen(struct search *search)
{
	return look_at(search, locations_of(search->address)[0]) ||
	       look_at(search, locations_of(search->address)[1]);
}

static bool search_thread(struct search *search, pid_t tid)
{
	_cleanup_free_ char *path = xformat("/proc/%d/fd", tid);
	_cleanup_(closedirp) DIR *fds = opendir(path);

	for (const struct dirent *entry; fds && (entry = readdir(fds));) {
		struct location location = {.tid = tid, .fd = (int)strtol(entry->d_name, NULL, 10)};
		char target[sizeof("socket:")] = "";

		if (readlinkat(dirfd(fds), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    streq(target, "socket:") && look_at(search, location))
			return true;
	}
	return false;
}

static bool search_sandbox(struct search *search)
{
	_cleanup_(process_list_clear) process_list processes = {};

	process_list_descendants(gate.pid, &processes);
	for_each(process, &processes)
		if (search_thread(search, process_live_thread(process).pid))
			return true;
	return false;
}

int own_server_hold(const struct call *call, int type, const struct held_address *address,
                    struct held_socket *ret)
{
	struct search search = {
		.call = call, .type = type, .address = address, .found = HELD_SOCKET_NONE};
	bool found;

	pthread_rwlock_rdlock(&own_servers_lock);
	found = look_where_last_seen(&search);
	for (int i = 0; !found && i < MAX_SEARCHES; i++)
		found = search_sandbox(&search);
	if (!found) {
		pthread_rwlock_unlock(&own_servers_lock);
		return -ECONNREFUSED;
	}
	*ret = search.found;
	return 0;
}

void own_server_release(struct held_socket *server)
{
	if (server->fd < 0)
		return;
	held_socket_clear(server);
	pthread_rwlock_unlock(&own_servers_lock);
}

bool own_listener_is_alone(const struct call *call, const struct held_address *address)
{
	struct search search = {
		.call = call, .type = SOCK_STREAM, .address = address, .found = HELD_SOCKET_NONE};
	struct endpoint local;
	HOLD_FOR_READING(&own_servers_lock);
	bool alone = look_where_last_seen(&search) && !listener_can_be_joined(&search.found) &&
	             socket_local_endpoint(&search.found, &local) >= 0 &&
	             is_own_port(search.found.status.stx_ino, IPPROTO_TCP, &local);

	held_socket_clear(&search.found);
	return alone;
}

bool own_listener_can_be_joined(const struct call *call, const struct held_address *address)
{
	_cleanup_(own_server_release) struct held_socket server = HELD_SOCKET_NONE;

	return own_server_hold(call, SOCK_STREAM, address, &server) >= 0 &&
	       listener_can_be_joined(&server);
}

bool own_listener_share(const struct call *call, const struct held_socket *socket,
                        const struct held_address *address)
{
	_cleanup_(held_socket_clear) struct held_socket server = HELD_SOCKET_NONE;
	const int on = 1;

	if (!socket_shares_port(socket) || own_server_hold(call, SOCK_STREAM, address, &server) < 0)
		return false;
	pthread_rwlock_unlock(&own_servers_lock);

	/* A connection that is under way relies on the listener having its port to itself. */
	HOLD_FOR_WRITING(&own_servers_lock);
	return socket_shares_port(&server) &&
	       setsockopt(server.fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) == 0 &&
	       setsockopt(socket->fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) == 0;
}

void own_servers_settle(void)
{
	HOLD_FOR_WRITING(&own_servers_lock);
}
