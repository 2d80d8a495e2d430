// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sandbox's name server. It forwards no query, so no data can leave inside one. It looks an
 * allowed name up afresh, so that one which does not exist fails as it should, and then answers
 * with the name's synthetic address. For SRV and TXT it asks a question of its own too, which has
 * only the allowed name and the type.
 */

#include "proxy/core/ask.h"
#include "proxy/core/route.h"
#include "proxy/core/server.h"
#include "proxy/dns/dns.h"
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#define MAX_QUERY 4096
#define MAX_UNREAD_ANSWERS (64 << 10)
#define RECEIVE_BATCH 64
#define IDLE_SECONDS 10

/* A TCP connection for DNS, which lasts until it is closed and its last query is answered. */
struct dns_connection {
	struct client client;
	struct bufferevent *buffer; /* NULL once closed */
	unsigned references;
	bool finished; /* the client will send no more */
};

struct query {
	struct client client;
	struct question question;
	size_t *share; /* counts it while its SRV or TXT records are looked up */
	struct dns_connection *connection; /* NULL for UDP, which uses the members below */
	int listener;
	union socket_address from;
	socklen_t from_size;
};

static void connection_unref(struct dns_connection *connection)
{
	if (--connection->references)
		return;
	server_connection_ended(connection->client.server);
	free(connection);
}

/* Sends the answer, unless its size is 0, and frees the query. */
static void send_answer(struct query *query, const uint8_t *message, size_t size)
{
	struct dns_connection *connection = query->connection;
	uint16_t prefix = htons(size);

	if (size && !connection)
		sendto(query->listener, message, size, 0, &query->from.any, query->from_size);
	if (size && connection && connection->buffer) {
		bufferevent_write(connection->buffer, &prefix, sizeof(prefix));
		bufferevent_write(connection->buffer, message, size);
	}
	if (connection)
		connection_unref(connection);
	free(query);
}

static void answer(struct query *query, ns_rcode code, const struct address *address)
{
	send_answer(query, query->question.message,
	            query->question.size ? dns_answer(&query->question, code, address) : 0);
}

static void answer_with_synthetic_address(struct query *query)
{
	struct server *server = query->client.server;
	bool ipv6 = query->question.type == ns_t_aaaa;
	struct address address = synthetic_assign(server, query->question.name, ipv6);

	/* The twins in network.synthetic are IPv4 only. */
	answer(query, ns_r_noerror,
	       ipv6 && (!server->ipv6 || address_is_ipv4(&address)) ? NULL : &address);
}

static void on_resolved(const struct resolution *resolution, void *context)
{
	struct query *query = context;

	query->client.server->lookups--;
	if (resolution->error)
		answer(query, resolution->error == -ENOENT ? ns_r_nxdomain : ns_r_servfail, NULL);
	else
		answer_with_synthetic_address(query);
}

static void on_records(int error, const uint8_t *response, size_t size, void *context)
{
	static uint8_t message[NS_MAXMSG];
	struct query *query = context;

	query->client.server->lookups--;
	--*query->share;
	if (error)
		answer(query, error == -ENOENT ? ns_r_nxdomain : ns_r_servfail, NULL);
	else
		send_answer(query, message,
		            dns_answer_records(&query->question, response, size, message,
		                               query->connection ? sizeof(message) : NS_PACKETSZ));
}

/* Each rule has a share of the lookups, so that names which get no answer starve no other rule's.
 */
static void look_up_records(struct query *query, uint32_t rule)
{
	struct server *server = query->client.server;
	const char *name = query->question.name;
	uint16_t type = query->question.type;

	query->share = &server->record_lookups[rule % RECORD_SHARES];
	/* Where a policy names an upstream proxy, its names are kept from the host's name servers.
	 */
	if ((type != ns_t_srv && type != ns_t_txt) || route_gateway(server->config, name) ||
	    (!server->config->policy.upstream_is_callers &&
	     route_upstream(server->config, dns_service_host(name), 0))) {
		answer(query, ns_r_noerror, NULL);
	} else if (*query->share >= MAX_RECORD_LOOKUPS) {
		client_fail(&query->client, OP_RESOLVE, name, "too many lookups");
		answer(query, ns_r_servfail, NULL);
	} else {
		server->lookups++;
		++*query->share;
		resolver_query(server->resolver, name, type, on_records, query);
	}
}

/*
 * An address is looked up only to tell whether the name exists. Once too many lookups wait, that is
 * left to the connection, so that a client whose names get no answer starves no other.
 */
static void look_up_address(struct query *query)
{
	struct server *server = query->client.server;
	const char *name = query->question.name;

	if (server->lookups >= MAX_LOOKUPS || route_upstream(server->config, name, 0) ||
	    route_gateway(server->config, name)) {
		answer_with_synthetic_address(query);
		return;
	}
	server->lookups++;
	resolver_look_up(server->resolver, name, on_resolved, query);
}

/* A service's SRV record goes with its host's name, unless a rule denies the record's own. */
static struct name_verdict check_name(const struct server *server, const struct question *question,
                                      const char **ret_host)
{
	const struct names *names = &server->config->ruleset.names;
	struct name_verdict verdict = names_check(names, question->name, 0);

	*ret_host = question->name;
	if (question->type != ns_t_srv || verdict.allowed || verdict.rule != BUILTIN_UNLISTED)
		return verdict;
	*ret_host = dns_service_host(question->name);
	return names_check(names, *ret_host, 0);
}

/* Checks and answers a query, which it takes over. Returns false if the message was malformed. */
static bool handle(struct query *query, const uint8_t *message, size_t size)
{
	const char *fault = dns_parse(message, size, &query->question),
		   *name = query->question.name;
	struct server *server = query->client.server;
	bool ipv6 = query->question.type == ns_t_aaaa,
	     wants_address = ipv6 || query->question.type == ns_t_a;
	struct name_verdict verdict;
	const char *host;

	if (fault) {
		client_fail(&query->client, OP_RESOLVE, name, fault);
		answer(query, query->question.type ? ns_r_nxdomain : ns_r_formerr, NULL);
		return false;
	}
	/* By RFC 6761 these names mean loopback, and no server is to be asked. */
	if (streq(name, "localhost") || endswith(name, ".localhost")) {
		struct address loopback = {.low = ipv6 ? 1 : IPV4_MAPPED | INADDR_LOOPBACK};

		answer(query, ns_r_noerror, wants_address ? &loopback : NULL);
		return true;
	}

	verdict = check_name(server, &query->question, &host);
	if (!verdict.allowed && wants_address &&
	    ask_covers_lookup(&query->client, name, verdict.rule))
		answer_with_synthetic_address(query);
	else if (!verdict.allowed &&
	         client_refuse(&query->client, (struct report_details){.op = OP_RESOLVE,
	                                                               .rule = verdict.rule,
	                                                               .host = host}))
		answer(query, ns_r_nxdomain, NULL);
	else if (!*name)
		answer(query, ns_r_noerror, NULL);
	else if (wants_address)
		look_up_address(query);
	else
		look_up_records(query, verdict.rule);
	return true;
}

void stub_receive(int fd, short events, void *server)
{
	for (int i = 0; i < RECEIVE_BATCH; i++) {
		_cleanup_free_ struct query *query = xcalloc(1, sizeof(*query));
		uint8_t message[MAX_QUERY];
		struct endpoint from;
		ssize_t size;

		query->listener = fd;
		query->from_size = sizeof(query->from);
		size = recvfrom(fd, message, sizeof(message), 0, &query->from.any,
		                &query->from_size);
		if (size < 0 || !endpoint_from_socket(&query->from.any, &from))
			return;
		query->client = (struct client){
			.server = server, .port = from.port, .protocol = IPPROTO_UDP};
		handle(TAKE_PTR(query), message, size);
	}
}

static void connection_close(struct dns_connection *connection, const char *why)
{
	if (why)
		client_fail(&connection->client, OP_RESOLVE, NULL, why);
	bufferevent_free(TAKE_PTR(connection->buffer));
	connection_unref(connection);
}

static void on_data(struct bufferevent *buffer, void *context)
{
	struct evbuffer *input = bufferevent_get_input(buffer);
	struct dns_connection *connection = context;
	uint8_t message[2 + MAX_QUERY];

	while (evbuffer_copyout(input, message, 2) == 2) {
		size_t size = message[0] << 8 | message[1];
		struct query *query;

		if (size > MAX_QUERY ||
		    evbuffer_get_length(bufferevent_get_output(buffer)) > MAX_UNREAD_ANSWERS) {
			connection_close(connection, size > MAX_QUERY ? "DNS query too long"
			                                              : "DNS answers left unread");
			return;
		}
		if (evbuffer_get_length(input) < 2 + size)
			return;
		evbuffer_remove(input, message, 2 + size);
		query = xcalloc(1, sizeof(*query));
		query->client = connection->client;
		query->connection = connection;
		connection->references++;
		if (!handle(query, message + 2, size)) {
			connection_close(connection, NULL);
			return;
		}
	}
}

static void on_written(struct bufferevent *buffer, void *context)
{
	struct dns_connection *connection = context;

	if (connection->finished && connection->references == 1 &&
	    !evbuffer_get_length(bufferevent_get_output(buffer)))
		connection_close(connection, NULL);
}

static void on_event(struct bufferevent *buffer, short events, void *context)
{
	struct dns_connection *connection = context;

	if (evbuffer_get_length(bufferevent_get_input(buffer))) {
		connection_close(connection, "truncated DNS query");
	} else if ((events & BEV_EVENT_READING) && !(events & BEV_EVENT_ERROR)) {
		connection->finished = true;
		on_written(buffer, connection);
	} else {
		connection_close(connection, NULL);
	}
}

void stub_serve_stream(const struct client *client, int fd)
{
	static const struct timeval timeout = {.tv_sec = IDLE_SECONDS};
	struct dns_connection *connection = xcalloc(1, sizeof(*connection));

	*connection = (struct dns_connection){
		.client = *client,
		.buffer = must(
			bufferevent_socket_new(client->server->base, fd, BEV_OPT_CLOSE_ON_FREE)),
		.references = 1,
	};
	bufferevent_setcb(connection->buffer, on_data, on_written, on_event, connection);
	bufferevent_set_timeouts(connection->buffer, &timeout, &timeout);
	bufferevent_enable(connection->buffer, EV_READ);
}
