/* SPDX-License-Identifier: GPL-2.0-only */
/* IP addresses: between text, sockets and the form that the rules use. */
#pragma once

#include "base/util.h"
#include "ranges.h"
#include <netinet/in.h>

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

typedef VEC(struct address) addresses;

bool address_parse(const char *text, struct address *ret);
struct address_text address_format(const struct address *address);

/* With the port, and IPv6 in brackets. */
struct address_text endpoint_format(const struct endpoint *endpoint);

bool endpoint_from_socket(const struct sockaddr *socket_address, struct endpoint *ret);
socklen_t endpoint_to_socket(const struct endpoint *endpoint, union socket_address *ret);

/* The first and last addresses that share `bits` of the 128 with `address`. */
void address_span(const struct address *address, unsigned bits, struct address *ret_first,
                  struct address *ret_last);

bool address_is_link_local(const struct address *address);

/* Not routed on the internet: private, shared, reserved or multicast. */
bool address_is_private(const struct address *address);

/* Appends the addresses of this host's interfaces. */
int addresses_of_host(addresses *list);

static inline bool address_equal(const struct address *a, const struct address *b)
{
	return a->high == b->high && a->low == b->low;
}
