// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/init/socket_calls.h"

#include "base/address.h"
#include "base/file.h"
#include "base/process.h"
#include "isolation/init/network.h"
#include <arpa/inet.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#define CHECK_PORTS_MS 250
#define ACCEPT_MS 1000
#define FIRST_USER_PORT 1024
#define FIRST_EPHEMERAL_PORT 32768

/* With this in place of an errno, the guest's kernel makes the call. */
#define CONTINUE 1

/* A call that waits for the host's answer. */
struct waiting_call {
	struct socket_calls *calls;
	uint64_t id;
	int socket;
	struct link_address address;
};

/* Only x86-64 has microVMs so far. On another processor, no call would match. */
int socket_calls_filter(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_listen, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
	};
	int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
	                            SECCOMP_FILTER_FLAG_NEW_LISTENER |
	                                    SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
	                                    SECCOMP_FILTER_FLAG_SPEC_ALLOW,
	                            &(struct sock_fprog){.len = ELEMENTS(code), .filter = code});

	return listener < 0 ? last_error() : listener;
}

static void answer(const struct socket_calls *calls, uint64_t id, int result)
{
	struct seccomp_notif_resp response = {
		.id = id,
		.error = result < 0 ? result : 0,
		.flags = result == CONTINUE ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};

	ioctl(calls->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void waiting_call_free(struct waiting_call *call)
{
	closep(&call->socket);
	free(call);
}
DEFINE_CLEANUP(struct waiting_call *, waiting_call_free)

/* Returns 0 for a unix socket. */
static uint16_t port_of(const struct link_address *address)
{
	struct endpoint endpoint = {};

	endpoint_from_socket((const struct sockaddr *)&address->socket, &endpoint);
	return endpoint.port;
}

static bool is_listening(const struct socket_calls *calls, uint16_t port)
{
	static const char *const tables[] = {"net/tcp", "net/tcp6"};

	for (size_t i = 0; i < ELEMENTS(tables); i++) {
		_cleanup_free_ char *table = NULL;
		_cleanup_free_ char *row =
			xformat(":%04X %.*d:0000 %02X ", port, i ? 32 : 8, 0, TCP_LISTEN);

		if (file_read_at(calls->proc, tables[i], &table) >= 0 && strstr(table, row))
			return true;
	}
	return false;
}

int socket_calls_close_ports(struct socket_calls *calls)
{
	size_t kept = 0;

	for_each(port, &calls->ports) {
		if (is_listening(calls, port_of(&port->address)))
			calls->ports.items[kept++] = *port;
		else
			link_stop_listening(calls->link, port->channel);
	}
	calls->ports.count = kept;
	return kept ? CHECK_PORTS_MS : -1;
}

/* A container with a network of its own has its own loopback, as it would anywhere. */
static bool is_on_first_network(const struct socket_calls *calls, pid_t tid)
{
	_cleanup_free_ char *path = xformat("%d/ns/net", tid);
	struct stat theirs, ours;

	return fstatat(calls->proc, path, &theirs, 0) == 0 &&
	       fstatat(calls->proc, "self/ns/net", &ours, 0) == 0 && theirs.st_ino == ours.st_ino;
}

/* Takes a copy of the call's socket. Returns NULL unless that is one for connections. */
static struct waiting_call *take_socket(struct socket_calls *calls,
                                        const struct seccomp_notif *notification)
{
	_cleanup_(waiting_call_freep) struct waiting_call *call = xcalloc(1, sizeof(*call));
	_cleanup_free_ char *path = xformat("%d/status", notification->pid), *status = NULL;
	_cleanup_close_ int pidfd = -EBADF;
	int type = 0;

	if (file_read_at(calls->proc, path, &status) >= 0)
		pidfd = process_open((pid_t)number_of(status, "Tgid:"));
	*call = (struct waiting_call){
		.calls = calls,
		.id = notification->id,
		.socket = (int)syscall(SYS_pidfd_getfd, pidfd, (int)notification->data.args[0], 0)};
	getsockopt(call->socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
	call->address.type = type;
	return type == SOCK_STREAM || type == SOCK_SEQPACKET ? TAKE_PTR(call) : NULL;
}

/*
 * Connects the caller's socket to a listener that exists for this alone, and returns the other end.
 * For TCP that has the address which the caller named, so getpeername() gives it too.
 */
static int join(struct waiting_call *call)
{
	struct link_address *address = &call->address;
	_cleanup_close_ int listener = -EBADF;
	socklen_t size = sizeof(address->socket);
	int fd;

	/* With no name, a unix socket is given an abstract one. */
	if (address->socket.ss_family == AF_UNIX)
		address->size = sizeof(sa_family_t);
	listener = link_socket_listen(address);
	if (listener < 0)
		return listener;
	if (getsockname(listener, (struct sockaddr *)&address->socket, &size) < 0 ||
	    (connect(call->socket, (struct sockaddr *)&address->socket, size) < 0 &&
	     errno != EINPROGRESS))
		return last_error();
	poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, ACCEPT_MS);
	fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	return fd < 0 ? last_error() : fd;
}

static int on_connected(int error, void *context)
{
	_cleanup_(waiting_call_freep) struct waiting_call *call = context;
	int fd = error ?: join(call);

	answer(call->calls, call->id, fd < 0 ? fd : 0);
	return fd;
}

/* Programs reach a socket whose path is too long by way of /proc/self/fd. */
static int open_as_caller(const struct socket_calls *calls, pid_t tid, const char *name)
{
	const char *own = startswith(name, "/proc/self/");
	_cleanup_free_ char *path = xformat("%d/%s/%s", tid,
	                                    own            ? "."
	                                    : *name == '/' ? "root"
	                                                   : "cwd",
	                                    own ?: name);

	return openat(calls->proc, path, O_PATH | O_CLOEXEC);
}

/* Rewrites a socket's path as the host would need it. Returns false unless it may be the host's. */
static bool find_host_socket(const struct socket_calls *calls, pid_t tid,
                             struct link_address *address)
{
	struct sockaddr_un *name = (struct sockaddr_un *)&address->socket,
			   probe = {.sun_family = AF_UNIX};
	_cleanup_close_ int file = open_as_caller(calls, tid, name->sun_path), fd = -EBADF;
	struct stat status;
	ssize_t size;

	if (file < 0 || fstat(file, &status) < 0 || !S_ISSOCK(status.st_mode))
		return false;
	/* If a server in the guest has bound the file, a socket of another type gets EPROTOTYPE. */
	snprintf(probe.sun_path, sizeof(probe.sun_path), "/proc/self/fd/%d", file);
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (connect(fd, (struct sockaddr *)&probe, sizeof(probe)) == 0 || errno != ECONNREFUSED)
		return false;
	*name = (struct sockaddr_un){.sun_family = AF_UNIX};
	size = readlink(probe.sun_path, name->sun_path, sizeof(name->sun_path));
	address->size = sizeof(*name);
	return size > 0 && (size_t)size < sizeof(name->sun_path);
}

/* The table shows each NUL of an abstract name as @. */
static bool has_abstract_socket(const struct socket_calls *calls,
                                const struct link_address *address)
{
	const char *name = ((const struct sockaddr_un *)&address->socket)->sun_path;
	char row[sizeof(address->socket) + 3] = " ", *end = row + 1;
	_cleanup_free_ char *table = NULL;

	for (size_t i = 0; i + sizeof(sa_family_t) < address->size; i++)
		*end++ = (char)(name[i] ?: '@');
	*end = '\n';
	return file_read_at(calls->proc, "net/unix", &table) < 0 || strstr(table, row);
}

static bool is_for_host(struct socket_calls *calls, pid_t tid, struct link_address *address)
{
	struct endpoint endpoint;

	if (address->socket.ss_family == AF_UNIX)
		return ((struct sockaddr_un *)&address->socket)->sun_path[0]
		               ? find_host_socket(calls, tid, address)
		               : is_on_first_network(calls, tid) &&
		                         !has_abstract_socket(calls, address);
	if (!endpoint_from_socket((struct sockaddr *)&address->socket, &endpoint) ||
	    !(address_is_loopback(&endpoint.address) ||
	      address_is_unspecified(&endpoint.address)) ||
	    !is_on_first_network(calls, tid) || is_listening(calls, endpoint.port))
		return false;
	/* The host must not answer for a server that the guest has closed. */
	socket_calls_close_ports(calls);
	return true;
}

static bool is_connected(int socket)
{
	struct sockaddr_storage peer;

	return getpeername(socket, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0;
}

/* This and the next return false if the guest's kernel is to make the call. */
static bool on_connect(struct socket_calls *calls, const struct seccomp_notif *notification)
{
	_cleanup_(waiting_call_freep) struct waiting_call *call = NULL;
	struct link_address address = {.size = (uint16_t)notification->data.args[2]};
	struct iovec local = {.iov_base = &address.socket, .iov_len = address.size};
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
	struct iovec remote = {.iov_base = (void *)(uintptr_t)notification->data.args[1],
	                       .iov_len = address.size};
	pid_t tid = (pid_t)notification->pid;

	if (address.size >= sizeof(address.socket) ||
	    process_vm_readv(tid, &local, 1, &remote, 1, 0) != address.size ||
	    !is_for_host(calls, tid, &address))
		return false;
	call = take_socket(calls, notification);
	if (!call || is_connected(call->socket))
		return false;
	address.type = call->address.type;
	call->address = address;
	link_connect(calls->link, &address, on_connected, TAKE_PTR(call));
	return true;
}

/*
 * A server is told if the policy refuses it, or if the host has its port in use. It serves the
 * guest alone if only the host's root could have that port, or if the guest's kernel chose it.
 */
static int on_listening(int error, void *context)
{
	_cleanup_(waiting_call_freep) struct waiting_call *call = context;
	uint16_t port = port_of(&call->address);
	bool fails = port >= FIRST_USER_PORT &&
	             (error == -EACCES || (error == -EADDRINUSE && port < FIRST_EPHEMERAL_PORT));

	if (fails)
		shutdown(call->socket, SHUT_RDWR);
	answer(call->calls, call->id, fails ? error : 0);
	return -EBADF;
}

static bool on_listen(struct socket_calls *calls, const struct seccomp_notif *notification)
{
	_cleanup_(waiting_call_freep) struct waiting_call *call = take_socket(calls, notification);
	socklen_t size = sizeof(call->address.socket);
	struct forwarded_port port;
	int domain = AF_UNIX, v6only = 0;

	if (call)
		getsockopt(call->socket, SOL_SOCKET, SO_DOMAIN, &domain,
		           &(socklen_t){sizeof(domain)});
	if ((domain != AF_INET && domain != AF_INET6) ||
	    !is_on_first_network(calls, (pid_t)notification->pid))
		return false;
	socket_calls_close_ports(calls);
	if (listen(call->socket, (int)notification->data.args[1]) < 0 ||
	    getsockname(call->socket, (struct sockaddr *)&call->address.socket, &size) < 0)
		return false;
	getsockopt(call->socket, IPPROTO_IPV6, IPV6_V6ONLY, &v6only, &(socklen_t){sizeof(v6only)});
	call->address.size = size;
	call->address.v6only = v6only;
	for_each(each, &calls->ports)
		if (each->address.size == size &&
		    memcmp(&each->address.socket, &call->address.socket, size) == 0)
			return false;
	port.address = call->address;
	port.channel = link_listen(calls->link, &port.address, on_listening, TAKE_PTR(call));
	vec_push(&calls->ports, port);
	return true;
}

void socket_calls_serve(struct socket_calls *calls)
{
	struct seccomp_notif notification = {};

	if (ioctl(calls->listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) < 0)
		return;
	if (!(notification.data.nr == SYS_connect ? on_connect : on_listen)(calls, &notification))
		answer(calls, notification.id, CONTINUE);
}

/* A server may trust its clients on loopback, so a client from elsewhere must not seem to be one.
 */
int socket_calls_connect(const struct link_address *address)
{
	struct link_address card = *address;

	if (address->for_other_host && address->socket.ss_family == AF_INET)
		inet_pton(AF_INET, GUEST_ADDRESS, &((struct sockaddr_in *)&card.socket)->sin_addr);
	if (address->for_other_host && address->socket.ss_family == AF_INET6)
		inet_pton(AF_INET6, GUEST_ADDRESS_6,
		          &((struct sockaddr_in6 *)&card.socket)->sin6_addr);
	return link_socket_connect(&card);
}
