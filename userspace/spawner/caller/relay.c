// SPDX-License-Identifier: GPL-2.0-only

#include "spawner/caller/relay.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

void relay_open(struct relay *relay, int from, int to)
{
	struct stat status;

	relay->from = from;
	relay->to = to;
	relay->to_is_file = fstat(to, &status) == 0 && S_ISREG(status.st_mode);
	relay->bytes = must(malloc(RELAY_BUFFER));
}

struct pollfd relay_watch(const struct relay *relay)
{
	return relay_is_empty(relay) ? (struct pollfd){.fd = relay->from, .events = POLLIN}
	                             : (struct pollfd){.fd = relay->to, .events = POLLOUT};
}

/* The caller's stream cannot be made non-blocking, as others share it. POLLOUT promises PIPE_BUF.
 */
static void write_part(struct relay *relay)
{
	size_t size = relay->end - relay->start;
	ssize_t written = write(relay->to, relay->bytes + relay->start,
	                        relay->to_is_file ? size : MIN(size, PIPE_BUF));

	if (written >= 0) {
		relay->start += written;
	} else if (errno != EAGAIN && errno != EINTR) {
		relay->error = errno;
		relay->from = -EBADF;
		relay->start = relay->end;
	}
}

size_t relay_step(struct relay *relay)
{
	ssize_t size;

	if (!relay_is_empty(relay)) {
		write_part(relay);
		return 0;
	}
	size = read(relay->from, relay->bytes, RELAY_BUFFER);
	if (size <= 0) {
		if (!size || (errno != EAGAIN && errno != EINTR))
			relay->from = -EBADF;
		return 0;
	}
	relay->start = 0;
	relay->end = size;
	if (relay->limit)
		relay->end = MIN(relay->end, relay->limit - MIN(relay->read, relay->limit));
	relay->read += size;
	return size;
}

void relay_close(struct relay *relay)
{
	free(TAKE_PTR(relay->bytes));
}

int input_relay_open(struct input_relay *relay, int from, bool is_socket)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	*relay = (struct input_relay){.from = from, .to = ends[1], .from_is_socket = is_socket};
	/* A pipe with one buffer is writable only when the command has read all of it. */
	fcntl(relay->to, F_SETPIPE_SZ, 1);
	fcntl(relay->to, F_SETFL, O_NONBLOCK);
	return ends[0];
}

struct pollfd input_relay_watch(const struct input_relay *relay)
{
	if (relay->offered || relay->to < 0)
		return (struct pollfd){.fd = relay->to, .events = POLLOUT};
	return (struct pollfd){.fd = relay->from, .events = POLLIN};
}

/* Another reader may have taken the bytes meanwhile, so this must not wait for them. */
static void consume(struct input_relay *relay, size_t size)
{
	char bytes[PIPE_BUF];

	relay->offered = 0;
	if (size && poll(&(struct pollfd){.fd = relay->from, .events = POLLIN}, 1, 0) > 0 &&
	    read(relay->from, bytes, size) < 0)
		closep(&relay->to);
}

static ssize_t offer(const struct input_relay *relay)
{
	char bytes[PIPE_BUF];
	ssize_t size;

	if (!relay->from_is_socket)
		return tee(relay->from, relay->to, sizeof(bytes), SPLICE_F_NONBLOCK);
	size = recv(relay->from, bytes, sizeof(bytes), MSG_PEEK | MSG_DONTWAIT);
	return size > 0 ? write(relay->to, bytes, size) : size;
}

void input_relay_step(struct input_relay *relay, short events)
{
	ssize_t size;

	if (relay->offered && (events & POLLERR)) {
		input_relay_close(relay);
	} else if (relay->offered) {
		consume(relay, relay->offered);
	} else {
		size = offer(relay);
		if (size > 0)
			relay->offered = size;
		else if (!size || errno != EAGAIN)
			closep(&relay->to);
	}
}

void input_relay_close(struct input_relay *relay)
{
	int unread = 0;

	if (relay->offered && ioctl(relay->to, FIONREAD, &unread) == 0)
		consume(relay, relay->offered - MIN(relay->offered, (size_t)unread));
	closep(&relay->to);
}
