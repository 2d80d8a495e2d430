/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Parses DNS queries with one question, and writes answers with one address, or with SRV or TXT
 * records. libevent has a DNS server, but not for TCP.
 */
#pragma once

#include "policy/model/destination.h"
#include <arpa/nameser.h>

/* A message has room for the header, the longest name, its type and class, and one AAAA record. */
#define DNS_MESSAGE_SIZE                                                                           \
	(NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ + 2 + NS_RRFIXEDSZ + NS_IN6ADDRSZ)

struct question {
	uint8_t message[DNS_MESSAGE_SIZE]; /* as far as the end of the question */
	size_t size;                       /* 0 if the message gets no answer at all */
	uint16_t type;
	char name[4 * NAME_SIZE]; /* lower case; bytes that no host name has are written \DDD */
};

/*
 * Parses a query. Returns NULL, or what is wrong. Either way `ret` can be answered if it has a
 * size.
 */
const char *dns_parse(const uint8_t *message, size_t size, struct question *ret);

/* Turns the question's message into the answer, and returns its size. `address` may be NULL. */
size_t dns_answer(struct question *question, ns_rcode code, const struct address *address);

/*
 * Writes to `out` an answer with those SRV or TXT records of a server's `response` that are of the
 * question's type. Returns its size. If they do not fit, the answer is marked as truncated. `room`
 * is at least NS_PACKETSZ.
 */
size_t dns_answer_records(struct question *question, const uint8_t *response, size_t size,
                          uint8_t *out, size_t room);

/* If `name` is _SERVICE._tcp.HOST for a well-known service, returns HOST, or else `name`. */
const char *dns_service_host(const char *name);
