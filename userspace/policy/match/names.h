/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Rules about host names.
 *
 * The kernel sees no names, only the synthetic addresses that the proxy's resolver gives out for
 * them. So that it can still refuse a port at once, names with the same allowed ports form a class,
 * and each class has its own block of synthetic addresses.
 */
#pragma once

#include "policy/model/destination.h"

#define MAX_PORT_CLASSES 256

typedef VEC(struct ports) port_set;

struct name_rule {
	char *name; /* normalized: a name, "*.name" or "*" */
	struct ports ports;
	uint32_t rule;
	bool allows;
	bool has_credential; /* from a credential's hosts */
	unsigned class;      /* of the names for which this is the closest match */
};

/* A name from /etc/hosts. Clients send no DNS query for it. */
struct known_host {
	char *name;
	struct address address;
};

struct names {
	VEC(struct name_rule) rules; /* sorted */
	VEC(port_set) classes;       /* class 0 has no ports */
	VEC(struct known_host) hosts;
	uint32_t synthetic_range; /* as in struct policy */
};

struct name_verdict {
	bool allowed;
	bool exact; /* allowed by an entry with no wildcard */
	uint32_t rule;
	bool has_credential;  /* a credential is for it, so the proxy ends its TLS */
	bool only_credential; /* a credential is for it, and network.allow is not */
};

/* Adds a rule. `list` is LIST_ALLOW, LIST_BLOCK or LIST_CREDENTIALS. */
void names_add(struct names *names, const struct destination *destination, uint32_t rule, int list);

/* Sorts the rules and works out the classes. Call it once, after the last names_add(). */
int names_finish(struct names *names, char **cause);

/* Adds the names in the text of /etc/hosts. */
void names_read_hosts(struct names *names, const char *text);
void names_clear(struct names *names);

/* Decides on a name and a port. Port 0 asks whether any port is allowed, as for a DNS query. */
struct name_verdict names_check(const struct names *names, const char *name, uint16_t port);

/* Returns the class of a name's ports. */
unsigned names_class(const struct names *names, const char *name);

/* Returns the size of a class's block. The addresses of class N are numbered from N times this. */
uint32_t names_block_size(const struct names *names);

/*
 * With network.synthetic, each synthetic address has a twin in that range, which clients are given.
 * To a back end a twin is an ordinary address that belongs to a name, like one from /etc/hosts.
 */
struct address names_twin(const struct names *names, uint32_t number);

/* Returns the synthetic address of which this one is the twin, or else the address itself. */
struct address names_from_twin(const struct names *names, const struct address *address);

/* These convert between a synthetic address and its number. */
struct address synthetic_address(uint32_t number, bool ipv6);
uint32_t synthetic_number(const struct address *address);
