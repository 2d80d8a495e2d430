// SPDX-License-Identifier: GPL-2.0-only

#include "base/message.h"

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MAX_MESSAGE_FDS * sizeof(int))];
};

int message_send(int socket, const void *data, size_t size, const int *fds, size_t count, int flags)
{
	union control control = {.bytes = {}};
	struct msghdr message = {
		.msg_iov = &(struct iovec){(void *)data, size},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0,
	};

	if (count > MAX_MESSAGE_FDS)
		return -EMSGSIZE;
	control.header = (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
	if (count)
		memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof(int));
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0
	               ? last_error()
	               : 0;
}

/* False if some found no room. */
static bool take_fds(const struct cmsghdr *header, struct enclosures *enclosures)
{
	bool all = true;

	for (size_t at = CMSG_LEN(0); at + sizeof(int) <= header->cmsg_len; at += sizeof(int)) {
		_cleanup_close_ int fd = -EBADF;

		memcpy(&fd, (const char *)header + at, sizeof(fd));
		all = enclosures->count < MAX_MESSAGE_FDS;
		if (all)
			enclosures->fds[enclosures->count++] = TAKE_FD(fd);
	}
	return all;
}

ssize_t message_receive(int socket, void *data, size_t size, struct enclosures *ret, int flags)
{
	union control control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){data, size},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
	bool whole = !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC));

	*ret = (struct enclosures){};
	if (got < 0)
		return last_error();
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header)) {
		if (header->cmsg_type == SCM_RIGHTS)
			whole &= take_fds(header, ret);
		else if (header->cmsg_type == SCM_CREDENTIALS)
			memcpy(&ret->sender, CMSG_DATA(header), sizeof(ret->sender));
	}
	return whole ? got : -EMSGSIZE;
}

void enclosures_clear(struct enclosures *enclosures)
{
	while (enclosures->count)
		closep(&enclosures->fds[--enclosures->count]);
}
