// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * Dialling is a chain of callbacks on one struct dialing: resolve the name, drop the addresses that
 * the policy refuses, and try the rest in turn. With an upstream proxy, it is that proxy's name
 * that is resolved and dialled, and a CONNECT request then asks it for the real name. Every chain
 * ends in finish(), which calls the caller back.
 */

#include "proxy/core/dial.h"

#include "policy/resolve/decide.h"
#include "proxy/core/route.h"
#include "proxy/http/http.h"
#include <resolv.h>

#define MAX_TUNNEL_ANSWER 8192

struct dialing {
	struct client client;
	char name[HOST_SIZE];
	uint16_t port;
	struct name_verdict verdict;
	dialed_fn *done;
	void *context;

	const struct upstream *upstream; /* NULL to connect directly */
	bool needs_no_tunnel;
	bool is_gateway;              /* the user has named this server, so it may be on the host */
	struct resolution resolution; /* of the name, or of the upstream proxy */
	size_t next;
	int fd;
	time_t deadline;
	struct http_reader answer; /* of the upstream proxy */
	struct evbuffer *input;    /* the answer's unfinished line */
	size_t answer_size;
};

static void finish(struct dialing *dialing, bool connected)
{
	if (!connected)
		closep(&dialing->fd);
	dialing->done(dialing->fd, dialing->context);
	http_reader_reset(&dialing->answer);
	evbuffer_freep(&dialing->input);
	free(dialing);
}

/* Reports that the policy allowed the connection, even if it then failed, and finishes. */
static void report_allowed(struct dialing *dialing, const char *failure)
{
	const struct address *address = dialing->next && !dialing->upstream
	                                        ? &dialing->resolution.addresses[dialing->next - 1]
	                                        : NULL;

	if (dialing->verdict.allowed)
		client_report(&dialing->client, VERDICT_ALLOW,
		              (struct report_details){.op = OP_CONNECT,
		                                      .rule = dialing->verdict.rule,
		                                      .host = dialing->name,
		                                      .detail = failure,
		                                      .address = address,
		                                      .port = dialing->port});
	finish(dialing, !failure);
}

static void give_up(struct dialing *dialing, const char *why)
{
	client_report(&dialing->client, VERDICT_DENY,
	              (struct report_details){.op = OP_CONNECT,
	                                      .rule = BUILTIN_PROXY,
	                                      .host = dialing->name,
	                                      .detail = why,
	                                      .port = dialing->port});
	finish(dialing, false);
}

static void wait_for(struct dialing *dialing, short events, time_t seconds,
                     event_callback_fn callback)
{
	if (event_base_once(dialing->client.server->base, dialing->fd, events, callback, dialing,
	                    &(struct timeval){.tv_sec = seconds}) < 0)
		give_up(dialing, "out of memory");
}

static void resolve(struct dialing *dialing);

/*
 * Outside the sandbox, ssh and database clients ignore https_proxy, and a proxy that serves only
 * the web refuses their ports. So if the caller's proxy refuses such a port, it is dialled
 * directly.
 */
static bool may_go_direct(const struct dialing *dialing)
{
	return dialing->client.server->config->policy.upstream_is_callers && dialing->port != 80 &&
	       dialing->port != 443;
}

static void upstream_failed(struct dialing *dialing, const char *why)
{
	if (!may_go_direct(dialing)) {
		give_up(dialing, why);
		return;
	}
	dialing->upstream = NULL;
	dialing->next = 0;
	dialing->resolution = (struct resolution){};
	resolve(dialing);
}

/* Reads byte by byte, because what follows the answer's head belongs to the client. */
static void on_tunnel_answer(int fd, short events, void *context)
{
	struct dialing *dialing = context;
	_cleanup_free_ char *why = NULL;
	enum http_step step = HTTP_MORE;
	ssize_t got = 0;
	char byte;

	while (step == HTTP_MORE && dialing->answer_size < MAX_TUNNEL_ANSWER &&
	       (got = recv(fd, &byte, 1, 0)) == 1) {
		dialing->answer_size++;
		buffer_add(dialing->input, &byte, 1);
		step = http_read(&dialing->answer, dialing->input, NULL);
	}
	if (step == HTTP_HEAD && dialing->answer.head.status / 100 == 2) {
		report_allowed(dialing, NULL);
	} else if (step == HTTP_HEAD) {
		why = xformat("the upstream proxy answered %u", dialing->answer.head.status);
		upstream_failed(dialing, why);
	} else if (got >= 0 || errno != EAGAIN) {
		upstream_failed(dialing, "bad answer from the upstream proxy");
	} else if (time(NULL) >= dialing->deadline) {
		give_up(dialing, "no answer from the upstream proxy");
	} else {
		wait_for(dialing, EV_READ, 1, on_tunnel_answer);
	}
}

char *upstream_authorization(const struct upstream *upstream)
{
	char encoded[2 * sizeof(upstream->credentials)];

	if (!*upstream->credentials ||
	    b64_ntop((const unsigned char *)upstream->credentials, strlen(upstream->credentials),
	             encoded, sizeof(encoded)) <= 0)
		return NULL;
	return xformat("Basic %s", encoded);
}

char *tunnel_request(const struct upstream *upstream, const char *name, uint16_t port)
{
	_cleanup_(secret_freep) char *login = upstream_authorization(upstream);

	return xformat("CONNECT %s:%u HTTP/1.1\r\nHost: %s:%u\r\n%s%s%s\r\n", name, port, name,
	               port, login ? "Proxy-Authorization: " : "", login ?: "",
	               login ? "\r\n" : "");
}

static void open_tunnel(struct dialing *dialing)
{
	_cleanup_free_ char *request =
		tunnel_request(dialing->upstream, dialing->name, dialing->port);

	/* The request is far smaller than any socket's buffer, so one send() takes it all. */
	if (send(dialing->fd, request, strlen(request), 0) != (ssize_t)strlen(request)) {
		give_up(dialing, "cannot reach the upstream proxy");
		return;
	}
	dialing->input = must(evbuffer_new());
	dialing->answer = (struct http_reader){.response = true, .head_only = true};
	dialing->deadline = time(NULL) + CONNECT_SECONDS;
	wait_for(dialing, EV_READ, 1, on_tunnel_answer);
}

static void try_next(struct dialing *dialing, int error);

static void on_connected(int fd, short events, void *context)
{
	struct dialing *dialing = context;
	socklen_t size = sizeof(int);
	int error = ETIMEDOUT;

	if (events & EV_WRITE)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
	if (error)
		try_next(dialing, error);
	else if (dialing->upstream && !dialing->needs_no_tunnel)
		open_tunnel(dialing);
	else
		report_allowed(dialing, NULL);
}

/* Connects to the next address. `error` is why the previous one failed, or 0. */
static void try_next(struct dialing *dialing, int error)
{
	const struct resolution *resolution = &dialing->resolution;
	uint16_t port = dialing->upstream ? dialing->upstream->port : dialing->port;

	while (dialing->next < resolution->count) {
		struct endpoint endpoint = {.address = resolution->addresses[dialing->next++],
		                            .port = port};
		union socket_address address;
		socklen_t size = endpoint_to_socket(&endpoint, &address);

		closep(&dialing->fd);
		dialing->fd = socket(address.any.sa_family,
		                     SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (dialing->fd >= 0 &&
		    (connect(dialing->fd, &address.any, size) == 0 || errno == EINPROGRESS)) {
			wait_for(dialing, EV_WRITE,
			         dialing->next < resolution->count ? NEXT_ADDRESS_SECONDS
			                                           : CONNECT_SECONDS,
			         on_connected);
			return;
		}
		error = errno;
	}
	if (error == EMFILE || error == ENFILE)
		give_up(dialing, "out of descriptors");
	else if (dialing->upstream)
		give_up(dialing, "cannot reach the upstream proxy");
	else
		report_allowed(dialing, error ? strerror(error) : "the name does not resolve");
}

/*
 * Whether this proxy is itself in a sandbox, where names resolve to an outer proxy's synthetic
 * addresses. Connecting a UDP socket sends nothing, and 192.0.2.1 is reserved for examples.
 */
static bool is_behind_proxy(void)
{
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct endpoint endpoint = {.address.low = IPV4_MAPPED | 0xc0000201, .port = DNS_PORT};
	union socket_address address;
	socklen_t size = endpoint_to_socket(&endpoint, &address);

	return fd >= 0 && connect(fd, &address.any, size) == 0 &&
	       getsockname(fd, &address.any, &size) == 0 &&
	       endpoint_from_socket(&address.any, &endpoint) &&
	       address_is_loopback(&endpoint.address);
}

static struct decision check_address(const struct dialing *dialing, const struct endpoint *endpoint,
                                     const addresses *own)
{
	const struct proxy_config *config = dialing->client.server->config;
	struct name_verdict verdict = dialing->verdict;
	struct decision decision;

	verdict.exact |= route_lists_private(config, endpoint);
	decision = decide_resolved(&config->ruleset, &verdict, endpoint, own);
	decision.allowed |= dialing->is_gateway && decision.rule == BUILTIN_ADDRESS;
	return decision;
}

/*
 * Keeps those of the name's addresses that the policy allows. Returns false if the connection is
 * refused. The very addresses that are checked here are dialled, so DNS rebinding gains nothing.
 */
static bool keep_allowed(struct dialing *dialing, const struct resolution *found,
                         const addresses *own)
{
	struct report_details refusal = {
		.op = OP_CONNECT, .host = dialing->name, .port = dialing->port};
	struct resolution *kept = &dialing->resolution, tolerated = {};

	for (size_t i = 0; i < found->count; i++) {
		struct endpoint endpoint = {.address = found->addresses[i], .port = dialing->port};
		struct decision decision = check_address(dialing, &endpoint, own);

		/* An outer proxy checks what the name really leads to. */
		if (decision.allowed ||
		    (decision.rule == BUILTIN_ADDRESS && address_is_synthetic(&endpoint.address) &&
		     is_behind_proxy())) {
			kept->addresses[kept->count++] = endpoint.address;
			continue;
		}
		/* `learn` tolerates a private or local address, but still obeys network.deny. */
		if (decision.rule == BUILTIN_ADDRESS ||
		    dialing->client.server->config->policy.mode == MODE_AUDIT)
			tolerated.addresses[tolerated.count++] = endpoint.address;
		if (!refusal.address) {
			refusal.address = &found->addresses[i];
			refusal.rule = decision.rule;
		}
	}
	if (kept->count || !refusal.address)
		return true;
	*kept = tolerated;
	dialing->verdict.allowed = false;
	return !client_refuse(&dialing->client, refusal);
}

static void on_resolved(const struct resolution *resolution, void *context)
{
	struct dialing *dialing = context;
	addresses own = {};
	int r = dialing->upstream ? 0 : addresses_of_host(&own);

	if (dialing->upstream)
		dialing->resolution = *resolution;
	if (r < 0)
		give_up(dialing, r == -EMFILE || r == -ENFILE ? "out of descriptors"
		                                              : "cannot list the host's addresses");
	else if (dialing->upstream || keep_allowed(dialing, resolution, &own))
		try_next(dialing, 0);
	else
		finish(dialing, false);
	free(own.items);
}

/* The sandbox's resolver has completed its names already, but nothing has completed the user's. */
static void resolve(struct dialing *dialing)
{
	const struct server *server = dialing->client.server;

	resolver_look_up(dialing->upstream || dialing->is_gateway ? server->searching_resolver
	                                                          : server->resolver,
	                 dialing->upstream ? dialing->upstream->host : dialing->name, on_resolved,
	                 dialing);
}

static void start(const char *name, struct dialing wanted)
{
	const struct proxy_config *config = wanted.client.server->config;
	const struct gateway *gateway = route_gateway(config, name);
	struct dialing *dialing = xcalloc(1, sizeof(*dialing));

	*dialing = wanted;
	dialing->fd = -EBADF;
	dialing->is_gateway = gateway;
	dialing->port = gateway ? gateway->port : wanted.port;
	snprintf(dialing->name, sizeof(dialing->name), "%s", gateway ? gateway->host : name);
	dialing->upstream = route_upstream(config, dialing->name, dialing->port);
	if (gateway) {
		struct name_verdict real =
			names_check(&config->ruleset.names, gateway->host, gateway->port);

		if (!real.allowed && real.rule >= RULE_FIRST) {
			give_up(dialing, "network.deny lists the gateway");
			return;
		}
	}
	resolve(dialing);
}

void dial(const struct client *client, const char *name, uint16_t port, struct name_verdict verdict,
          dialed_fn *done, void *context)
{
	start(name, (struct dialing){.client = *client,
	                             .port = port,
	                             .verdict = verdict,
	                             .done = done,
	                             .context = context});
}

void dial_upstream(const struct client *client, const char *name, struct name_verdict verdict,
                   dialed_fn *done, void *context)
{
	start(name, (struct dialing){.client = *client,
	                             .port = 80,
	                             .verdict = verdict,
	                             .done = done,
	                             .context = context,
	                             .needs_no_tunnel = true});
}
