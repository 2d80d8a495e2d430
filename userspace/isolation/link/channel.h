/* SPDX-License-Identifier: GPL-2.0-only */
/* The inside of a link: link.c reads frames, and channel.c moves the bytes of each channel. */
#pragma once

#include "isolation/link/link.h"

#define LINK_WINDOW (256 << 10)
#define MAX_FRAME (96 << 10) /* holds any packet of the spawner's or the control socket's */
#define MAX_CHANNELS 2048
#define MAX_ATTACHED 4

/* A packet counts as this much longer, so that the window also bounds small ones. */
#define PACKET_OVERHEAD 4096

enum frame_type {
	FRAME_READY,
	FRAME_ATTACH,  /* a new channel, for a descriptor of the next packet; the value is an
	                  attachment */
	FRAME_CONNECT, /* a new channel; has a struct link_address */
	FRAME_LISTEN,  /* the same */
	FRAME_ANSWER,  /* to those two; the value is an errno */
	FRAME_DATA,    /* has some bytes, or one packet */
	FRAME_ACK,     /* the value is how much of the window is free again */
	FRAME_END,     /* the sender has no more data */
	FRAME_STOP,    /* the sender takes no more data */
};

/* What a descriptor in a packet is. */
enum attachment {
	ATTACHED_READABLE,
	ATTACHED_WRITABLE,
	ATTACHED_STREAM,
	ATTACHED_PACKETS,
	ATTACHED_AGAIN, /* the same file as the one before it, as after 2>&1 */
};

/* Both kernels run on one processor, so numbers are in its order. `size` bytes follow. */
struct frame {
	uint32_t type, channel, value, size;
};

struct attached_fds {
	int fds[MAX_ATTACHED];
	size_t count;
};

/* Data that waits to be written to a channel's descriptor. */
struct pending {
	struct pending *next;
	struct attached_fds attached;
	size_t size, written;
	char bytes[];
};

enum channel_state {
	CHANNEL_OPEN,
	CHANNEL_ASKING,     /* the peer has not answered yet */
	CHANNEL_CONNECTING, /* the peer waits for our answer */
	CHANNEL_LISTENING,
};

struct channel {
	uint32_t id;
	uint32_t parent; /* the channel in whose packet the descriptor was, or 0 */
	int fd;
	enum channel_state state;
	bool has_packets;
	bool reading, writing; /* at `fd`; the channel goes once both have ended */
	bool peer_ended;
	uint64_t sent, acknowledged;
	struct pending *first, *last;
	size_t queued;

	/* A guest's packet is held back until what its attached channels had to say has arrived. */
	bool holds_packet;
	uint64_t flush_until;

	struct link_address address; /* of a listener */
	link_answer_fn *answer;
	void *context;
};

struct link {
	struct link_params params;
	VEC(struct channel *) channels;
	uint32_t last_id; /* the guest's ids are odd, and the host's even */
	VEC(char) output;
	struct attached_fds attached; /* for the next packet from the peer */
	bool peer_is_ready;
	size_t input_size;
	char input[2 * (sizeof(struct frame) + MAX_FRAME)];
};

/* Queues a frame for the peer. */
void link_send(struct link *link, struct frame frame, const void *bytes);

/* Takes the descriptor over. An `id` of 0 asks for a new one. */
struct channel *channel_add(struct link *link, uint32_t id, int fd);
void channel_free(struct channel *channel);

/* Makes the descriptor that stands for one of the peer's. Returns the end for the packet. */
int channel_add_attached(struct link *link, uint32_t id, enum attachment attachment,
                         uint32_t parent);

/* Queues the peer's data, with link->attached. Returns -EBADMSG if it exceeds the window. */
int channel_queue(struct link *link, struct channel *channel, const char *bytes, size_t size);

/* Writes what is queued, as far as that does not block. */
void channel_write(struct link *link, struct channel *channel);

/* Says what an open channel waits for. Sets *timeout to 0 if poll() must not sleep. */
struct pollfd channel_watch(const struct link *link, const struct channel *channel, int *timeout);

/* Acts on the result of poll() for an open channel. */
void channel_step(struct link *link, struct channel *channel, const struct pollfd *polled);

bool channel_is_finished(const struct channel *channel);
void attached_fds_clear(struct attached_fds *attached);
