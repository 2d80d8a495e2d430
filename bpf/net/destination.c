// SPDX-License-Identifier: GPL-2.0-only
/* The decision behind every TCP and UDP hook. */

#include "net/net.h"

/*
 * The `callers` map is pinned, so it survives an upgrade. Change this version when the conditions
 * for an entry change: older entries then stop matching, and age out.
 */
#define CALLER_VERSION 1

struct caller {
	__u32 sandbox, version;
	struct endpoint endpoint;
};

/*
 * The peers that have sent datagrams to a sandbox's servers, and so may be answered. For a peer on
 * this host the value identifies its socket, so that the next user of its port inherits nothing.
 * Evicting an entry can only cause a refusal.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct caller);
	__type(value, __u64);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} callers SEC(".maps");

/* Identifies a socket, or returns 0 for NULL. Addresses are reused, so the inode is mixed in. */
static __always_inline __u64 socket_identity(struct sock *sk)
{
	return (__u64)sk ^ KERNEL_READ(sk, sk_socket, file, f_inode, i_ino);
}

static __always_inline bool listen_accepts(const struct sandbox *sandbox,
                                           const struct address *peer)
{
	return sandbox->config.listen == LISTEN_ANY ||
	       (sandbox->config.listen == LISTEN_LOOPBACK && address_is_loopback(peer));
}

/* Whether a datagram answers a peer in `callers`. */
__noinline int is_reply(struct sandbox *sandbox, struct destination *destination)
{
	struct caller caller;
	const __u64 *socket;

	if (!sandbox || !destination)
		return false;
	caller = (struct caller){
		.sandbox = sandbox->id,
		.version = CALLER_VERSION,
		.endpoint = destination->query.endpoint,
	};
	/* A reload may have narrowed `listen` since. */
	if (destination->protocol != IPPROTO_UDP ||
	    !listen_accepts(sandbox, &caller.endpoint.address))
		return false;
	socket = bpf_map_lookup_elem(&callers, &caller);
	/* For local addresses other than loopback, only egress.c looks up the receiving socket. */
	return socket && (!destination->server_socket ||
	                  *socket == socket_identity(destination->server_socket));
}

static __always_inline int set_result(struct destination *destination, bool allowed, __u32 rule)
{
	destination->allowed = allowed;
	destination->rule = rule;
	return 0;
}

__noinline int destination_check(struct sandbox *sandbox, struct destination *destination)
{
	const struct endpoint *endpoint;
	const struct layout *layout;
	const struct tables *tables;
	struct sock *server_socket;
	__u32 grant;

	if (!sandbox || !destination)
		return 0;
	tables = array_lookup(&policies, sandbox->slot);
	layout = tables ? table_layout(tables) : NULL;
	if (!layout)
		return set_result(destination, false, BUILTIN_NO_PATH);
	ranges_match(tables, layout, &destination->query);
	if (sandbox->config.guard)
		return set_result(destination, !destination->query.rule[RANGE_DENY],
		                  destination->query.rule[RANGE_DENY]);

	endpoint = &destination->query.endpoint;
	server_socket = destination->server_socket;
	/* If the proxy has died, refuse any other socket on its port, whatever the policy lists. */
	if (server_socket && is_proxy_listener(sandbox, endpoint, destination->protocol) &&
	    in_host_netns(sandbox, server_socket))
		return proxy_listener_for(sandbox, &endpoint->address, destination->protocol)
		                               ->cookie ==
		                       (__u64)KERNEL_READ(server_socket,
		                                          __sk_common.skc_cookie.counter)
		               ? set_result(destination, true, BUILTIN_OWN)
		               : set_result(destination, false, BUILTIN_OUTSIDE);
	if (server_socket && sandbox_has_socket(sandbox, server_socket))
		return set_result(destination, true, BUILTIN_OWN);

	grant = ranges_grant(&destination->query, destination->local);
	if (grant)
		return set_result(destination, true, grant);
	if (!destination->query.rule[RANGE_DENY] && is_reply(sandbox, destination))
		return set_result(destination, true, BUILTIN_OWN);
	return set_result(destination, false, ranges_refusal(&destination->query));
}

__noinline int allow_replies_to(struct sandbox *sandbox, struct destination *destination)
{
	struct caller caller;
	__u64 socket;

	if (!sandbox || !destination ||
	    !listen_accepts(sandbox, &destination->query.endpoint.address) ||
	    is_proxy_listener(sandbox, &destination->query.endpoint, IPPROTO_UDP))
		return 0;
	caller = (struct caller){
		.sandbox = sandbox->id,
		.version = CALLER_VERSION,
		.endpoint = destination->query.endpoint,
	};
	socket = socket_identity(destination->server_socket);
	bpf_map_update_elem(&callers, &caller, &socket, BPF_ANY);
	return 0;
}

__noinline int destination_report(struct sandbox *sandbox, struct destination *destination)
{
	struct event event = {.op = OP_CONNECT};

	if (!sandbox || !destination)
		return -EACCES;
	event.endpoint = destination->query.endpoint;
	event.protocol = destination->protocol;
	event.rule = destination->rule;
	if (!destination->allowed)
		return refuse(sandbox, &event, -EACCES);
	if (!sandbox->config.guard)
		report(sandbox, &event, VERDICT_ALLOW);
	return 0;
}

__noinline int proxy_serves_cgroup(__u64 cgroup, __u32 sandbox_id, __u64 listener)
{
	struct layers layers = {}, copy;

	layers_of_cgroup(&layers, cgroup);
	copy = layers;
	return check_layers(&layers, sandbox->id == sandbox_id) &&
	       !check_layers(&copy, sandbox->attached && sandbox->id != sandbox_id &&
	                                    !sandbox_has_socket(sandbox, (void *)listener));
}
