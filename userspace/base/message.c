// SPDX-License-Identifier: GPL-2.0-only

#include "base/message.h"

#include "base/process.h"
#include "base/thread.h"
#include <fcntl.h>

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MAX_MESSAGE_FDS * sizeof(int))];
};

int message_send(int socket, const void *data, size_t size, const int *fds, size_t count, int flags)
{
	union control control = {.bytes = {}};
	struct msghdr message = {
		.msg_iov = &(struct iovec){.iov_base = (void *)data, .iov_len = size},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0,
	};

	if (count > MAX_MESSAGE_FDS)
		return -EMSGSIZE;
	control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)),
	                                  .cmsg_level = SOL_SOCKET,
	                                  .cmsg_type = SCM_RIGHTS};
	if (count)
		memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof(int));
	if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL)) < 0)
		return last_error();
	return 0;
}

static void take_fds(const struct cmsghdr *header, struct ancillary_data *ancillary)
{
	ancillary->count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	assert(ancillary->count <= MAX_MESSAGE_FDS);
	memcpy(ancillary->fds, CMSG_DATA(header), ancillary->count * sizeof(int));
}

ssize_t message_receive(int socket, void *data, size_t size, struct ancillary_data *ret, int flags)
{
	union control control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){.iov_base = data, .iov_len = size},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
	bool whole = !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC));

	ret->count = 0;
	ret->sender = (struct ucred){};
	if (got < 0)
		return last_error();
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header)) {
		if (header->cmsg_type == SCM_RIGHTS)
			take_fds(header, ret);
		else if (header->cmsg_type == SCM_CREDENTIALS)
			memcpy(&ret->sender, CMSG_DATA(header), sizeof(ret->sender));
	}
	return whole ? got : -EMSGSIZE;
}

void ancillary_data_clear(struct ancillary_data *ancillary)
{
	while (ancillary->count)
		closep(&ancillary->fds[--ancillary->count]);
}

static void *close_thread_main(void *fd)
{
	close(*(int *)fd);
	free(fd);
	return NULL;
}

static bool close_in_thread(int fd)
{
	int *copy = memcpy(xcalloc(1, sizeof(fd)), &fd, sizeof(fd));
	int r = thread_start_detached(close_thread_main, copy);

	if (r < 0)
		free(copy);
	return r >= 0;
}

/* If no thread can be created, a descriptor stays in `waiting` until the next call. */
void close_untrusted(const int *fds, size_t count)
{
	static VEC(int) waiting;
	static pid_t owner_pid;

	/* After a fork, the numbers in `waiting` may have been reused for other files. */
	if (TAKE_AS(owner_pid, getpid()) != getpid())
		waiting.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (fds[i] < 0)
			continue;
		if (fcntl(fds[i], F_GET_SEALS) >= 0 || process_signal(fds[i], 0) == 0)
			close(fds[i]);
		else
			vec_push(&waiting, fds[i]);
	}
	while (waiting.count && close_in_thread(waiting.items[waiting.count - 1]))
		waiting.count--;
}
