/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The link joins cordon-shim, on the host's kernel, to cordon-init on the other one. It is a single
 * stream of bytes that carries many channels. A channel copies between a descriptor on each side.
 *
 * A descriptor cannot pass from one kernel to another. So when a packet on a channel has
 * descriptors attached, each gets a channel of its own, and the receiver of the packet is given a
 * pipe or socket that stands for it. That is how the spawner's protocol works across the link
 * unchanged.
 *
 * Each side may have LINK_WINDOW bytes of a channel under way, so one that stalls holds up no
 * other. The peer is not trusted: whatever it sends, memory and descriptors stay bounded, and it is
 * never given a descriptor that was not added for it. Nothing here logs.
 */
#pragma once

#include "base/util.h"
#include <poll.h>
#include <sys/socket.h>

struct link;

/* Where one side asks the other to connect or to listen. */
struct link_address {
	uint16_t type;           /* SOCK_STREAM or SOCK_SEQPACKET */
	uint16_t size;           /* of `socket` */
	uint16_t v6only;         /* as IPV6_V6ONLY, for a listener */
	uint16_t for_other_host; /* the client of this connection is not on loopback */
	struct sockaddr_storage socket;
};

struct link_params {
	int transport; /* stays the caller's */
	int first;     /* the SOCK_SEQPACKET socket of the one channel that exists from the start */
	bool is_guest;
	uid_t pipe_owner; /* unless 0; only its owner can open a pipe again, as /dev/stdout */

	/* These serve the peer's requests. They return a non-blocking socket, or a negative errno.
	 */
	int (*connect)(const struct link_address *address);
	int (*listen)(const struct link_address *address);
};

/*
 * Takes the peer's answer, which is 0 or a negative errno. After a successful connect it returns
 * the socket for the channel, and otherwise anything negative.
 */
typedef int link_answer_fn(int error, void *context);

struct link *link_new(const struct link_params *params);
void link_free(struct link *link);
DEFINE_CLEANUP(struct link *, link_free)

/*
 * Waits up to `timeout` milliseconds for the link's descriptors and for `others`, and moves what
 * can be moved. Returns -EPIPE once the peer has gone, and -EBADMSG if it has broken the protocol.
 */
int link_run(struct link *link, struct pollfd *others, size_t count, int timeout);

/* Has the peer connect to an address. */
void link_connect(struct link *link, const struct link_address *address, link_answer_fn *answer,
                  void *context);

/* Has the peer listen at an address, and connect each client to the same one here. Returns a
 * channel. */
uint32_t link_listen(struct link *link, const struct link_address *address, link_answer_fn *answer,
                     void *context);

/* Ends what link_listen() began. */
void link_stop_listening(struct link *link, uint32_t channel);

/* Takes over a listener, and has the peer connect each of its clients to `address`. */
void link_add_listener(struct link *link, int listener, const struct link_address *address);

/* The guest calls the first once it can start commands. The second then returns true on the host.
 */
void link_announce(struct link *link);
bool link_peer_is_ready(const struct link *link);

/* The usual functions for struct link_params. */
int link_socket_connect(const struct link_address *address);
int link_socket_listen(const struct link_address *address);
