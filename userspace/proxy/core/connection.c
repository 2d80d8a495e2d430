// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * A connection arrives with a synthetic address, or one from /etc/hosts, as its destination. That
 * gives its name, which is checked and then dialled. The server's bytes are relayed from the start,
 * since in some protocols the server speaks first.
 *
 * On ports 80 and 443 one address serves many names, so an allowed name could lead to a forbidden
 * site. There the client's bytes are held back until sniff.c has found an allowed name in them.
 *
 * For a credential's host the order is the reverse: nothing is dialled until the client has named
 * its host, because the proxy may have to end the TLS itself. The same goes for port 80 behind an
 * upstream proxy, where HTTP needs no tunnel.
 */

#include "policy/model/request.h"
#include "proxy/core/ask.h"
#include "proxy/core/dial.h"
#include "proxy/core/relay.h"
#include "proxy/core/route.h"
#include "proxy/http/forward.h"
#include "proxy/tls/intercept.h"
#include <sys/param.h>

#define SNIFF_CHUNK 2048
#define HALF_CLOSED_PROBE_SECONDS 5

struct connection {
	struct client client;
	char name[HOST_SIZE];
	uint16_t port;
	struct name_verdict verdict;
	struct relay out, in; /* from the sandbox, and to it */
	struct event *sniff_readable, *sniff_timer;
	struct event *client_check; /* once the client has closed its side */
	bool sniffing_started;      /* the first bytes have been, or are being, read */
	bool broken;
};

static void stop_sniffing(struct connection *connection)
{
	if (connection->sniff_readable) {
		event_free(TAKE_PTR(connection->sniff_readable));
		event_free(TAKE_PTR(connection->sniff_timer));
	}
}

static void end(struct connection *connection, bool broken)
{
	stop_sniffing(connection);
	if (connection->client_check)
		event_free(connection->client_check);
	relay_clear(&connection->out);
	relay_clear(&connection->in);
	(broken ? socket_reset : closep)(&connection->out.from);
	(broken ? socket_reset : closep)(&connection->out.to);
	server_connection_ended(connection->client.server);
	free(connection);
}

static void on_client_check(int fd, short events, void *context)
{
	struct connection *connection = context;
	socklen_t size = sizeof(int);
	int error = 0;

	getsockopt(connection->out.from, SOL_SOCKET, SO_ERROR, &error, &size);
	if (error)
		end(connection, false);
}

/*
 * A client that has gone looks like one that has closed its half and waits for an answer. Only once
 * the kernel has dropped its socket, after tcp_fin_timeout, does a keep-alive probe tell them
 * apart.
 */
static void watch_client(struct connection *connection)
{
	socket_tune(connection->out.from, HALF_CLOSED_PROBE_SECONDS);
	connection->client_check = must(event_new(connection->client.server->base, -1, EV_PERSIST,
	                                          on_client_check, connection));
	event_add(connection->client_check, &(struct timeval){.tv_sec = HALF_CLOSED_PROBE_SECONDS});
}

static void on_relay_ended(struct relay *relay, bool broken)
{
	struct connection *connection = relay->owner;

	/*
	 * A server may answer and close while the client still sends. Its answer is relayed first.
	 */
	connection->broken |= broken;
	if ((connection->out.done && connection->in.done) || (broken && relay == &connection->in)) {
		end(connection, connection->broken);
		return;
	}
	if (broken)
		shutdown(connection->in.from, SHUT_RD);
	else
		shutdown(relay->to, SHUT_WR);
	if (relay == &connection->out)
		watch_client(connection);
}

static void on_dialed(int fd, void *context);

static void start_dialing(struct connection *connection)
{
	dial(&connection->client, connection->name, connection->port, connection->verdict,
	     on_dialed, connection);
}

static bool refuses(struct connection *connection, uint32_t rule, const char *host, const char *why)
{
	return client_refuse(&connection->client,
	                     (struct report_details){.op = OP_REQUEST,
	                                             .rule = rule,
	                                             .host = host,
	                                             .detail = why,
	                                             .port = connection->port});
}

static void finish_sniffing(struct connection *connection)
{
	stop_sniffing(connection);
	if (connection->out.to >= 0)
		relay_start(&connection->out, connection->client.server->base);
	else if (connection->verdict.only_credential &&
	         (!connection->out.first.count ||
	          refuses(connection, connection->verdict.rule, connection->name,
	                  "a credential's host is reached only by TLS, under its own name")))
		end(connection, true);
	else
		start_dialing(connection);
}

static bool uses_http_upstream(const struct connection *connection)
{
	return connection->port == 80 && route_upstream(connection->client.server->config,
	                                                connection->name, connection->port);
}

static void on_named(struct connection *connection, const struct sniffed *sniffed)
{
	const struct ruleset *ruleset = &connection->client.server->config->ruleset;
	struct name_verdict verdict = names_check(&ruleset->names, sniffed->host, connection->port);
	struct decision decision = decide_host(ruleset, sniffed->host, connection->port);

	if (sniffed->tls && verdict.has_credential) {
		/* intercept() dials the sniffed name, whichever name has led here. */
		intercept(&connection->client, TAKE_FD(connection->out.from), connection->port,
		          sniffed, connection->out.first.items, connection->out.first.count);
		end(connection, false);
		return;
	}
	if (!decision.allowed && refuses(connection, decision.rule, sniffed->host, NULL)) {
		end(connection, true);
		return;
	}
	/* /etc/hosts may give a credential's host and another one the same address. */
	if (connection->out.to < 0 && verdict.allowed) {
		stpcpy(connection->name, sniffed->host);
		connection->verdict = verdict;
	}
	if (connection->out.to < 0 && !sniffed->tls && uses_http_upstream(connection)) {
		forward_connection(&connection->client, TAKE_FD(connection->out.from),
		                   connection->name, connection->verdict,
		                   connection->out.first.items, connection->out.first.count);
		end(connection, false);
		return;
	}
	finish_sniffing(connection);
}

static void reject_first_bytes(struct connection *connection, const char *why)
{
	if (refuses(connection, BUILTIN_PROXY, connection->name, why))
		end(connection, true);
	else
		finish_sniffing(connection);
}

static void on_sniff_timeout(int fd, short events, void *connection)
{
	reject_first_bytes(connection, "the head took too long");
}

static void on_first_bytes(int fd, short events, void *context)
{
	struct connection *connection = context;
	__typeof__(connection->out.first) *data = &connection->out.first;
	struct sniffed sniffed;
	ssize_t got;

	assert(data->count < MAX_SNIFF_BYTES);
	vec_reserve(data, data->count + SNIFF_CHUNK);
	got = recv(fd, data->items + data->count,
	           MIN(data->capacity, MAX_SNIFF_BYTES) - data->count, 0);
	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0 && data->count) {
		reject_first_bytes(connection, "the head was cut short");
		return;
	}
	/* The client has closed its side without sending anything. */
	if (got <= 0) {
		finish_sniffing(connection);
		return;
	}
	if (!data->count)
		event_add(connection->sniff_timer, &(struct timeval){.tv_sec = SNIFF_SECONDS});
	data->count += got;

	switch (sniff_host(data->items, data->count, &sniffed)) {
	case SNIFF_INCOMPLETE:
		if (data->count == MAX_SNIFF_BYTES)
			reject_first_bytes(connection, "the head is too long");
		break;
	case SNIFF_BAD:
		reject_first_bytes(connection, sniffed.fault);
		break;
	case SNIFF_NAMED:
		on_named(connection, &sniffed);
		break;
	case SNIFF_NAMELESS:
		finish_sniffing(connection);
		break;
	}
}

static void start_sniffing(struct connection *connection)
{
	struct event_base *base = connection->client.server->base;

	connection->sniff_readable = must(event_new(
		base, connection->out.from, EV_READ | EV_PERSIST, on_first_bytes, connection));
	connection->sniff_timer = must(evtimer_new(base, on_sniff_timeout, connection));
	connection->sniffing_started = true;
	if (event_add(connection->sniff_readable, NULL) < 0)
		end(connection, true);
}

static void on_dialed(int fd, void *context)
{
	struct connection *connection = context;
	struct event_base *base = connection->client.server->base;

	if (fd < 0) {
		end(connection, true);
		return;
	}
	connection->out.to = connection->in.from = fd;
	socket_tune(fd, KEEPALIVE_SECONDS);
	socket_tune(connection->in.to, KEEPALIVE_SECONDS);

	relay_start(&connection->in, base);
	if (!connection->sniffing_started && (connection->port == 80 || connection->port == 443))
		start_sniffing(connection);
	else
		relay_start(&connection->out, base);
}

/*
 * Finds the name behind a destination. If /etc/hosts gives the address several names, this takes an
 * allowed one, and prefers a credential's host.
 */
static bool find_name(const struct server *server, const struct endpoint *destination,
                      char ret[HOST_SIZE])
{
	const struct names *names = &server->config->ruleset.names;
	struct address synthetic = names_from_twin(names, &destination->address);

	if (address_is_synthetic(&synthetic) &&
	    synthetic_name(server->synthetic_names, &synthetic, ret))
		return true;
	*ret = 0;
	for_each(host, &names->hosts) {
		struct name_verdict verdict = {};

		if (address_equal(&host->address, &destination->address))
			verdict = names_check(names, host->name, destination->port);
		if (verdict.has_credential || (verdict.allowed && !*ret))
			stpcpy(ret, host->name);
	}
	return *ret;
}

void connection_open(const struct client *client, int fd, const struct endpoint *destination)
{
	struct connection *connection = xcalloc(1, sizeof(*connection));
	struct name_verdict verdict;

	*connection = (struct connection){
		.client = *client,
		.port = destination->port,
		.out = {.from = fd, .to = -EBADF, .ended = on_relay_ended, .owner = connection},
		.in = {.from = -EBADF, .to = fd, .ended = on_relay_ended, .owner = connection},
	};
	if (!find_name(client->server, destination, connection->name)) {
		client_report(client, VERDICT_DENY,
		              (struct report_details){.op = OP_CONNECT,
		                                      .rule = BUILTIN_PROXY,
		                                      .detail = "no name has this address",
		                                      .address = &destination->address,
		                                      .port = destination->port});
		end(connection, true);
		return;
	}
	verdict = names_check(&client->server->config->ruleset.names, connection->name,
	                      connection->port);
	connection->verdict = verdict;
	if (!verdict.allowed &&
	    ask_about_connection(client, fd, destination, connection->name, verdict.rule))
		end(connection, false);
	else if (!verdict.allowed &&
	         client_refuse(client, (struct report_details){.op = OP_CONNECT,
	                                                       .rule = verdict.rule,
	                                                       .host = connection->name,
	                                                       .port = connection->port}))
		end(connection, true);
	else if (verdict.has_credential || uses_http_upstream(connection))
		start_sniffing(connection);
	else
		start_dialing(connection);
}
