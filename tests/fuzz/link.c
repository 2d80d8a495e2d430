// SPDX-License-Identifier: GPL-2.0-only
/* The host's side of a link, whose guest sends the input. */

#include "fuzz.h"

#include "base/message.h"
#include "isolation/link/link.h"
#include <signal.h>
#include <sys/param.h>

#define PIECE 61

/* Whatever address the guest names, it gets a socket whose peer has said something and gone. */
static int open_pair(const struct link_address *address)
{
	int ends[2];

	assert(address->size <= sizeof(address->socket));
	if (socketpair(AF_UNIX, address->type | SOCK_NONBLOCK, 0, ends) < 0)
		return last_error();
	send(ends[1], "text", 4, 0);
	close(ends[1]);
	return ends[0];
}

static int lowest_free_fd(void)
{
	_cleanup_close_ int fd = dup(STDERR_FILENO);

	return fd;
}

/* Takes the packets that the guest has sent, and passes their descriptors back. */
static void echo_packets(int socket)
{
	static char bytes[1 << 17];

	for (ssize_t size = 1; size > 0;) {
		_cleanup_(ancillary_data_clear) struct ancillary_data passed = {};

		size = message_receive(socket, bytes, sizeof(bytes), &passed, MSG_DONTWAIT);
		if (size > 0)
			message_send(socket, bytes, size, passed.fds, passed.count, MSG_DONTWAIT);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int transport[2], first[2], free_before = lowest_free_fd(), r = 0;
	struct link *link;

	signal(SIGPIPE, SIG_IGN);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, transport) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, first) < 0)
		abort();
	link = link_new(&(struct link_params){.transport = transport[0],
	                                      .first = first[0],
	                                      .connect = open_pair,
	                                      .listen = open_pair});
	for (size_t at = 0; r >= 0 && at < size; at += PIECE) {
		send(transport[1], data + at, MIN(PIECE, size - at), MSG_DONTWAIT);
		r = link_run(link, NULL, 0, 0);
		assert(r == 0 || r == -EBADMSG);
		echo_packets(first[1]);
	}
	link_free(link);
	close(transport[0]);
	close(transport[1]);
	close(first[1]);
	assert(lowest_free_fd() == free_before);
	return 0;
}
