// SPDX-License-Identifier: GPL-2.0-only
/*
 * sendmsg() has its address in memory, where the filter cannot see it, so every one comes here. A
 * stream socket ignores the address. But the call can continue only if no other thread could put a
 * datagram socket in that one's place. Otherwise the gate sends a copy of the message.
 */

#include "gate/messages.h"

#include "gate/inet.h"
#include "gate/own_connection.h"
#include "gate/own_servers.h"
#include "gate/redirect.h"
#include "gate/socket_calls.h"
#include "gate/unix.h"
#include <fcntl.h>
#include <netinet/udp.h>
#include <sys/param.h>
#include <sys/uio.h>

#define MAX_DATAGRAM (8 << 20)
#define STREAM_PART (1 << 20)   /* as much of a stream's data as is copied at a time */
#define MAX_RW_COUNT 0x7ffff000 /* the kernel sends no more in one call */
#define MAX_CONTROL (64 << 10)
#define MAX_DNS_ANSWER 65536

/* The gate's copy of a message. */
struct held_message {
	struct held_address address;
	const struct iovec *buffers; /* in the caller's memory */
	size_t buffer_count, size;
	struct iovec data; /* the whole of a datagram, or the current part of a stream's data */
	char *control;
	size_t control_size;
	VEC(int) fds; /* the duplicates of those that it carries */
};

static void held_message_clear(struct held_message *message)
{
	held_address_clear(&message->address);
	free(message->data.iov_base);
	free(message->control);
	for_each(fd, &message->fds)
		closep(fd);
	free(message->fds.items);
}

static uint64_t address_of(const void *pointer)
{
	return (uintptr_t)pointer;
}

/* Copies the caller's list of buffers. */
static int read_buffers(const struct call *call, const struct msghdr *header,
                        struct iovec ret[IOV_MAX])
{
	if (header->msg_iovlen > IOV_MAX)
		return -EMSGSIZE;
	return call_read(call, address_of(header->msg_iov), ret, header->msg_iovlen * sizeof(*ret));
}

/* Fills the message's copy with up to `limit` bytes, from an offset into the caller's buffers. */
static int copy_part(const struct call *call, struct held_message *message, size_t offset,
                     size_t limit)
{
	struct iovec *data = &message->data;
	size_t wanted = MIN(limit, message->size - offset);

	data->iov_len = 0;
	for (size_t i = 0; i < message->buffer_count && data->iov_len < wanted; i++) {
		const struct iovec *buffer = &message->buffers[i];
		size_t skipped = MIN(offset, buffer->iov_len);
		size_t size = MIN(buffer->iov_len - skipped, wanted - data->iov_len);
		int r = call_read(call, address_of(buffer->iov_base) + skipped,
		                  (char *)data->iov_base + data->iov_len, size);

		if (r < 0)
			return r;
		offset -= skipped;
		data->iov_len += size;
	}
	return 0;
}

/* Copies the first part of a message. The list of buffers must last as long as the message. */
static int gather(const struct call *call, const struct held_socket *socket,
                  const struct iovec *buffers, size_t count, struct held_message *ret)
{
	size_t limit = socket->type == SOCK_STREAM ? STREAM_PART : MAX_DATAGRAM;

	ret->buffers = buffers;
	ret->buffer_count = count;
	for (size_t i = 0; i < count; i++)
		ret->size += MIN(buffers[i].iov_len, MAX_RW_COUNT - ret->size);
	if (ret->size > limit && socket->type != SOCK_STREAM)
		return -EMSGSIZE;
	ret->data.iov_base = must(malloc(MIN(ret->size, limit) + 1));
	return copy_part(call, ret, 0, limit);
}

static int duplicate_fds(struct call *call, struct cmsghdr *header, struct held_message *message)
{
	int *fds = (int *)CMSG_DATA(header);

	for (size_t i = 0; i < (header->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
		fds[i] = message->fds.count < MAX_MESSAGE_FDS ? call_dup_fd(call, fds[i]) : -EINVAL;
		if (fds[i] < 0)
			return fds[i];
		vec_push(&message->fds, fds[i]);
	}
	return 0;
}

/*
 * Whether a control message leaves the route of a datagram as it is. A server names the device that
 * a request came by. That is taken out: see datagram_route.h.
 */
static bool keeps_route(struct cmsghdr *header)
{
	int level = header->cmsg_level, type = header->cmsg_type;
	void *data = CMSG_DATA(header);

	if (level == IPPROTO_IP && type == IP_PKTINFO)
		return header->cmsg_len == CMSG_LEN(sizeof(struct in_pktinfo)) &&
		       (unsigned)TAKE_AS(((struct in_pktinfo *)data)->ipi_ifindex, 0) <=
		               LOOPBACK_INDEX;
	if (level == IPPROTO_IPV6 && type == IPV6_PKTINFO)
		return header->cmsg_len == CMSG_LEN(sizeof(struct in6_pktinfo)) &&
		       TAKE_AS(((struct in6_pktinfo *)data)->ipi6_ifindex, 0) <= LOOPBACK_INDEX;
	if (level == IPPROTO_IP)
		return type == IP_TOS || type == IP_TTL;
	if (level == IPPROTO_IPV6)
		return type == IPV6_TCLASS || type == IPV6_HOPLIMIT || type == IPV6_DONTFRAG;
	return level == SOL_SOCKET || (level == IPPROTO_UDP && type == UDP_SEGMENT);
}

/* The kernel would take each descriptor and pid in a control message for one of the gate's. */
static int translate_one(struct call *call, struct cmsghdr *header, struct held_message *message)
{
	struct ucred *credentials = (struct ucred *)CMSG_DATA(header);

	if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
		return duplicate_fds(call, header, message);
	if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_CREDENTIALS) {
		if (header->cmsg_len != CMSG_LEN(sizeof(*credentials)) ||
		    credentials->pid != call_pid(call))
			return -EPERM;
		credentials->pid = gate.pid;
	}
	return keeps_route(header) ? 0 : refuse_socket(call, "socket option", -EPERM);
}

/* This steps as the kernel does. CMSG_NXTHDR() of the C library can stop sooner, at a last message.
 */
static int translate_control(struct call *call, struct held_message *message)
{
	for (size_t at = 0; at + sizeof(struct cmsghdr) <= message->control_size;) {
		struct cmsghdr *header = (struct cmsghdr *)(message->control + at);
		int r;

		if (header->cmsg_len < sizeof(*header) ||
		    header->cmsg_len > message->control_size - at)
			return -EINVAL;
		r = translate_one(call, header, message);
		if (r < 0)
			return r;
		at += CMSG_ALIGN(header->cmsg_len);
	}
	return 0;
}

static int hold_message(struct call *call, const struct held_socket *socket, uint64_t address,
                        struct iovec buffers[IOV_MAX], struct held_message *ret)
{
	struct msghdr header;
	int r = call_read(call, address, &header, sizeof(header));

	if (r >= 0 && header.msg_name)
		r = address_hold(call, address_of(header.msg_name),
		                 MIN(header.msg_namelen, sizeof(struct sockaddr_storage)),
		                 &ret->address);
	if (r >= 0)
		r = read_buffers(call, &header, buffers);
	if (r >= 0)
		r = gather(call, socket, buffers, header.msg_iovlen, ret);
	if (r < 0 || !header.msg_controllen)
		return r;
	if (header.msg_controllen > MAX_CONTROL)
		return -ENOBUFS;
	ret->control_size = header.msg_controllen;
	ret->control = xcalloc(ret->control_size, 1);
	r = call_read(call, address_of(header.msg_control), ret->control, ret->control_size);
	return r < 0 ? r : translate_control(call, ret);
}

/* Whether the kernel could send somewhere else than to the socket's peer. */
static bool takes_address(const struct held_socket *socket, int flags)
{
	if (socket->domain == AF_UNIX)
		return socket->type == SOCK_DGRAM;
	return socket->protocol != IPPROTO_TCP || !is_inet(socket) || (flags & MSG_FASTOPEN);
}

/* Returns an enum route, but never ROUTE_PROXY or ROUTE_OWN, or a negative errno. */
static int route_message(struct call *call, struct held_socket *socket,
                         struct held_address *address, int *flags)
{
	struct endpoint meant;
	int r;

	if (!address->size || !takes_address(socket, *flags))
		return ROUTE_DIRECT;
	r = check_socket(call, socket);
	if (r < 0)
		return r;
	if (socket->domain == AF_UNIX)
		return unix_route(call, socket, address, false);
	if (!is_inet(socket))
		return ROUTE_DIRECT;
	r = inet_route(call, socket, address, *flags & MSG_MORE, &meant);
	if (r != ROUTE_PROXY && r != ROUTE_OWN)
		return r == ROUTE_NOBODY && socket->type == SOCK_STREAM ? -ECONNREFUSED : r;
	/* Fast Open to a name or to an own server becomes a connect and an ordinary send. */
	r = r == ROUTE_OWN ? own_connection_make(call, socket, address, &meant)
	                   : redirect_connection(call, socket, &meant);
	*flags &= ~MSG_FASTOPEN;
	address->size = 0;
	return r < 0 && r != -EINPROGRESS ? r : ROUTE_DIRECT;
}

/*
 * Goes on with a stream's data after the first `sent` bytes, and returns the total. Neither the
 * gate's own interrupts nor the size of its copy may cut a write short.
 */
static long send_rest(struct call *call, const struct held_socket *socket,
                      struct held_message *message, size_t sent, int flags)
{
	size_t start = 0; /* of the part that the copy holds */

	while (sent < message->size) {
		long r;

		if (sent == start + message->data.iov_len) {
			start = sent;
			if (copy_part(call, message, start, STREAM_PART) < 0)
				break;
		} else if (!call->may_block) {
			break;
		}
		r = or_errno(send(socket->fd, (char *)message->data.iov_base + (sent - start),
		                  message->data.iov_len - (sent - start), flags));
		if (r > 0)
			sent += r;
		else if (!socket_must_retry(call, socket, &r, -EAGAIN))
			break;
	}
	return (long)sent;
}

static long send_held(struct call *call, struct held_socket *socket, struct held_message *message,
                      int flags)
{
	long r = route_message(call, socket, &message->address, &flags);
	struct msghdr header = {
		.msg_name = message->address.size ? &message->address.any : NULL,
		.msg_namelen = message->address.size,
		.msg_iov = &message->data,
		.msg_iovlen = 1,
		.msg_control = message->control,
		.msg_controllen = message->control_size,
	};
	int own_flags = (flags | MSG_NOSIGNAL) & ~MSG_ZEROCOPY;

	/* A datagram for a port that nobody has is dropped, as the kernel would drop it. */
	if (r != ROUTE_DIRECT)
		return r < 0 ? r : (long)message->data.iov_len;
	socket_prepare_to_block(call, socket, flags, SO_SNDTIMEO);
	do {
		_cleanup_(own_server_release) struct held_socket server = HELD_SOCKET_NONE;

		r = unix_hold_server(call, socket, &message->address, &server);
		if (r >= 0)
			r = or_errno(sendmsg(socket->fd, &header, own_flags));
	} while (socket_must_retry(call, socket, &r, -EAGAIN));
	if (r == -EPIPE && !(flags & MSG_NOSIGNAL) && socket->type == SOCK_STREAM)
		tgkill(call_pid(call), call->tid, SIGPIPE);
	if (r <= 0 || socket->type != SOCK_STREAM)
		return r;
	return send_rest(call, socket, message, r, own_flags & ~MSG_FASTOPEN);
}

/* Returns CALL_CONTINUE if the gate need not send, 0 if it must, or a negative errno. */
static long hold_sender(struct call *call, int flags, struct held_socket *ret)
{
	bool stable = call_fds_are_stable(call);
	int r = socket_hold(call, (int)call->args[0], ret);

	return r >= 0 && stable && !takes_address(ret, flags) ? CALL_CONTINUE : r;
}

long gate_sendto(struct call *call)
{
	_cleanup_(held_message_clear) struct held_message message = {.address = HELD_ADDRESS_NONE};
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	struct iovec buffer = call_buffer(call->args[1], call->args[2]);
	int flags = (int)call->args[3];
	long r = hold_sender(call, flags, &socket);

	if (r < 0)
		return r;
	r = call->args[4] ? address_hold(call, call->args[4], call->args[5], &message.address) : 0;
	if (r < 0)
		return r;
	r = gather(call, &socket, &buffer, 1, &message);
	return r < 0 ? r : send_held(call, &socket, &message, flags);
}

/* *ret_size is how much the message holds, which may be more than has been sent. */
static long send_message_at(struct call *call, struct held_socket *socket, uint64_t address,
                            int flags, size_t *ret_size)
{
	struct iovec buffers[IOV_MAX];
	_cleanup_(held_message_clear) struct held_message message = {.address = HELD_ADDRESS_NONE};
	int r = hold_message(call, socket, address, buffers, &message);

	if (r < 0)
		return r;
	*ret_size = message.size;
	return send_held(call, socket, &message, flags);
}

long gate_sendmsg(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	int flags = (int)call->args[2];
	long r = hold_sender(call, flags, &socket);

	return r < 0 ? r : send_message_at(call, &socket, call->args[1], flags, &(size_t){0});
}

long gate_sendmmsg(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	unsigned count = MIN((unsigned)call->args[2], IOV_MAX), sent = 0;
	int flags = (int)call->args[3];
	long r = hold_sender(call, flags, &socket);

	while (r >= 0 && sent < count) {
		uint64_t entry = call->args[1] + sent * sizeof(struct mmsghdr);
		size_t size = 0;
		long length = send_message_at(call, &socket, entry, flags, &size);

		r = length < 0 ? length
		               : call_write(call, entry + offsetof(struct mmsghdr, msg_len),
		                            &(unsigned){length}, sizeof(unsigned));
		sent += r >= 0;
		/* The next message would leave a gap in the stream. */
		if (r >= 0 && (size_t)length < size)
			break;
	}
	return sent ? sent : r;
}

/*
 * Receiving is harmless. But resolvers drop an answer that does not come from the server that they
 * asked, so for a socket that was sent to the DNS stub the gate receives, and changes the source.
 */
static bool hold_dns_client(struct call *call, struct held_socket *ret, struct endpoint *ret_server)
{
	struct stat status;
	char link[48];

	snprintf(link, sizeof(link), "%d/fd/%d", call->tid, (int)call->args[0]);
	return redirect_dns_is_used() && fstatat(gate.proc, link, &status, 0) == 0 &&
	       S_ISSOCK(status.st_mode) && redirect_find(status.st_ino, IPPROTO_UDP, ret_server) &&
	       socket_hold(call, (int)call->args[0], ret) >= 0;
}

/* Receives into the caller's buffers. The result is that of recvmsg(), and *flags its msg_flags. */
static long receive_answer(struct call *call, struct held_socket *socket,
                           const struct endpoint *server, const struct iovec *buffers, size_t count,
                           int *flags, struct held_address *ret_source)
{
	_cleanup_free_ char *data = must(malloc(MAX_DNS_ANSWER));
	struct endpoint source;
	size_t copied = 0;
	long size;

	socket_prepare_to_block(call, socket, *flags, SO_RCVTIMEO);
	do {
		ret_source->size = sizeof(ret_source->inet);
		size = or_errno(recvfrom(socket->fd, data, MAX_DNS_ANSWER, *flags & ~MSG_TRUNC,
		                         &ret_source->any, &ret_source->size));
	} while (socket_must_retry(call, socket, &size, -EAGAIN));
	if (size < 0)
		return size;
	if (endpoint_from_socket(&ret_source->any, &source) && is_dns_stub(&source))
		address_set_endpoint(ret_source, server);
	for (size_t i = 0; i < count; i++) {
		size_t part = MIN(buffers[i].iov_len, size - copied);
		int r = call_write(call, address_of(buffers[i].iov_base), data + copied, part);

		if (r < 0)
			return r;
		copied += part;
	}
	return TAKE_AS(*flags, copied < (size_t)size ? MSG_TRUNC : 0) & MSG_TRUNC ? size
	                                                                          : (long)copied;
}

long gate_recvfrom(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	struct iovec buffer = call_buffer(call->args[1], call->args[2]);
	struct held_address source = HELD_ADDRESS_NONE;
	int r, flags = (int)call->args[3];
	struct endpoint server;
	long size;

	if ((flags & MSG_ERRQUEUE) || !hold_dns_client(call, &socket, &server))
		return CALL_CONTINUE;
	size = receive_answer(call, &socket, &server, &buffer, 1, &flags, &source);
	r = size < 0 ? 0 : address_return(call, &source, call->args[4], call->args[5]);
	return r < 0 ? r : size;
}

long gate_recvmsg(struct call *call)
{
	_cleanup_(held_socket_clear) struct held_socket socket = HELD_SOCKET_NONE;
	struct held_address source = HELD_ADDRESS_NONE;
	int r, flags = (int)call->args[2];
	struct iovec buffers[IOV_MAX];
	struct endpoint server;
	struct msghdr header;
	long size;

	if ((flags & MSG_ERRQUEUE) || !hold_dns_client(call, &socket, &server) ||
	    call_read(call, call->args[1], &header, sizeof(header)) < 0 || !header.msg_name ||
	    read_buffers(call, &header, buffers) < 0)
		return CALL_CONTINUE;
	size = receive_answer(call, &socket, &server, buffers, header.msg_iovlen, &flags, &source);
	if (size < 0)
		return size;
	header.msg_flags = flags;
	header.msg_controllen = 0;
	r = call_write(call, call->args[1], &header, sizeof(header));
	if (r >= 0)
		r = address_return(call, &source, address_of(header.msg_name),
		                   call->args[1] + offsetof(struct msghdr, msg_namelen));
	return r < 0 ? r : size;
}
