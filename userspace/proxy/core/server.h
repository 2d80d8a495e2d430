/* SPDX-License-Identifier: GPL-2.0-only */
/* The state that all parts of cordon-proxy share. It has no log: it speaks only in reports. */
#pragma once

#include "proxy/core/config.h"
#include "proxy/core/control.h"
#include "proxy/core/proxy.h"
#include <assert.h>
#include <event2/event.h>

#define MAX_CONNECTIONS 16384
#define MAX_LOOKUPS 1024           /* that wait for the host's name servers at once */
#define MAX_RECORD_LOOKUPS 64      /* those of them for SRV or TXT, in each share */
#define RECORD_SHARES 16           /* a name's share goes by the rule that allows it */
#define MAX_SNIFF_BYTES (32 << 10) /* of a TLS ClientHello or an HTTP request */
#define SNIFF_SECONDS 10           /* from the first sniffed byte to the last */
#define CONNECT_SECONDS 30
#define NEXT_ADDRESS_SECONDS 3 /* for an address that is not a name's last */
#define KEEPALIVE_SECONDS 30   /* NAT may forget a connection after a minute of silence */
#define DNS_PORT 53

struct listener {
	int fd;
	bool udp;
	struct event *readable;
};

struct server {
	const struct proxy_config *config;
	struct authority *authority; /* NULL if there are no credentials */
	synthetic_name_table *synthetic_names;
	int reports, control;

	struct event_base *base;
	VEC(struct listener) listeners;
	struct resolver *resolver;
	struct resolver *searching_resolver; /* for the upstream proxy and gateways */
	struct helper_client *helper;        /* NULL if no secret needs it */
	struct renewal *renewals;            /* one for each credential, made at the first need */
	struct refresh *refreshes[MAX_CREDENTIALS]; /* those of OAuth that are under way */
	bool ipv6, ending;
	bool ends_with_refresh; /* only a refresh keeps it from ending */
	int spare;              /* a descriptor to give up when there are no more */
	size_t connections, lookups, record_lookups[RECORD_SHARES], ssh_clients;
	struct ssl_ctx_st *tls;
	/* The open TLS streams, and those that accepted connections will yet open. */
	size_t tls_streams, tls_streams_reserved;
	/* The memory that HTTP/2 streams hold: for bodies, and for heads, trailers and refs. */
	size_t body_bytes, header_bytes;
	size_t held_bytes; /* of bodies that exchanges inspect or keep */
	uint64_t lost;
};

/* Makes the event loop, and watches `listeners` and server->control. Reads from none of them. */
int server_init(struct server *server, const int *listeners, size_t count);

/* Runs the event loop until cordon ends the proxy, or a replaced proxy has no connection left. */
void server_run(struct server *server);

/* The sandbox's end of a connection or a query, as reports describe it. */
struct client {
	struct server *server;
	uint16_t port;
	uint8_t protocol;
	bool was_asked_about; /* cordon has handed the connection back; see ask.h */
};

/* What a report says besides its client and its verdict. Any pointer may be NULL. */
struct report_details {
	enum op op;
	uint32_t rule;
	const char *host, *detail;
	const struct address *address;
	uint16_t port;
	const char *method, *target, *credential; /* the target's query is not reported */
};

/* Sends a report to cordon. If the socket is full, the next report counts this one as lost. */
void client_report(const struct client *client, enum verdict verdict,
                   struct report_details details);

/* Reports a refusal by the policy. Returns false in audit mode, when the client is to carry on. */
bool client_refuse(const struct client *client, struct report_details details);

/* Reports bad input or a limit that was hit. These end a connection in every mode. */
void client_fail(const struct client *client, enum op op, const char *host, const char *why);

/* Closes a TCP socket so that its peer sees a failure, not an end. */
void socket_reset(int *fd);

/* Turns Nagle's delay off, and has the kernel probe an idle connection after `idle_seconds`. */
void socket_tune(int fd, int idle_seconds);

/*
 * Accepts a connection, or returns a negative errno. If no descriptor is left for it, the
 * connection is reset and reported. `ret_peer` may be NULL.
 */
int server_accept(struct server *server, int listener, struct endpoint *ret_peer);

/* Counts one connection less. A proxy that is ending exits with the last. */
void server_connection_ended(struct server *server);

/* Does as server_connection_ended() for a credential's OAuth refresh. */
void server_refresh_ended(struct server *server, size_t credential);

/* synthetic.c: returns the synthetic address for a name, and records the name in the table. */
struct address synthetic_assign(struct server *server, const char *name, bool ipv6);

/* stub.c: answers the DNS queries that wait on a UDP listener. This is a libevent callback. */
void stub_receive(int fd, short events, void *server);

/* stub.c: answers the DNS queries on a TCP connection. Takes `fd` over. */
void stub_serve_stream(const struct client *client, int fd);

/* connection.c: serves a connection to a name. Takes `fd` over. */
void connection_open(const struct client *client, int fd, const struct endpoint *destination);

/* resolver.c asks the host's name servers. */

#define MAX_ADDRESSES 16

struct resolution {
	int error; /* 0, -ENOENT if there is no such name, or -EIO */
	size_t count;
	struct address addresses[MAX_ADDRESSES]; /* IPv4 first */
};

typedef void resolved_fn(const struct resolution *resolution, void *context);

/*
 * Makes a resolver, which reads /etc/resolv.conf at its first lookup and after each change. Unless
 * it `searches` that file's domains, it only ever asks for the exact name.
 */
struct resolver *resolver_new(struct event_base *base, bool searches);

/* Looks a name up, and calls `done` exactly once, perhaps before it returns. */
void resolver_look_up(struct resolver *resolver, const char *name, resolved_fn *done,
                      void *context);

/* `error` is as in struct resolution. Without one, `message` is the server's whole answer. */
typedef void answered_fn(int error, const uint8_t *message, size_t size, void *context);

/* Does as resolver_look_up() for records of another type. */
void resolver_query(struct resolver *resolver, const char *name, uint16_t type, answered_fn *done,
                    void *context);
