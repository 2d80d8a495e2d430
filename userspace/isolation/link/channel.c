// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/link/channel.h"

#include "base/message.h"
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

/* No channel is read while this much waits for the peer. */
#define MAX_OUTPUT (1 << 20)

/* A background process may print without end, so a packet waits for this much at most. */
#define MAX_FLUSH (1 << 20)

struct channel *channel_add(struct link *link, uint32_t id, int fd)
{
	struct channel *channel = xcalloc(1, sizeof(*channel));

	*channel = (struct channel){
		.id = id ?: (link->last_id += 2), .fd = fd, .reading = true, .writing = true};
	return vec_push(&link->channels, channel);
}

void attached_fds_clear(struct attached_fds *attached)
{
	while (attached->count)
		closep(&attached->fds[--attached->count]);
}

static void drop_first(struct channel *channel)
{
	struct pending *first = channel->first;

	channel->first = first->next;
	attached_fds_clear(&first->attached);
	free(first);
}

void channel_free(struct channel *channel)
{
	while (channel->first)
		drop_first(channel);
	closep(&channel->fd);
	free(channel);
}

bool channel_is_finished(const struct channel *channel)
{
	return !channel->reading && !channel->writing && channel->acknowledged >= channel->sent;
}

int channel_add_attached(struct link *link, uint32_t id, enum attachment attachment,
                         uint32_t parent)
{
	int type = attachment == ATTACHED_PACKETS ? SOCK_SEQPACKET : SOCK_STREAM;
	bool is_pipe = attachment <= ATTACHED_WRITABLE;
	int ends[2], ours = attachment == ATTACHED_READABLE;
	struct channel *channel;

	if (is_pipe ? pipe2(ends, O_CLOEXEC) < 0
	            : socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	if (is_pipe && link->params.pipe_owner &&
	    fchown(ends[0], link->params.pipe_owner, -1) < 0) {
		closep(&ends[0]);
		closep(&ends[1]);
		return last_error();
	}
	fcntl(ends[ours], F_SETFL, O_NONBLOCK);
	channel = channel_add(link, id, ends[ours]);
	channel->parent = parent;
	channel->has_packets = attachment == ATTACHED_PACKETS;
	channel->reading = attachment != ATTACHED_READABLE;
	channel->writing = attachment != ATTACHED_WRITABLE;
	return ends[!ours];
}

static size_t window_used_by(const struct channel *channel, size_t size)
{
	return channel->has_packets ? size + PACKET_OVERHEAD : size;
}

int channel_queue(struct link *link, struct channel *channel, const char *bytes, size_t size)
{
	struct pending *pending;

	channel->queued += window_used_by(channel, size);
	if (!size || channel->queued > LINK_WINDOW + MAX_FRAME + PACKET_OVERHEAD)
		return -EBADMSG;
	/* A stream's small pieces are joined, so that their headers cannot multiply the window. */
	if (channel->first && !channel->has_packets && channel->first == channel->last) {
		pending =
			must(realloc(channel->last, sizeof(*pending) + channel->last->size + size));
		memmove(pending->bytes, pending->bytes + pending->written,
		        pending->size - pending->written);
		pending->size -= TAKE_AS(pending->written, 0);
		channel->first = pending;
	} else {
		pending = must(malloc(sizeof(*pending) + size));
		*pending = (struct pending){
			.attached = TAKE_AS(link->attached, (struct attached_fds){})};
		*(channel->first ? &channel->last->next : &channel->first) = pending;
	}
	memcpy(pending->bytes + pending->size, bytes, size);
	pending->size += size;
	channel->last = pending;
	return 0;
}

static void stop_writing(struct link *link, struct channel *channel)
{
	while (channel->first)
		drop_first(channel);
	if (TAKE_AS(channel->writing, false))
		link_send(link, (struct frame){.type = FRAME_STOP, .channel = channel->id}, NULL);
}

/* Returns how many bytes have been written. */
static ssize_t write_first(const struct channel *channel)
{
	const struct pending *first = channel->first;
	ssize_t size;

	if (channel->has_packets)
		return message_send(channel->fd, first->bytes, first->size, first->attached.fds,
		                    first->attached.count, MSG_DONTWAIT)
		               ?: (ssize_t)first->size;
	size = write(channel->fd, first->bytes + first->written, first->size - first->written);
	return size < 0 ? last_error() : size;
}

void channel_write(struct link *link, struct channel *channel)
{
	while (channel->first) {
		ssize_t size = write_first(channel);

		if (size == -EAGAIN || size == -EINTR)
			return;
		if (size < 0) {
			stop_writing(link, channel);
			return;
		}
		channel->queued -= window_used_by(channel, size);
		link_send(link,
		          (struct frame){.type = FRAME_ACK,
		                         .channel = channel->id,
		                         .value = window_used_by(channel, size)},
		          NULL);
		channel->first->written += size;
		if (channel->first->written == channel->first->size)
			drop_first(channel);
	}
	if (channel->peer_ended && TAKE_AS(channel->writing, false))
		shutdown(channel->fd, SHUT_WR);
}

/* Returns an attachment, or a negative errno for a file that cannot be copied, such as a pidfd. */
static int classify(int fd, const struct stat *status, bool is_guest)
{
	int access = fcntl(fd, F_GETFL) & O_ACCMODE, type = 0;

	if (S_ISSOCK(status->st_mode)) {
		getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
		return type == SOCK_SEQPACKET ? ATTACHED_PACKETS : ATTACHED_STREAM;
	}
	if (S_ISFIFO(status->st_mode))
		return access == O_WRONLY ? ATTACHED_WRITABLE : ATTACHED_READABLE;
	/* A guest sends the master of a terminal. All else from the host is a command's input. */
	if (is_guest)
		return isatty(fd) ? ATTACHED_STREAM : -EOPNOTSUPP;
	return ATTACHED_READABLE;
}

static void attach(struct link *link, uint32_t parent, struct ancillary_data *passed)
{
	struct stat before = {}, status;

	for (size_t i = 0;
	     i < MIN(passed->count, MAX_ATTACHED) && fstat(passed->fds[i], &status) == 0;
	     before = status, i++) {
		int attachment = classify(passed->fds[i], &status, link->params.is_guest);
		struct channel *channel;

		if (attachment == ATTACHED_WRITABLE && i && status.st_dev == before.st_dev &&
		    status.st_ino == before.st_ino) {
			link_send(link,
			          (struct frame){.type = FRAME_ATTACH, .value = ATTACHED_AGAIN},
			          NULL);
			continue;
		}
		if (attachment < 0)
			return;
		channel = channel_add(link, 0, TAKE_FD(passed->fds[i]));
		channel->parent = parent;
		channel->has_packets = attachment == ATTACHED_PACKETS;
		channel->reading = attachment != ATTACHED_WRITABLE;
		channel->writing = attachment != ATTACHED_READABLE;
		/* An input may be shared with other programs. It is read only when poll() says so.
		 */
		if (channel->writing)
			fcntl(channel->fd, F_SETFL, O_NONBLOCK);
		link_send(link,
		          (struct frame){.type = FRAME_ATTACH,
		                         .channel = channel->id,
		                         .value = attachment,
		                         .size = sizeof(parent)},
		          &parent);
	}
}

static void read_once(struct link *link, struct channel *channel)
{
	_cleanup_(ancillary_data_clear) struct ancillary_data passed;
	static char bytes[MAX_FRAME];
	ssize_t size;

	passed.count = 0;
	if (channel->has_packets)
		size = message_receive(channel->fd, bytes, sizeof(bytes), &passed, MSG_DONTWAIT);
	else if ((size = read(channel->fd, bytes, sizeof(bytes))) < 0)
		size = last_error();
	/* A unix socket whose peer has left packets unread reports that before its own packets. */
	if (size == -EAGAIN || size == -EINTR || (size == -ECONNRESET && channel->has_packets))
		return;
	if (size <= 0) {
		channel->reading = false;
		link_send(link, (struct frame){.type = FRAME_END, .channel = channel->id}, NULL);
		return;
	}
	attach(link, channel->id, &passed);
	channel->sent += window_used_by(channel, size);
	link_send(link, (struct frame){.type = FRAME_DATA, .channel = channel->id, .size = size},
	          bytes);
}

/* Whether the channel's output is still to be sent, or on its way, ahead of a packet that is held.
 */
static bool is_flushing(const struct channel *channel)
{
	return channel->acknowledged <
	       (channel->reading ? channel->flush_until : MIN(channel->flush_until, channel->sent));
}

static bool has_flushing_child(const struct link *link, const struct channel *parent)
{
	for_each(each, &link->channels)
		if ((*each)->parent == parent->id && is_flushing(*each))
			return true;
	return false;
}

/* A monitor reports that its command has ended, and the caller must have all the output by then. */
static void hold_packet(const struct link *link, struct channel *parent)
{
	parent->holds_packet = true;
	for_each(each, &link->channels)
		if ((*each)->parent == parent->id && !(*each)->has_packets)
			(*each)->flush_until = (*each)->sent + MAX_FLUSH;
}

struct pollfd channel_watch(const struct link *link, const struct channel *channel, int *timeout)
{
	bool reads = channel->reading && channel->sent - channel->acknowledged < LINK_WINDOW &&
	             link->output.count < MAX_OUTPUT &&
	             !(channel->holds_packet && has_flushing_child(link, channel));

	if (reads && channel->sent < channel->flush_until)
		*timeout = 0;
	return (struct pollfd){
		.fd = reads || channel->writing ? channel->fd : -EBADF,
		.events = (short)((reads ? POLLIN : 0) | (channel->first ? POLLOUT : 0))};
}

void channel_step(struct link *link, struct channel *channel, const struct pollfd *polled)
{
	if (polled->revents & POLLOUT)
		channel_write(link, channel);
	if (polled->revents & (POLLHUP | POLLERR | POLLNVAL))
		stop_writing(link, channel);
	if (!(polled->events & POLLIN) || !channel->reading)
		return;
	if (!(polled->revents & ~POLLOUT))
		channel->flush_until = MIN(channel->flush_until, channel->sent);
	else if (link->params.is_guest && channel->has_packets &&
	         !TAKE_AS(channel->holds_packet, false))
		hold_packet(link, channel);
	else
		read_once(link, channel);
}
