// SPDX-License-Identifier: GPL-2.0-only
/*
 * One connection to a name. The server's bytes flow from the start. On ports 80 and 443, where one
 * address serves many names, the client's are held until they have named an allowed one.
 */

#include "policy/decide.h"
#include "proxy/dial.h"
#include "proxy/head.h"
#include "proxy/relay.h"
#include <netinet/tcp.h>
#include <sys/param.h>

#define HEAD_CHUNK 2048

struct connection {
	struct client client;
	char name[HOST_SIZE];
	uint16_t port;
	struct relay out, in; /* from the sandbox, and to it */
	struct event *head_readable, *head_timer;
	bool broken;
};

static void stop_reading_head(struct connection *connection)
{
	if (connection->head_readable) {
		event_free(TAKE_PTR(connection->head_readable));
		event_free(TAKE_PTR(connection->head_timer));
	}
}

static void end(struct connection *connection, bool broken)
{
	stop_reading_head(connection);
	relay_clear(&connection->out);
	relay_clear(&connection->in);
	(broken ? socket_reset : closep)(&connection->out.from);
	(broken ? socket_reset : closep)(&connection->out.to);
	server_connection_ended(connection->client.server);
	free(connection);
}

static void on_relay_ended(struct relay *relay, bool broken)
{
	struct connection *connection = relay->owner;

	/* A server may answer and hang up while the client still sends. The answer goes through
	 * first. */
	connection->broken |= broken;
	if ((connection->out.done && connection->in.done) || (broken && relay == &connection->in))
		end(connection, connection->broken);
	else if (!broken)
		shutdown(relay->to, SHUT_WR);
	else
		shutdown(connection->in.from, SHUT_RD);
}

static void release_head(struct connection *connection)
{
	stop_reading_head(connection);
	relay_start(&connection->out, connection->client.server->base);
}

static bool refuses_host(struct connection *connection, const char *host)
{
	const struct ruleset *ruleset = connection->client.server->ruleset;
	struct endpoint endpoint = {.port = connection->port};
	struct decision decision;

	if (address_parse(host, &endpoint.address)) {
		decision = decide_address(ruleset, &endpoint);
	} else {
		struct name_verdict verdict = names_judge(&ruleset->names, host, connection->port);

		decision = (struct decision){verdict.allowed, verdict.rule};
	}
	return !decision.allowed &&
	       client_refuse(&connection->client, (struct finding){OP_REQUEST, decision.rule, host,
	                                                           .port = connection->port});
}

static void reject_head(struct connection *connection, const char *why)
{
	if (client_refuse(&connection->client,
	                  (struct finding){OP_REQUEST, WALL_PROXY, connection->name, why,
	                                   .port = connection->port}))
		end(connection, true);
	else
		release_head(connection);
}

static void on_head_timeout(int fd, short events, void *connection)
{
	reject_head(connection, "the head took too long");
}

static void on_head(int fd, short events, void *context)
{
	struct connection *connection = context;
	__typeof__(connection->out.first) *data = &connection->out.first;
	struct head head;
	ssize_t got;

	vec_reserve(data, data->count + HEAD_CHUNK);
	got = recv(fd, data->items + data->count, MIN(data->capacity, MAX_HEAD) - data->count, 0);
	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0 && data->count) {
		reject_head(connection, "the head was cut short");
		return;
	}
	/* It has said nothing, and never will. */
	if (got <= 0) {
		release_head(connection);
		return;
	}
	if (!data->count)
		event_add(connection->head_timer, &(struct timeval){HEAD_SECONDS});
	data->count += got;

	switch (head_parse(data->items, data->count, &head)) {
	case HEAD_INCOMPLETE:
		if (data->count == MAX_HEAD)
			reject_head(connection, "the head is too long");
		break;
	case HEAD_BAD:
		reject_head(connection, head.fault);
		break;
	case HEAD_NAMED:
		if (refuses_host(connection, head.host))
			end(connection, true);
		else
			release_head(connection);
		break;
	case HEAD_NAMELESS:
		release_head(connection);
		break;
	}
}

static void on_dialed(int fd, void *context)
{
	struct connection *connection = context;
	struct event_base *base = connection->client.server->base;
	int on = 1;

	if (fd < 0) {
		end(connection, true);
		return;
	}
	connection->out.to = connection->in.from = fd;
	/* The two ends have batched their writes as they see fit. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(connection->in.to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));

	relay_start(&connection->in, base);
	if (connection->port != 80 && connection->port != 443) {
		release_head(connection);
		return;
	}
	connection->head_readable = must(
		event_new(base, connection->out.from, EV_READ | EV_PERSIST, on_head, connection));
	connection->head_timer = must(evtimer_new(base, on_head_timeout, connection));
	if (event_add(connection->head_readable, NULL) < 0)
		end(connection, true);
}

/* Of the names that /etc/hosts gives an address, one that is allowed. */
static bool find_name(const struct server *server, const struct endpoint *meant,
                      char ret[HOST_SIZE])
{
	const struct names *names = &server->ruleset->names;

	if (address_is_standin(&meant->address))
		return standin_name(server->standins, &meant->address, ret);
	for_each(host, &names->hosts) {
		if (address_equal(&host->address, &meant->address) &&
		    names_judge(names, host->name, meant->port).allowed) {
			stpcpy(ret, host->name);
			return true;
		}
	}
	return false;
}

void connection_open(const struct client *client, int fd, const struct endpoint *meant)
{
	struct connection *connection = xcalloc(1, sizeof(*connection));
	struct name_verdict verdict;

	*connection = (struct connection){
		.client = *client,
		.port = meant->port,
		.out = {fd, -EBADF, on_relay_ended, connection},
		.in = {-EBADF, fd, on_relay_ended, connection},
	};
	if (!find_name(client->server, meant, connection->name)) {
		client_report(client, VERDICT_DENY,
		              (struct finding){OP_CONNECT, WALL_PROXY, NULL,
		                               "no name has this address", &meant->address,
		                               meant->port});
		end(connection, true);
		return;
	}
	verdict = names_judge(&client->server->ruleset->names, connection->name, connection->port);
	if (!verdict.allowed &&
	    client_refuse(client, (struct finding){OP_CONNECT, verdict.rule, connection->name,
	                                           .port = connection->port}))
		end(connection, true);
	else
		dial(client, connection->name, connection->port, verdict, on_dialed, connection);
}
