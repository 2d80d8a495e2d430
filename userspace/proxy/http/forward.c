// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/http/forward.h"

#include "proxy/core/dial.h"
#include "proxy/core/route.h"

struct forwarding {
	struct tls_pair *pair;
	int fd;
	uint8_t *first;
	size_t size;
};

static void on_dialed(int fd, void *context)
{
	_cleanup_free_ struct forwarding *forwarding = context;
	_cleanup_free_ uint8_t *first = forwarding->first;
	struct tls_pair *pair = forwarding->pair;
	struct server *server = pair->client.server;

	server->tls_streams_reserved -= 2;
	if (fd < 0) {
		socket_reset(&forwarding->fd);
		tls_pair_close(pair, false);
		return;
	}
	pair->server_side = tls_stream_new(server, fd, NULL, NULL, 0, NULL, NULL);
	pair->sandbox_side =
		tls_stream_new(server, forwarding->fd, NULL, first, forwarding->size, NULL, NULL);
	http1_serve(pair);
}

void forward_connection(const struct client *client, int fd, const char *name,
                        struct name_verdict verdict, const uint8_t *first, size_t size)
{
	struct tls_pair *pair = tls_pair_new(client, name, 80, verdict);
	struct forwarding *forwarding;

	if (!pair) {
		client_fail(client, OP_CONNECT, name, "too many connections to the upstream proxy");
		socket_reset(&fd);
		return;
	}
	pair->upstream = route_upstream(client->server->config, name, 80);
	assert(pair->upstream);
	forwarding = xcalloc(1, sizeof(*forwarding));
	*forwarding = (struct forwarding){.pair = pair,
	                                  .fd = fd,
	                                  .first = memcpy(xcalloc(size, 1), first, size),
	                                  .size = size};
	dial_upstream(client, name, verdict, on_dialed, forwarding);
}

void forward_address_request(const struct upstream *upstream, const char *host,
                             struct http_head *request)
{
	_cleanup_(secret_freep) char *authorization = upstream_authorization(upstream);

	replace(&request->target,
	        xformat("http://%s%s", host, request->target[0] == '/' ? request->target : ""));
	http_set(request, "Host", host, false);
	http_remove(request, "proxy-authorization");
	if (authorization)
		http_set(request, "Proxy-Authorization", authorization, true);
}

char *forward_find_error(const struct upstream *upstream, const struct http_head *response)
{
	const char *code, *status;
	bool is_own = http_find(response, "x-squid-error", &code) ||
	              (http_find(response, "proxy-status", &status) && strstr(status, "error="));

	if (response->status != 407 && !(is_own && *upstream->credentials))
		return NULL;
	return xformat("the upstream proxy answered %u%s%.*s", response->status, code ? ", " : "",
	               (int)strspn(code ?: "", "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"), code ?: "");
}
