// SPDX-License-Identifier: GPL-2.0-only

#include "backend/bpf/daemon_client.h"

#include "backend/bpf/daemon_protocol.h"
#include "base/process.h"
#include "base/text.h"
#include <poll.h>
#include <sys/un.h>

#define SEND_SECONDS 30
#define STOP_CHECK_MS 2000

int daemon_connect(void)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = DAEMON_SOCKET};

	/* The time limit covers connect() too, which blocks once the daemon's backlog is full. */
	if (fd < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_SECONDS},
	               sizeof(struct timeval)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return last_error();
	return TAKE_FD(fd);
}

bool daemon_is_unresponsive(int error)
{
	return error == -ETIMEDOUT || error == -EAGAIN;
}

int log_daemon_unreachable(int error)
{
	if (daemon_is_unresponsive(error))
		return log_error(error, DAEMON_UNRESPONSIVE);
	if (error == -EACCES)
		return log_error(
			error,
			"a policy keeps this process from the daemon; it takes " DAEMON_SOCKET
			" in network.sockets");
	if (error == -ENOENT || error == -ECONNREFUSED)
		return log_error(error,
		                 "no daemon is running; start it with `systemctl start cordon`");
	return log_error(error, "cannot talk to the daemon: %m");
}

int daemon_send(int daemon, struct request *request, const int *fds, size_t count)
{
	_cleanup_close_ int self = process_open(getpid());
	int all[MAX_MESSAGE_FDS] = {self};

	if (self < 0 || count >= ELEMENTS(all))
		return self < 0 ? self : -EMSGSIZE;
	for (size_t i = 0; i < count; i++)
		all[i + 1] = fds[i];
	request->version = DAEMON_PROTOCOL_VERSION;
	return message_send(daemon, request, sizeof(*request), all, count + 1, 0);
}

static bool is_stopped(int daemon)
{
	_cleanup_free_ char *status = NULL;
	_cleanup_close_ int process = -EBADF;
	struct ucred peer = {};

	getsockopt(daemon, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	process = process_open(peer.pid);
	return process >= 0 && process_read(process, "status", &status) >= 0 &&
	       startswith(field_of(status, "State:") ?: "", "T");
}

/* A busy daemon is waited for. One that a signal has stopped will not answer, however long. */
static int wait_for_message(int daemon, unsigned seconds)
{
	uint64_t start = monotonic_now();

	while (poll(&(struct pollfd){.fd = daemon, .events = POLLIN}, 1, STOP_CHECK_MS) <= 0)
		if (is_stopped(daemon) || (seconds && monotonic_now() - start >= seconds * 1000ULL))
			return -ETIMEDOUT;
	return 0;
}

int daemon_await(int daemon, unsigned seconds, message_fn *handle, void *context, struct reply *ret)
{
	for (ret->fd = -EBADF;;) {
		_cleanup_(ancillary_data_clear) struct ancillary_data ancillary = {};
		ssize_t size = wait_for_message(daemon, seconds);

		if (size < 0)
			return (int)size;
		size = message_receive(daemon, &ret->message, sizeof(ret->message), &ancillary, 0);
		/* The kernel reports ECONNRESET first, and the daemon's reply may still be queued.
		 */
		if (size == -ECONNRESET)
			continue;
		if (size <= 0)
			return size < 0 ? (int)size : -EPIPE;
		if (ret->message.kind == MESSAGE_REPLY) {
			ret->message.text[sizeof(ret->message.text) - 1] = 0;
			ret->fd = ancillary.count ? TAKE_FD(ancillary.fds[0]) : -EBADF;
			return 0;
		}
		if (handle)
			handle(&ret->message, context);
	}
}

void reply_log(struct reply *reply)
{
	char *rest = reply->message.text, *line;

	while ((line = strsep(&rest, "\n"))) {
		_cleanup_free_ char *text = text_printable(line);

		if (*text)
			log_plain(text);
	}
}

int reply_check(struct reply *reply)
{
	if (!reply->message.error)
		return 0;
	reply_log(reply);
	return negative(reply->message.error);
}

void reply_clear(struct reply *reply)
{
	closep(&reply->fd);
}

int daemon_exchange(int daemon, unsigned seconds, struct request *request, struct reply *ret)
{
	int r = daemon < 0 ? daemon : daemon_send(daemon, request, NULL, 0);

	ret->fd = -EBADF;
	return r >= 0 || r == -EPIPE ? daemon_await(daemon, seconds, NULL, NULL, ret) : r;
}

int daemon_call(int daemon, unsigned seconds, struct request *request, struct reply *ret)
{
	int r = daemon_exchange(daemon, seconds, request, ret);

	return r < 0 ? log_daemon_unreachable(r) : reply_check(ret);
}
