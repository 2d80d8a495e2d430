// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The proxy is one thread with one libevent loop, in which nothing blocks. A sandbox uses it in two
 * steps. It looks a name up, and dns/stub.c answers with a synthetic address. It then connects to
 * that address, and the back end redirects the connection to a listener here. connection.c turns
 * the original destination back into the name, checks it, and relays the bytes; for a credential's
 * host, tls/intercept.c takes over.
 *
 * The rules never change. For new ones cordon starts another proxy, and this one hands over its
 * listeners and ends with its last connection. Each decision goes to cordon as a report.
 */

#include "proxy/core/server.h"

#include "proxy/core/ask.h"
#include "proxy/ssh/agent.h"
#include <netinet/tcp.h>

#define ACCEPT_BATCH 64
#define KEEPALIVE_PROBES 4

void client_report(const struct client *client, enum verdict verdict, struct report_details details)
{
	struct server *server = client->server;
	struct proxy_report report;

	memset(&report, 0, sizeof(report));
	report.lost = server->lost;
	report.endpoint.port = details.port;
	report.has_endpoint = !!details.address;
	if (details.address)
		report.endpoint.address = *details.address;
	report.rule = details.rule;
	report.client_port = client->port;
	report.protocol = client->protocol;
	report.op = details.op;
	report.verdict = verdict;
	snprintf(report.host, sizeof(report.host), "%s", details.host ?: "");
	snprintf(report.detail, sizeof(report.detail), "%s", details.detail ?: "");
	snprintf(report.method, sizeof(report.method), "%s", details.method ?: "");
	snprintf(report.credential, sizeof(report.credential), "%s", details.credential ?: "");
	if (details.target)
		snprintf(report.path, sizeof(report.path), "%.*s",
		         (int)strcspn(details.target, "?"), details.target);
	if (send(server->reports, &report, sizeof(report), MSG_DONTWAIT) < 0)
		server->lost++;
	else
		server->lost = 0;
}

bool client_refuse(const struct client *client, struct report_details details)
{
	enum mode mode = client->server->config->policy.mode;
	bool unlisted = details.rule == BUILTIN_UNLISTED || details.rule == BUILTIN_ADDRESS;
	bool lenient = mode == MODE_AUDIT || (mode == MODE_LEARN && unlisted);

	client_report(client, lenient ? VERDICT_WOULD_DENY : VERDICT_DENY, details);
	return !lenient;
}

void client_fail(const struct client *client, enum op op, const char *host, const char *why)
{
	client_report(client, VERDICT_DENY,
	              (struct report_details){
			      .op = op, .rule = BUILTIN_PROXY, .host = host, .detail = why});
}

void socket_reset(int *fd)
{
	setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
	           sizeof(struct linger));
	closep(fd);
}

void socket_tune(int fd, int idle_seconds)
{
	int on = 1;

	/* The client and the server batch their own writes, so the proxy adds no delay. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof(idle_seconds));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &idle_seconds, sizeof(idle_seconds));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
}

void server_connection_ended(struct server *server)
{
	assert(server->connections);
	if (!--server->connections && server->ending)
		event_base_loopexit(server->base, NULL);
}

/* Any descriptor would do. A socket is one that the confined proxy can still open. */
static int open_spare(void)
{
	return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

/*
 * Finds where the client of an accepted connection meant to connect. The BPF back end rewrites the
 * answer of getsockname() to say so.
 */
static bool original_destination(int fd, struct endpoint *ret)
{
	union socket_address address = {};
	socklen_t size = sizeof(address);

	return getsockname(fd, &address.any, &size) == 0 && endpoint_from_socket(&address.any, ret);
}

/* Serves an accepted connection as DNS or as a connection to a name. Takes `fd` over. */
static void serve_connection(const struct client *client, int fd,
                             const struct endpoint *destination)
{
	client->server->connections++;
	if (destination->port == DNS_PORT && !address_is_synthetic(&destination->address))
		stub_serve_stream(client, fd);
	else
		connection_open(client, fd, destination);
}

int server_accept(struct server *server, int listener, struct endpoint *ret_peer)
{
	union socket_address address = {};
	socklen_t size = sizeof(address);
	int fd = accept4(listener, &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
	int error = fd < 0 ? last_error() : 0;
	struct endpoint peer = {};

	/* A connection that cannot be accepted would wake the loop for ever. */
	if (error == -EMFILE || error == -ENFILE) {
		closep(&server->spare);
		fd = accept4(listener, &address.any, &size, SOCK_CLOEXEC);
	}
	endpoint_from_socket(&address.any, &peer);
	if (error && fd >= 0) {
		client_fail(&(struct client){.server = server,
		                             .port = peer.port,
		                             .protocol = IPPROTO_TCP},
		            OP_CONNECT, NULL, "out of descriptors");
		socket_reset(&fd);
	}
	if (server->spare < 0)
		server->spare = open_spare();
	if (!error && ret_peer)
		*ret_peer = peer;
	return error ?: fd;
}

/* Returns false if no connection could be accepted. */
static bool accept_one(struct server *server, int listener)
{
	struct endpoint peer = {}, destination;
	int fd = server_accept(server, listener, &peer);
	struct client client = {.server = server, .port = peer.port, .protocol = IPPROTO_TCP};

	if (fd < 0)
		return false;
	if (server->connections >= MAX_CONNECTIONS) {
		client_fail(&client, OP_CONNECT, NULL, "too many connections");
		socket_reset(&fd);
	} else if (original_destination(fd, &destination)) {
		serve_connection(&client, fd, &destination);
	} else {
		socket_reset(&fd);
	}
	return true;
}

static void on_connection(int listener, short events, void *server)
{
	for (int i = 0; i < ACCEPT_BATCH && accept_one(server, listener); i++)
		;
}

/* Takes a connection that the back end has accepted, with its original destination. */
static void on_handed_connection(int channel, short events, void *context)
{
	struct client client = {.server = context, .protocol = IPPROTO_TCP};
	_cleanup_(ancillary_data_clear) struct ancillary_data given = {};
	struct endpoint destination, peer = {};
	union socket_address address = {};
	socklen_t size = sizeof(address);
	ssize_t got =
		message_receive(channel, &destination, sizeof(destination), &given, MSG_DONTWAIT);

	client.was_asked_about = channel == ask_socket(client.server);
	/* The back end has gone, and the end of the channel would wake the loop for ever. */
	if (got == 0)
		event_del(event_base_get_running_event(client.server->base));
	if (got == -EMSGSIZE)
		client_fail(&client, OP_CONNECT, NULL, "out of descriptors");
	if (got != sizeof(destination) || given.count != 1)
		return;
	if (getpeername(given.fds[0], &address.any, &size) == 0 &&
	    endpoint_from_socket(&address.any, &peer))
		client.port = peer.port;
	if (client.server->connections < MAX_CONNECTIONS) {
		/* It was set to be reset if it should be lost on its way here. */
		setsockopt(given.fds[0], SOL_SOCKET, SO_LINGER, &(struct linger){},
		           sizeof(struct linger));
		serve_connection(&client, TAKE_FD(given.fds[0]), &destination);
	} else {
		client_fail(&client, OP_CONNECT, NULL, "too many connections");
		socket_reset(&given.fds[0]);
	}
}

/* Gives the sockets back to cordon, for a proxy with other rules. */
static void hand_over(struct server *server)
{
	struct ancillary_data sockets = {.fds = {server->reports}, .count = 1};
	int status = 0;

	for_each(listener, &server->listeners)
		sockets.fds[sockets.count++] = listener->fd;
	message_send(server->control, &status, sizeof(status), sockets.fds, sockets.count, 0);
	for_each(listener, &server->listeners) {
		event_free(listener->readable);
		/* Lookups that are under way are still answered through the UDP sockets. */
		if (!listener->udp)
			closep(&listener->fd);
	}
	server->listeners.count = 0;
}

static bool is_refreshing(const struct server *server)
{
	for (size_t i = 0; i < ELEMENTS(server->refreshes); i++)
		if (server->refreshes[i])
			return true;
	return false;
}

/* If a login's new tokens were lost, its user would be logged out on the host. */
static void on_grace_ended(int fd, short events, void *context)
{
	struct server *server = context;

	if (!is_refreshing(server)) {
		event_base_loopexit(server->base, NULL);
		return;
	}
	for_each(listener, &server->listeners)
		event_del(listener->readable);
	server->ends_with_refresh = true;
	send(server->control, &(int){PROXY_IS_REFRESHING}, sizeof(int), MSG_NOSIGNAL);
}

void server_refresh_ended(struct server *server, size_t credential)
{
	server->refreshes[credential] = NULL;
	if (server->ends_with_refresh && !is_refreshing(server))
		event_base_loopexit(server->base, NULL);
	server_connection_ended(server);
}

/* Obeys cordon. When the sandbox has ended, its last bytes still get a moment to go out. */
static void on_control(int fd, short events, void *context)
{
	struct timeval grace = {.tv_sec = PROXY_GRACE_MS / 1000,
	                        .tv_usec = PROXY_GRACE_MS % 1000 * 1000L};
	struct server *server = context;
	int command;

	server->ending = true;
	if (recv(fd, &command, sizeof(command), 0) != sizeof(command) ||
	    command != PROXY_HAND_OVER) {
		if (!server->connections || event_base_once(server->base, -1, EV_TIMEOUT,
		                                            on_grace_ended, server, &grace) < 0)
			event_base_loopexit(server->base, NULL);
		return;
	}
	hand_over(server);
	if (event_base_once(server->base, fd, EV_READ, on_control, server, NULL) < 0 ||
	    !server->connections)
		event_base_loopexit(server->base, server->lookups ? &grace : NULL);
}

static int watch_listener(struct server *server, int fd)
{
	struct listener listener = {.fd = fd};
	socklen_t size = sizeof(int);
	event_callback_fn on_readable;
	int family, type;

	if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) < 0)
		return last_error();
	listener.udp = type == SOCK_DGRAM;
	if (family == AF_UNIX)
		on_readable = type == SOCK_STREAM ? ssh_agent_accept : on_handed_connection;
	else
		on_readable = listener.udp ? stub_receive : on_connection;
	listener.readable =
		must(event_new(server->base, fd, EV_READ | EV_PERSIST, on_readable, server));
	server->ipv6 |= family == AF_INET6;
	vec_push(&server->listeners, listener);
	return event_add(listener.readable, NULL) < 0 ? last_error() : 0;
}

int server_init(struct server *server, const int *listeners, size_t count)
{
	int r = 0;

	server->spare = open_spare();
	server->base = event_base_new();
	if (!server->base ||
	    event_base_once(server->base, server->control, EV_READ, on_control, server, NULL) < 0)
		return last_error();
	server->resolver = resolver_new(server->base, false);
	server->searching_resolver = resolver_new(server->base, true);
	for (size_t i = 0; r >= 0 && i < count; i++)
		r = watch_listener(server, listeners[i]);
	return r;
}

void server_run(struct server *server)
{
	event_base_dispatch(server->base);
	/* No later report will carry the count of lost ones, so an empty report does. */
	if (server->lost)
		send(server->reports, &(struct proxy_report){.lost = server->lost},
		     sizeof(struct proxy_report), 0);
}
