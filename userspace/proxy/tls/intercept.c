// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The client's ClientHello has been read, but not answered. The proxy first dials the real server,
 * offers it the client's versions of HTTP, and verifies its certificate. Only then does it answer
 * the client, with a certificate from the run's CA and the one version that the server has chosen.
 *
 * If the server cannot be reached or trusted, the client's handshake is completed all the same, so
 * that its request can get a 502 that says why.
 */

#include "proxy/tls/intercept.h"

#include "proxy/core/dial.h"
#include "proxy/core/route.h"
#include "proxy/tls/authority.h"
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* The state of a pair until both of its handshakes are over. */
struct handshakes {
	struct tls_pair *pair;
	int fd;
	uint8_t *hello;
	size_t size;
	bool offers_http1, offers_http2;
	bool http2;
};

static int choose_protocol(SSL *tls, const uint8_t **ret, uint8_t *ret_size, const uint8_t *offered,
                           unsigned size, void *unused)
{
	const uint8_t *wanted = SSL_get_app_data(tls);

	return SSL_select_next_proto((uint8_t **)ret, ret_size, wanted, wanted[0] + 1, offered,
	                             size) == OPENSSL_NPN_NEGOTIATED
	               ? SSL_TLSEXT_ERR_OK
	               : SSL_TLSEXT_ERR_NOACK;
}

static void load_roots(X509_STORE *store, const struct secrets *secrets)
{
	BIO *text = must(BIO_new_mem_buf(secrets->roots, -1));

	/* A certificate that OpenSSL cannot read must not hide those after it. */
	while (!BIO_eof(text)) {
		X509 *root = PEM_read_bio_X509_AUX(text, NULL, NULL, NULL);

		if (root)
			X509_STORE_add_cert(store, root);
		X509_free(root);
	}
	BIO_free(text);
	/* A company may hand out only its intermediate CA, which curl accepts as an anchor too. */
	X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
	X509_STORE_load_path(store, secrets->root_directories);
	ERR_clear_error();
}

/* Makes a TLS session. The context is made at the first need, as reading the roots is slow. */
static SSL *new_session(struct server *server)
{
	if (!server->tls) {
		server->tls = must(SSL_CTX_new(TLS_method()));
		SSL_CTX_set_min_proto_version(server->tls, TLS1_2_VERSION);
		SSL_CTX_set_options(server->tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
		SSL_CTX_set_session_cache_mode(server->tls, SSL_SESS_CACHE_OFF);
		SSL_CTX_set_num_tickets(server->tls, 0);
		SSL_CTX_set_security_level(server->tls, 2);
		SSL_CTX_set_alpn_select_cb(server->tls, choose_protocol, NULL);
		load_roots(SSL_CTX_get_cert_store(server->tls), server->config->secrets);
	}
	return must(SSL_new(server->tls));
}

void tls_pair_set_callback(struct tls_pair *pair, tls_stream_changed_fn *changed, void *owner)
{
	pair->sandbox_side->changed = changed;
	pair->sandbox_side->owner = owner;
	if (pair->server_side) {
		pair->server_side->changed = changed;
		pair->server_side->owner = owner;
	}
	changed(owner);
}

void tls_pair_close(struct tls_pair *pair, bool cleanly)
{
	tls_stream_close(pair->server_side, cleanly);
	tls_stream_close(pair->sandbox_side, cleanly);
	server_connection_ended(pair->client.server);
	free(pair->failure);
	free(pair);
}

/* Frees the state, and returns its pair. */
static struct tls_pair *handshakes_free(struct handshakes *handshakes)
{
	struct tls_pair *pair = handshakes->pair;

	socket_reset(&handshakes->fd);
	free(handshakes->hello);
	free(handshakes);
	return pair;
}

static void on_client(void *context)
{
	struct handshakes *handshakes = context;
	struct tls_pair *pair = handshakes->pair;
	_cleanup_free_ char *why = NULL;

	if (pair->sandbox_side->established) {
		void (*serve)(struct tls_pair *) = handshakes->http2 ? http2_serve : http1_serve;

		serve(handshakes_free(handshakes));
	} else if (pair->sandbox_side->ended) {
		if (pair->sandbox_side->failure) {
			why = xformat("TLS with the client failed: %s",
			              pair->sandbox_side->failure);
			client_fail(&pair->client, OP_REQUEST, pair->name, why);
		}
		tls_pair_close(handshakes_free(handshakes), false);
	}
}

/* Answers the ClientHello, even if there is no server, since the client is to be told why. */
static void start_client_handshake(struct handshakes *handshakes)
{
	struct tls_pair *pair = handshakes->pair;
	SSL *tls = new_session(pair->client.server);

	assert(pair->client.server->tls_streams_reserved);
	pair->client.server->tls_streams_reserved--;
	if (!pair->server_side)
		handshakes->http2 = !handshakes->offers_http1;
	if (!authority_certify(pair->client.server->authority, pair->name, tls)) {
		ERR_clear_error();
		SSL_free(tls);
		client_fail(&pair->client, OP_CONNECT, pair->name, "cannot make a certificate");
		tls_pair_close(handshakes_free(handshakes), false);
		return;
	}
	SSL_set_app_data(tls, handshakes->http2 ? ALPN_HTTP2 : ALPN_HTTP1);
	SSL_set_accept_state(tls);
	pair->sandbox_side =
		tls_stream_new(pair->client.server, TAKE_FD(handshakes->fd), tls, handshakes->hello,
	                       handshakes->size, on_client, handshakes);
}

static void on_server(void *context)
{
	struct handshakes *handshakes = context;
	struct tls_pair *pair = handshakes->pair;
	struct tls_stream *server_side = pair->server_side;
	const uint8_t *protocol = NULL;
	unsigned size = 0;

	if (pair->sandbox_side || (!server_side->established && !server_side->ended))
		return;
	if (server_side->tls)
		SSL_get0_alpn_selected(server_side->tls, &protocol, &size);
	handshakes->http2 = size == 2 && !memcmp(protocol, "h2", 2);

	if (server_side->tls && SSL_get_verify_result(server_side->tls) != X509_V_OK)
		pair->failure = xformat("the server's certificate is not trusted: %s",
		                        server_side->failure ?: "it cannot be verified");
	else if (!server_side->established ||
	         (server_side->tls && !SSL_get0_peer_certificate(server_side->tls)))
		pair->failure = xformat("TLS with the server failed: %s",
		                        server_side->failure ?: "it closed the connection");
	else if (handshakes->http2 ? !handshakes->offers_http2 : !handshakes->offers_http1)
		pair->failure = xstrdup("the client and the server share no version of HTTP");
	if (pair->failure)
		tls_stream_close(TAKE_PTR(pair->server_side), false);
	start_client_handshake(handshakes);
}

struct tls_stream *tls_connect(struct server *server, int fd, const char *name,
                               const char *protocols, tls_stream_changed_fn *changed, void *owner)
{
	SSL *tls = new_session(server);
	struct address address;

	SSL_set_connect_state(tls);
	SSL_set_verify(tls, SSL_VERIFY_PEER, NULL);
	SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
	                               X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	if (fd >= 0 && SSL_set1_host(tls, name) &&
	    (address_parse(name, &address) || SSL_set_tlsext_host_name(tls, name)) &&
	    SSL_set_alpn_protos(tls, (const uint8_t *)protocols, strlen(protocols)) == 0)
		return tls_stream_new(server, fd, tls, NULL, 0, changed, owner);
	closep(&fd);
	SSL_free(tls);
	return NULL;
}

static void on_dialed(int fd, void *context)
{
	struct handshakes *handshakes = context;
	struct tls_pair *pair = handshakes->pair;
	struct server *server = pair->client.server;
	const struct gateway *gateway = route_gateway(server->config, pair->name);
	_cleanup_free_ char *protocols = xformat("%s%s", handshakes->offers_http2 ? ALPN_HTTP2 : "",
	                                         handshakes->offers_http1 ? ALPN_HTTP1 : "");

	assert(server->tls_streams_reserved);
	server->tls_streams_reserved--;
	if (fd >= 0 && gateway && gateway->is_plain)
		pair->server_side =
			tls_stream_new(server, fd, NULL, NULL, 0, on_server, handshakes);
	else
		pair->server_side = tls_connect(server, fd, gateway ? gateway->host : pair->name,
		                                protocols, on_server, handshakes);
	if (pair->server_side)
		return;
	pair->failure = xstrdup("cannot connect to the server");
	start_client_handshake(handshakes);
}

struct tls_pair *tls_pair_new(const struct client *client, const char *name, uint16_t port,
                              struct name_verdict verdict)
{
	struct server *server = client->server;
	struct tls_pair *pair;

	if (server->tls_streams + server->tls_streams_reserved >= MAX_TLS_STREAMS)
		return NULL;
	pair = xcalloc(1, sizeof(*pair));
	*pair = (struct tls_pair){.client = *client, .port = port, .verdict = verdict};
	snprintf(pair->name, sizeof(pair->name), "%s", name);
	server->connections++;
	server->tls_streams_reserved += 2;
	return pair;
}

void intercept(const struct client *client, int fd, uint16_t port, const struct sniffed *sniffed,
               const uint8_t *hello, size_t size)
{
	struct server *server = client->server;
	struct name_verdict verdict =
		names_check(&server->config->ruleset.names, sniffed->host, port);
	struct tls_pair *pair =
		server->config->secrets ? tls_pair_new(client, sniffed->host, port, verdict) : NULL;
	struct handshakes *handshakes;

	if (!pair) {
		client_fail(client, OP_CONNECT, sniffed->host,
		            server->config->secrets ? "too many connections to credentials' hosts"
		                                    : "the proxy was given no secrets");
		socket_reset(&fd);
		return;
	}
	handshakes = xcalloc(1, sizeof(*handshakes));
	*handshakes = (struct handshakes){
		.pair = pair,
		.fd = fd,
		.hello = memcpy(xcalloc(size, 1), hello, size),
		.size = size,
		.offers_http1 = sniffed->offers_http1 || !sniffed->offers_http2,
		.offers_http2 = sniffed->offers_http2,
	};
	dial(client, pair->name, port, pair->verdict, on_dialed, handshakes);
}
