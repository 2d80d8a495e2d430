/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * `cordon exec` copies between its own streams and pipes that it gives the command. So a process
 * that outlives the command holds nothing of the caller's. Nothing here blocks or logs.
 */
#pragma once

#include "base/util.h"
#include <poll.h>

#define RELAY_BUFFER (64 << 10)

struct relay {
	int from, to; /* both are borrowed; `from` is negative once nothing more will be read */
	bool to_is_file;
	int error;            /* of a write that has failed, or 0 */
	uint64_t read, limit; /* what is read past a limit other than 0 is dropped */
	size_t start, end;    /* of what has not been written yet */
	char *bytes;
};

#define RELAY_NONE                                                                                 \
	{                                                                                          \
		.from = -EBADF, .to = -EBADF                                                       \
	}

void relay_open(struct relay *relay, int from, int to);

/* Says what the relay waits for. */
struct pollfd relay_watch(const struct relay *relay);

/* Reads or writes once, after poll() has reported that. Returns how many bytes it has read. */
size_t relay_step(struct relay *relay);

static inline bool relay_is_empty(const struct relay *relay)
{
	return relay->start == relay->end;
}

void relay_close(struct relay *relay);

/*
 * An input_relay feeds the command from a pipe or a socket. It only peeks at that, and takes from
 * it what the command has read. The rest is left for the caller's next command.
 */
struct input_relay {
	int from; /* borrowed */
	int to;   /* negative once the input has ended */
	bool from_is_socket;
	size_t offered; /* the bytes that are in both */
};

/* Returns the descriptor for the command, or a negative errno. */
int input_relay_open(struct input_relay *relay, int from, bool is_socket);
struct pollfd input_relay_watch(const struct input_relay *relay);
void input_relay_step(struct input_relay *relay, short events);

/* Takes what the command has read, and gives it the end of its input. */
void input_relay_close(struct input_relay *relay);
