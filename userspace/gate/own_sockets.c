// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gate sees no close(), and must not keep a socket open. An epoll instance has just the right
 * kind of list: it holds no reference, forgets a file when that is freed, and shows each one's
 * inode number in its fdinfo. Nothing ever waits on this one.
 *
 * The inode numbers of sockets have 32 bits and wrap round, so a sandbox can get the number of one
 * of the host's. Each entry therefore has a tag too, which such a socket of the host's would lack.
 */

#include "gate/own_sockets.h"

#include "base/file.h"
#include "gate/socket_table.h"
#include <inttypes.h>
#include <sys/epoll.h>

static int own_sockets;

int own_sockets_open(void)
{
	own_sockets = epoll_create1(EPOLL_CLOEXEC);
	return own_sockets < 0 ? last_error() : 0;
}

void own_socket_add(const struct held_socket *socket, uint64_t tag)
{
	struct epoll_event entry = {.events = EPOLLONESHOT, .data.u64 = tag};

	if (epoll_ctl(own_sockets, EPOLL_CTL_ADD, socket->fd, &entry) < 0 && errno == EEXIST)
		epoll_ctl(own_sockets, EPOLL_CTL_MOD, socket->fd, &entry);
}

static bool has_any_tag(uint64_t inode, const uint64_t *tags, size_t count)
{
	_cleanup_free_ char *name = xformat("self/fdinfo/%d", own_sockets), *text = NULL;

	if (file_read_at(gate.proc, name, &text) < 0)
		return false;
	for (size_t i = 0; i < count; i++) {
		_cleanup_free_ char *wanted =
			xformat("data: %16" PRIx64 "  pos:0 ino:%" PRIx64 " ", tags[i], inode);

		if (strstr(text, wanted))
			return true;
	}
	return false;
}

bool own_socket_exists(uint64_t inode, uint64_t tag)
{
	return has_any_tag(inode, &tag, 1);
}

/* The addresses that a sandbox can choose at will, those of IPv4's loopback, never share a tag. */
static uint64_t endpoint_tag(int protocol, struct address address, uint16_t port)
{
	uint64_t bits = address.high ^ address.low;
	uint32_t folded = address_is_ipv4(&address) ? address.low : bits ^ bits >> 32;

	return (uint64_t)address_is_ipv4(&address) << 56 | (uint64_t)protocol << 48 |
	       (uint64_t)port << 32 | folded;
}

void own_port_add(const struct held_socket *socket, const struct endpoint *endpoint)
{
	struct endpoint local;

	if (endpoint)
		local = *endpoint;
	else if (socket_local_endpoint(socket, &local) < 0)
		return;
	own_socket_add(socket, endpoint_tag(socket->protocol, local.address, local.port));
}

/* A socket that was added with an unspecified address gets a particular one when it connects. */
bool is_own_port(uint64_t inode, int protocol, const struct endpoint *local)
{
	const uint64_t tags[] = {
		endpoint_tag(protocol, local->address, local->port),
		endpoint_tag(protocol, (struct address){}, local->port),
		endpoint_tag(protocol, (struct address){.low = IPV4_MAPPED}, local->port),
	};

	return has_any_tag(inode, tags, ELEMENTS(tags) - !address_is_ipv4(&local->address));
}

/* The tables do not say whether a socket at [::] takes IPv4 too, so it is assumed to. */
bool addresses_may_overlap(const struct address *a, const struct address *b)
{
	if ((!a->high && !a->low) || (!b->high && !b->low) || address_equal(a, b))
		return true;
	return address_is_ipv4(a) && address_is_ipv4(b) &&
	       (address_is_unspecified(a) || address_is_unspecified(b));
}

/* Whether a socket is connected to the one at `from`, and not just to a port of that number. */
static bool is_connected_to(const struct table_row *row, const struct endpoint *from)
{
	return from->port && row->remote.port == from->port &&
	       address_is_loopback(&row->remote.address) &&
	       addresses_may_overlap(&row->remote.address, &from->address);
}

enum port_owner port_owner(int protocol, const struct endpoint *endpoint,
                           const struct endpoint *from)
{
	_cleanup_(table_rows_clear) table_rows rows = {};
	enum port_owner owner = PORT_FREE;

	if (socket_table_find(protocol, endpoint->port, &rows) < 0)
		return PORT_HOST;
	for_each(row, &rows) {
		if (!addresses_may_overlap(&row->local.address, &endpoint->address) ||
		    (row->remote.port == RESERVATION_PEER_PORT &&
		     address_equal(&row->remote.address, &row->local.address)))
			continue;
		if (is_own_port(row->inode, protocol, &row->local))
			owner = owner == PORT_FREE ? PORT_OWN : owner;
		else if (from && is_connected_to(row, from))
			owner = PORT_CALLER;
		else
			return PORT_HOST;
	}
	return owner;
}
