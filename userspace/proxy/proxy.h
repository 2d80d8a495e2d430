/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The proxy: a process outside the sandbox, with no privilege, that answers the sandbox's lookups
 * and carries its connections to names. It knows nothing of BPF. The kernel lets only its sandbox
 * reach it, and getsockname() on a connection says where the client meant to go.
 */
#pragma once

#include "base/user.h"
#include "policy/ruleset.h"

/* What the proxy has decided, one to a message. */
struct proxy_report {
	uint64_t lost; /* earlier reports that found no room */
	struct endpoint endpoint;
	uint32_t rule;
	uint16_t client_port;
	uint8_t op, verdict, protocol;
	bool has_endpoint;
	char host[4 * NAME_SIZE]; /* with odd bytes as \DDD */
	char detail[96];
};

/* The name behind each stand-in. Shared, so that the kernel's refusals can be given names too. */
typedef char standin_names[STANDINS][NAME_SIZE];

struct proxy {
	pid_t pid;
	int reports; /* the proxy ends when this is closed */
	standin_names *standins;
	struct door doors[DOORS];
};

/* Runs it as `user`, or as nobody in place of root. Logs its own failures. */
int proxy_start(const struct ruleset *ruleset, const struct user *user, struct proxy *ret);

/* Ends the process. Reports that it has sent can still be read. */
void proxy_stop(struct proxy *proxy);
void proxy_clear(struct proxy *proxy);

/* Takes the next report, if one waits. -EPIPE once the proxy is gone. */
int proxy_receive(const struct proxy *proxy, struct proxy_report *ret);

/* Copies out the name that a stand-in was last given for. */
bool standin_name(standin_names *standins, const struct address *address, char ret[HOST_SIZE]);
