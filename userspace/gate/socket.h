/* SPDX-License-Identifier: GPL-2.0-only */
/* A socket of the sandbox's, as the gate holds it during one call. */
#pragma once

#include "base/address.h"
#include "gate/call.h"
#include <stdatomic.h>
#include <sys/un.h>

struct held_socket {
	int fd; /* the gate's duplicate */
	int domain, type, protocol;
	struct statx status;
	uint64_t deadline; /* of a blocking call, from SO_SNDTIMEO or SO_RCVTIMEO; 0 if it has none
	                    */
};

#define HELD_SOCKET_NONE                                                                           \
	{                                                                                          \
		.fd = -EBADF                                                                       \
	}

/* The gate's copy of an address argument. */
struct held_address {
	union {
		struct sockaddr any;
		union socket_address inet;
		struct sockaddr_un local;
		char bytes[sizeof(struct sockaddr_storage) + 1]; /* so a path always has its NUL */
	};
	socklen_t size;
	int pinned;        /* the O_PATH descriptor that a unix path has become, or negative */
	atomic_int *users; /* of the reservation of a UDP port that this keeps, or NULL */
	bool is_own_name; /* an abstract name that only a server of the sandbox's makes reachable */
};

#define HELD_ADDRESS_NONE                                                                          \
	{                                                                                          \
		.pinned = -EBADF                                                                   \
	}

/* These two return 0 or a negative errno. */
int socket_hold(struct call *call, int fd, struct held_socket *ret);
int address_hold(const struct call *call, uint64_t address, uint64_t size,
                 struct held_address *ret);

void held_socket_clear(struct held_socket *socket);
void held_address_clear(struct held_address *address);

/* An int option of SOL_SOCKET, or -1. */
int socket_option(const struct held_socket *socket, int option);

/* Where the socket is bound. Returns 0 or a negative errno. */
int socket_local_endpoint(const struct held_socket *socket, struct endpoint *ret);

/* Whether a TCP or UDP socket has a port. False also if that cannot be told. */
bool socket_has_port(const struct held_socket *socket);

/* Gives a TCP or UDP socket a port of the kernel's choice, unless it has one. Returns 0 or -EAGAIN.
 */
int socket_ensure_port(const struct held_socket *socket);

/* Ends a TCP socket's connection, or its attempts at one, and leaves it with no error. */
void socket_abandon_connection(const struct held_socket *socket);

/* Call this before an operation that blocks unless the socket or the MSG_* flags say otherwise. */
void socket_prepare_to_block(struct call *call, struct held_socket *socket, int flags,
                             int timeout_option);

/* call_must_retry(), but past the socket's own timeout the result is `timeout_error`. */
bool socket_must_retry(struct call *call, const struct held_socket *socket, long *result,
                       int timeout_error);

/* Writes an address and its size to the caller, as getpeername() does. */
int address_return(const struct call *call, const struct held_address *address, uint64_t buffer,
                   uint64_t size);

static inline bool is_inet(const struct held_socket *socket)
{
	return socket->domain == AF_INET || socket->domain == AF_INET6;
}
