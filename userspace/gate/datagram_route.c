// SPDX-License-Identifier: GPL-2.0-only
/* The notes are entries of epoll instances, as in own_sockets.c, and so go with their socket. */

#include "gate/datagram_route.h"

#include "base/file.h"
#include <inttypes.h>
#include <sys/epoll.h>

enum note {
	NOTE_PEER_HIGH,
	NOTE_PEER_LOW,
	NOTE_REMOTE,
	NOTES,
};

static int notes[NOTES];

int datagram_routes_open(void)
{
	for (int note = 0; note < NOTES; note++) {
		notes[note] = epoll_create1(EPOLL_CLOEXEC);
		if (notes[note] < 0)
			return last_error();
	}
	return 0;
}

static int add(enum note note, const struct held_socket *socket, uint64_t value)
{
	struct epoll_event entry = {.events = EPOLLONESHOT, .data.u64 = value};

	return epoll_ctl(notes[note], EPOLL_CTL_ADD, socket->fd, &entry) < 0 && errno != EEXIST
	               ? last_error()
	               : 0;
}

/* Whether the socket has such a note with any other value. True in case of doubt. */
static bool has_other(enum note note, const struct held_socket *socket, uint64_t value)
{
	_cleanup_free_ char *name = xformat("self/fdinfo/%d", notes[note]), *text = NULL;
	_cleanup_free_ char *inode = xformat(" ino:%" PRIx64 " ", (uint64_t)socket->status.stx_ino);
	_cleanup_free_ char *data = xformat("data: %16" PRIx64 " ", value);

	if (file_read_at(gate.proc, name, &text) < 0)
		return true;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, inode) && !strstr(line, data))
			return true;
	return false;
}

static int keep_peer(const struct held_socket *socket, const struct address *address)
{
	int r;

	if (has_other(NOTE_PEER_HIGH, socket, address->high) ||
	    has_other(NOTE_PEER_LOW, socket, address->low))
		return -EISCONN;
	r = add(NOTE_PEER_HIGH, socket, address->high);
	return r < 0 ? r : add(NOTE_PEER_LOW, socket, address->low);
}

int datagram_route_note(const struct held_socket *socket, const struct address *address,
                        bool lasting)
{
	int r = lasting ? keep_peer(socket, address) : 0;

	return r < 0 || address_is_loopback(address) ? r : add(NOTE_REMOTE, socket, true);
}

bool datagram_route_is_remote(const struct held_socket *socket)
{
	return has_other(NOTE_REMOTE, socket, false);
}
