// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/link/link.h"

#include "base/address.h"
#include "isolation/link/channel.h"
#include <fcntl.h>

#define FIRST_CHANNEL 2
#define MAX_ERRNO 4095

/* A guest that asks and never reads the answers is no longer listened to. */
#define MAX_BACKLOG (16 << 20)

struct link *link_new(const struct link_params *params)
{
	struct link *link = xcalloc(1, sizeof(*link));

	link->params = *params;
	link->last_id = FIRST_CHANNEL + params->is_guest;
	fcntl(params->transport, F_SETFL, O_NONBLOCK);
	channel_add(link, FIRST_CHANNEL, params->first)->has_packets = true;
	return link;
}

void link_free(struct link *link)
{
	for_each(channel, &link->channels)
		channel_free(*channel);
	attached_fds_clear(&link->attached);
	free(link->channels.items);
	free(link->output.items);
	free(link);
}

void link_send(struct link *link, struct frame frame, const void *bytes)
{
	vec_reserve(&link->output, link->output.count + sizeof(frame) + frame.size);
	memcpy(link->output.items + link->output.count, &frame, sizeof(frame));
	if (frame.size)
		memcpy(link->output.items + link->output.count + sizeof(frame), bytes, frame.size);
	link->output.count += sizeof(frame) + frame.size;
}

static struct channel *find(const struct link *link, uint32_t id)
{
	for_each(channel, &link->channels)
		if ((*channel)->id == id)
			return channel_is_finished(*channel) ? NULL : *channel;
	return NULL;
}

static void finish(struct channel *channel)
{
	closep(&channel->fd);
	channel->state = CHANNEL_OPEN;
	channel->reading = channel->writing = false;
}

static struct channel *ask(struct link *link, enum frame_type type,
                           const struct link_address *address, link_answer_fn *answer,
                           void *context)
{
	struct channel *channel = channel_add(link, 0, -EBADF);

	channel->state = CHANNEL_ASKING;
	channel->has_packets = address->type == SOCK_SEQPACKET;
	channel->answer = answer;
	channel->context = context;
	link_send(link,
	          (struct frame){.type = type, .channel = channel->id, .size = sizeof(*address)},
	          address);
	return channel;
}

void link_connect(struct link *link, const struct link_address *address, link_answer_fn *answer,
                  void *context)
{
	ask(link, FRAME_CONNECT, address, answer, context);
}

/* The channel ends here with the answer. The peer's lasts as long as its listener. */
uint32_t link_listen(struct link *link, const struct link_address *address, link_answer_fn *answer,
                     void *context)
{
	struct channel *channel = ask(link, FRAME_LISTEN, address, answer, context);

	channel->address = *address;
	return channel->id;
}

void link_stop_listening(struct link *link, uint32_t channel)
{
	link_send(link, (struct frame){.type = FRAME_STOP, .channel = channel}, NULL);
}

static void add_listener(struct link *link, uint32_t id, int listener,
                         const struct link_address *address)
{
	struct channel *channel = channel_add(link, id, listener);

	channel->state = CHANNEL_LISTENING;
	channel->address = *address;
}

void link_add_listener(struct link *link, int listener, const struct link_address *address)
{
	add_listener(link, 0, listener, address);
}

void link_announce(struct link *link)
{
	link_send(link, (struct frame){.type = FRAME_READY}, NULL);
}

bool link_peer_is_ready(const struct link *link)
{
	return link->peer_is_ready;
}

static void send_answer(struct link *link, uint32_t id, int error)
{
	link_send(link, (struct frame){.type = FRAME_ANSWER, .channel = id, .value = -error}, NULL);
}

static int on_request(struct link *link, const struct frame *frame, const char *bytes)
{
	int (*open_socket)(const struct link_address *) =
		frame->type == FRAME_CONNECT ? link->params.connect : link->params.listen;
	struct link_address address;
	struct channel *channel;
	int fd;

	if (frame->size != sizeof(address))
		return -EBADMSG;
	memcpy(&address, bytes, sizeof(address));
	if (address.size > sizeof(address.socket) ||
	    (address.type != SOCK_STREAM && address.type != SOCK_SEQPACKET))
		return -EBADMSG;
	fd = link->channels.count < MAX_CHANNELS ? open_socket(&address) : -ENFILE;
	if (fd < 0 || frame->type == FRAME_LISTEN) {
		send_answer(link, frame->channel, fd < 0 ? fd : 0);
		if (fd >= 0)
			add_listener(link, frame->channel, fd, &address);
		return 0;
	}
	channel = channel_add(link, frame->channel, fd);
	channel->state = CHANNEL_CONNECTING;
	channel->has_packets = address.type == SOCK_SEQPACKET;
	return 0;
}

/* If no descriptor can be made, the packet goes without it, and the peer's channel is ended. */
static int on_attach(struct link *link, const struct frame *frame, const char *bytes)
{
	struct attached_fds *attached = &link->attached;
	uint32_t parent;
	int fd = -ENFILE;

	if (attached->count == MAX_ATTACHED || frame->value > ATTACHED_AGAIN)
		return -EBADMSG;
	if (frame->value == ATTACHED_AGAIN) {
		if (attached->count)
			fd = fcntl(attached->fds[attached->count - 1], F_DUPFD_CLOEXEC, 0);
	} else if (frame->size != sizeof(parent)) {
		return -EBADMSG;
	} else if (link->channels.count < MAX_CHANNELS) {
		memcpy(&parent, bytes, sizeof(parent));
		fd = channel_add_attached(link, frame->channel, frame->value, parent);
	}
	if (fd >= 0) {
		attached->fds[attached->count++] = fd;
		return 0;
	}
	link_send(link, (struct frame){.type = FRAME_END, .channel = frame->channel}, NULL);
	link_send(link, (struct frame){.type = FRAME_STOP, .channel = frame->channel}, NULL);
	return 0;
}

static int on_answer(struct link *link, struct channel *channel, uint32_t error)
{
	bool has_connected = !error && !channel->address.type;

	if (channel->state != CHANNEL_ASKING || error > MAX_ERRNO)
		return -EBADMSG;
	channel->state = CHANNEL_OPEN;
	if (channel->answer)
		channel->fd = channel->answer(-(int)error, channel->context);
	if (has_connected && channel->fd >= 0)
		return 0;
	if (has_connected) {
		link_send(link, (struct frame){.type = FRAME_END, .channel = channel->id}, NULL);
		link_send(link, (struct frame){.type = FRAME_STOP, .channel = channel->id}, NULL);
	}
	finish(channel);
	return 0;
}

static int on_channel_frame(struct link *link, struct channel *channel, const struct frame *frame,
                            const char *bytes)
{
	int r = 0;

	if (frame->type == FRAME_ANSWER)
		return on_answer(link, channel, frame->value);
	if (frame->type == FRAME_STOP && channel->state == CHANNEL_LISTENING)
		finish(channel);
	if (channel->state != CHANNEL_OPEN)
		return -EBADMSG;
	switch (frame->type) {
	case FRAME_DATA:
		if (channel->writing)
			r = channel_queue(link, channel, bytes, frame->size);
		break;
	case FRAME_ACK:
		if (frame->value > channel->sent - channel->acknowledged)
			return -EBADMSG;
		channel->acknowledged += frame->value;
		break;
	case FRAME_END:
		channel->peer_ended = true;
		break;
	case FRAME_STOP:
		channel->reading = false;
		channel->acknowledged = channel->sent;
		break;
	default:
		return -EBADMSG;
	}
	if (r >= 0)
		channel_write(link, channel);
	return r;
}

static int on_frame(struct link *link, const struct frame *frame, const char *bytes)
{
	struct channel *channel = find(link, frame->channel);
	bool is_new = !channel && frame->channel && frame->channel % 2 != link->params.is_guest;
	int r;

	switch (frame->type) {
	case FRAME_READY:
		link->peer_is_ready = true;
		return 0;
	case FRAME_ATTACH:
		return is_new || frame->value == ATTACHED_AGAIN ? on_attach(link, frame, bytes)
		                                                : -EBADMSG;
	case FRAME_CONNECT:
	case FRAME_LISTEN:
		return is_new ? on_request(link, frame, bytes) : -EBADMSG;
	default:
		/* A frame may have crossed the one that ended its channel. */
		r = channel ? on_channel_frame(link, channel, frame, bytes) : 0;
		attached_fds_clear(&link->attached);
		return r;
	}
}

static int read_frames(struct link *link)
{
	ssize_t size = read(link->params.transport, link->input + link->input_size,
	                    sizeof(link->input) - link->input_size);
	struct frame frame;
	size_t done = 0;

	if (size <= 0)
		return size && (errno == EAGAIN || errno == EINTR) ? 0 : -EPIPE;
	link->input_size += size;
	for (; link->input_size - done >= sizeof(frame); done += sizeof(frame) + frame.size) {
		int r;

		memcpy(&frame, link->input + done, sizeof(frame));
		if (frame.size > MAX_FRAME)
			return -EBADMSG;
		if (link->input_size - done < sizeof(frame) + frame.size)
			break;
		r = on_frame(link, &frame, link->input + done + sizeof(frame));
		if (r < 0)
			return r;
	}
	link->input_size -= done;
	memmove(link->input, link->input + done, link->input_size);
	return 0;
}

/* If the peer has gone, read_frames() will find that out. */
static void write_frames(struct link *link)
{
	ssize_t size = link->output.count ? write(link->params.transport, link->output.items,
	                                          link->output.count)
	                                  : 0;

	if (size <= 0)
		return;
	link->output.count -= size;
	memmove(link->output.items, link->output.items + size, link->output.count);
}

static void accept_client(struct link *link, const struct channel *listener)
{
	struct link_address address = listener->address;
	union socket_address peer = {}, own = {};
	int fd = accept4(listener->fd, &peer.any, &(socklen_t){sizeof(peer)},
	                 SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct endpoint endpoint;

	if (fd < 0)
		return;
	getsockname(fd, &own.any, &(socklen_t){sizeof(own)});
	address.for_other_host = endpoint_from_socket(&own.any, &endpoint) &&
	                         !address_is_loopback(&endpoint.address);
	ask(link, FRAME_CONNECT, &address, NULL, NULL)->fd = fd;
}

static void finish_connecting(struct link *link, struct channel *channel)
{
	int error = EIO;

	getsockopt(channel->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	send_answer(link, channel->id, -error);
	channel->state = CHANNEL_OPEN;
	if (error)
		finish(channel);
}

static struct pollfd watch(const struct link *link, const struct channel *channel, int *timeout)
{
	if (channel->state == CHANNEL_OPEN)
		return channel_watch(link, channel, timeout);
	if (channel->state == CHANNEL_CONNECTING)
		return (struct pollfd){.fd = channel->fd, .events = POLLOUT};
	if (channel->state == CHANNEL_LISTENING && link->channels.count < MAX_CHANNELS)
		return (struct pollfd){.fd = channel->fd, .events = POLLIN};
	return (struct pollfd){.fd = -EBADF};
}

static void step(struct link *link, struct channel *channel, const struct pollfd *polled)
{
	if (channel->state == CHANNEL_OPEN)
		channel_step(link, channel, polled);
	else if (polled->revents && channel->state == CHANNEL_CONNECTING)
		finish_connecting(link, channel);
	else if (polled->revents)
		accept_client(link, channel);
}

static void remove_finished(struct link *link)
{
	size_t kept = 0;

	for_each(channel, &link->channels) {
		if (channel_is_finished(*channel))
			channel_free(*channel);
		else
			link->channels.items[kept++] = *channel;
	}
	link->channels.count = kept;
}

int link_run(struct link *link, struct pollfd *others, size_t count, int timeout)
{
	const size_t channels = link->channels.count;
	_cleanup_free_ struct pollfd *watched = xcalloc(channels + 1 + count, sizeof(*watched));
	struct pollfd *transport = watched + channels;
	int r = 0;

	write_frames(link);
	for (size_t i = 0; i < channels; i++)
		watched[i] = watch(link, link->channels.items[i], &timeout);
	*transport =
		(struct pollfd){.fd = link->params.transport,
	                        .events = (short)((link->output.count < MAX_BACKLOG ? POLLIN : 0) |
	                                          (link->output.count ? POLLOUT : 0))};
	for (size_t i = 0; i < count; i++)
		transport[1 + i] = (struct pollfd){.fd = others[i].fd, .events = others[i].events};
	if (poll(watched, channels + 1 + count, timeout) < 0 && errno != EINTR)
		return last_error();
	for (size_t i = 0; i < count; i++)
		others[i].revents = transport[1 + i].revents;
	for (size_t i = 0; i < channels; i++)
		step(link, link->channels.items[i], &watched[i]);
	if (transport->revents & ~POLLOUT)
		r = read_frames(link);
	remove_finished(link);
	return r;
}
