// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asks the host's name servers, with c-ares. Like the C library, that reads /etc/hosts first, tries
 * the servers in their order, and goes over to TCP for a long answer.
 */

#include "proxy/core/server.h"

#include "base/text.h"
#define CARES_NO_DEPRECATED /* the newer calls are not in Debian 12 */
#include <ares.h>
#include <arpa/nameser.h>
#include <sys/stat.h>

#define RESOLV_CONF "/etc/resolv.conf"

/* The next server gets its turn well before a client in the sandbox gives up. */
#define SERVER_TIMEOUT_MS 2000
#define ROUNDS 2

/*
 * The cache lasts long enough for the connection that follows a lookup, and too briefly to outlast
 * any real record.
 */
#define CACHE_SECONDS 5
#define CACHE_SIZE 64

struct cache_entry {
	char name[HOST_SIZE];
	time_t until;
	struct resolution resolution;
};

struct resolver {
	struct event_base *base;
	bool searches;
	ares_channel channel;
	struct timespec configured; /* when resolv.conf was last changed */
	VEC(struct event *) sockets;
	struct event *timer;
	unsigned depth; /* of calls into c-ares, whose callbacks may start other lookups */
	struct cache_entry cache[CACHE_SIZE];
};

/* A lookup of addresses has `resolved`, and one of other records has `type` and `answered`. */
struct lookup {
	struct resolver *resolver;
	char name[HOST_SIZE];
	uint16_t type;
	resolved_fn *resolved;
	answered_fn *answered;
	void *context;
};

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec;
}

static void set_timer(struct resolver *resolver)
{
	struct timeval left;

	if (ares_timeout(resolver->channel, NULL, &left))
		event_add(resolver->timer, &left);
}

static void on_ready(int fd, short events, void *context)
{
	struct resolver *resolver = context;

	resolver->depth++;
	ares_process_fd(resolver->channel, events & EV_READ ? fd : ARES_SOCKET_BAD,
	                events & EV_WRITE ? fd : ARES_SOCKET_BAD);
	resolver->depth--;
	set_timer(resolver);
}

static void watch_socket(void *context, ares_socket_t fd, int readable, int writable)
{
	struct resolver *resolver = context;
	short events = (short)((readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
	struct event *old = NULL;

	for_each(event, &resolver->sockets)
		if (event_get_fd(*event) == fd)
			old = *event;
	if (old) {
		vec_remove(&resolver->sockets, old);
		event_free(old);
	}
	if (events)
		event_add(vec_push(&resolver->sockets,
		                   must(event_new(resolver->base, fd, (short)(events | EV_PERSIST),
		                                  on_ready, resolver))),
		          NULL);
}

struct resolver *resolver_new(struct event_base *base, bool searches)
{
	struct resolver *resolver = xcalloc(1, sizeof(*resolver));

	resolver->base = base;
	resolver->searches = searches;
	resolver->timer = must(evtimer_new(base, on_ready, resolver));
	return resolver;
}

/* Reads resolv.conf again if it has changed. */
static void configure(struct resolver *resolver)
{
	struct ares_options options = {.flags = ARES_FLAG_EDNS,
	                               .timeout = SERVER_TIMEOUT_MS,
	                               .tries = ROUNDS,
	                               .lookups = "fb",
	                               .ednspsz = 1232,
	                               .sock_state_cb = watch_socket,
	                               .sock_state_cb_data = resolver};
	int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
	            ARES_OPT_EDNSPSZ | ARES_OPT_SOCK_STATE_CB;
	ares_channel channel;
	struct stat status = {};

	stat(RESOLV_CONF, &status);
	if (resolver->depth || (resolver->channel && !memcmp(&status.st_ctim, &resolver->configured,
	                                                     sizeof(status.st_ctim))))
		return;
	/* c-ares 1.18 searches for addresses despite its flag, unless it is given no domains. */
	if (!resolver->searches) {
		options.flags |= ARES_FLAG_NOSEARCH;
		given |= ARES_OPT_DOMAINS;
	}
	if (ares_init_options(&channel, &options, given) != ARES_SUCCESS)
		return;
	resolver->configured = status.st_ctim;
	channel = TAKE_AS(resolver->channel, channel);
	resolver->depth++;
	if (channel)
		ares_destroy(channel);
	resolver->depth--;
}

static int error_of(int status)
{
	return status == ARES_ENOTFOUND || status == ARES_ENODATA ? -ENOENT : -EIO;
}

static void submit(struct lookup *lookup);

static void take_addresses(const struct ares_addrinfo *answer, struct resolution *resolution)
{
	struct endpoint endpoint;

	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		for (const struct ares_addrinfo_node *each = answer->nodes; each;
		     each = each->ai_next)
			if (resolution->count < MAX_ADDRESSES / (ipv6 ? 1 : 2) &&
			    (each->ai_family == AF_INET6) == ipv6 &&
			    endpoint_from_socket(each->ai_addr, &endpoint))
				resolution->addresses[resolution->count++] = endpoint.address;
}

static void on_addresses(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
	_cleanup_free_ struct lookup *lookup = context;
	struct cache_entry *slot = &lookup->resolver->cache[text_hash(lookup->name) % CACHE_SIZE];
	struct resolution resolution = {};

	if (answer) {
		take_addresses(answer, &resolution);
		ares_freeaddrinfo(answer);
	}
	/* resolv.conf has changed, so the new servers are asked. */
	if (status == ARES_EDESTRUCTION) {
		submit(TAKE_PTR(lookup));
		return;
	}
	if (resolution.count) {
		*slot = (struct cache_entry){.until = now() + CACHE_SECONDS,
		                             .resolution = resolution};
		stpcpy(slot->name, lookup->name);
	} else {
		resolution.error = error_of(status ?: ARES_ENODATA);
	}
	lookup->resolved(&resolution, lookup->context);
}

static void on_records(void *context, int status, int timeouts, unsigned char *message, int size)
{
	_cleanup_free_ struct lookup *lookup = context;

	if (status == ARES_EDESTRUCTION)
		submit(TAKE_PTR(lookup));
	else if (message && (status == ARES_SUCCESS || status == ARES_ENODATA))
		lookup->answered(0, message, size, lookup->context);
	else
		lookup->answered(error_of(status), NULL, 0, lookup->context);
}

// NOLINTNEXTLINE(misc-no-recursion): a lookup is submitted again only from another call's stack
static void submit(struct lookup *lookup)
{
	static const struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT};
	struct resolver *resolver = lookup->resolver;

	resolver->depth++;
	if (lookup->type)
		ares_query(resolver->channel, lookup->name, ns_c_in, lookup->type, on_records,
		           lookup);
	else
		ares_getaddrinfo(resolver->channel, lookup->name, NULL, &hints, on_addresses,
		                 lookup);
	resolver->depth--;
	set_timer(resolver);
}

/* Returns false if there is no resolver to ask. */
static bool start(const char *name, struct lookup wanted)
{
	struct lookup *lookup;

	configure(wanted.resolver);
	if (!wanted.resolver->channel)
		return false;
	lookup = xcalloc(1, sizeof(*lookup));
	*lookup = wanted;
	snprintf(lookup->name, sizeof(lookup->name), "%s", name);
	submit(lookup);
	return true;
}

void resolver_look_up(struct resolver *resolver, const char *name, resolved_fn *done, void *context)
{
	const struct cache_entry *slot = &resolver->cache[text_hash(name) % CACHE_SIZE];
	struct resolution literal = {.count = 1};

	if (address_parse(name, &literal.addresses[0]))
		done(&literal, context);
	else if (streq(slot->name, name) && now() < slot->until)
		done(&slot->resolution, context);
	else if (!start(name, (struct lookup){
				      .resolver = resolver, .resolved = done, .context = context}))
		done(&(struct resolution){.error = -EIO}, context);
}

void resolver_query(struct resolver *resolver, const char *name, uint16_t type, answered_fn *done,
                    void *context)
{
	if (!start(name, (struct lookup){.resolver = resolver,
	                                 .type = type,
	                                 .answered = done,
	                                 .context = context}))
		done(-EIO, NULL, 0, context);
}
