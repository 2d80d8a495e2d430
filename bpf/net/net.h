/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * TCP and UDP are checked in three stages. socket.c limits a sandbox to plain sockets. address.c
 * checks each address that is passed to a system call, and provides the errno and the event.
 * egress.c and ingress.c check the packets themselves, which closes the races between check and
 * use. All three decide with destination_check().
 *
 * DNS queries and connections to allowed names are redirected to the sandbox's proxy on loopback.
 * The original destination is stored on the socket. For TCP, egress.c copies it to the `flows` map,
 * from which the proxy reads it with getsockname().
 */
#pragma once

#include "core/layers.h"
#include "ranges.h"

#include <bpf/bpf_endian.h>
#include <linux/in.h>

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_NETLINK 16
#define NETLINK_ROUTE 0
#define SOCK_STREAM 1
#define SOCK_DGRAM 2

/* What a cgroup program returns. */
#define REJECT 0
#define PASS 1

/* Socket storage for each socket of a sandbox. */
struct socket_state {
	struct endpoint original; /* the destination before it was redirected to the proxy */
	struct endpoint logged;   /* where its last datagram went */
	bool redirected, announced;
};

struct socket_states_map {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct socket_state);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
};

/* Identifies a connection that the proxy has not yet accepted. */
struct flow {
	__u64 proxy_cgroup;
	__u32 listener_port, client_port;
};

struct flows_map {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct flow);
	__type(value, struct endpoint);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
};

extern struct socket_states_map socket_states SEC(".maps");
extern struct flows_map flows SEC(".maps");

/* destination.c */

/* The arguments and results of destination_check(). */
struct destination {
	struct range_query query;   /* in: the endpoint */
	struct sock *server_socket; /* in: the receiving socket, if it is local and known */
	__u8 protocol;
	bool local; /* in: the packet reaches this host */

	bool allowed;
	__u32 rule;
};

/* Decides whether a sandbox may send to an endpoint: sets `allowed` and `rule`. Reports nothing. */
int destination_check(struct sandbox *sandbox, struct destination *destination);

/* Reports the result of destination_check(). Returns 0, or the negative errno of a refusal. */
int destination_report(struct sandbox *sandbox, struct destination *destination);

/*
 * Whether a cgroup may use the proxy that serves `sandbox_id` on `listener`. That sandbox must be
 * one of the cgroup's layers, and the cgroup's other attached policies must apply to the proxy too.
 * Otherwise going through the proxy would bypass them.
 */
int proxy_serves_cgroup(__u64 cgroup, __u32 sandbox_id, __u64 listener);

/* Lets the sandbox answer a peer that has sent it a datagram. */
int allow_replies_to(struct sandbox *sandbox, struct destination *destination);

/*
 * broadcast.c. Turns the result of destination_check() into a refusal if the destination is
 * multicast or broadcast and no entry lists it. Returns true if it did.
 */
int broadcast_check(struct sandbox *sandbox, struct destination *destination, __u64 sk);

static __always_inline struct address address_from_ipv4(__be32 word)
{
	return (struct address){.low = IPV4_MAPPED | bpf_ntohl(word)};
}

static __always_inline struct address address_from_ipv6(const __be32 words[4])
{
	return (struct address){
		.high = (__u64)bpf_ntohl(words[0]) << 32 | bpf_ntohl(words[1]),
		.low = (__u64)bpf_ntohl(words[2]) << 32 | bpf_ntohl(words[3]),
	};
}

static __always_inline void address_to_ipv6(const struct address *address, __be32 words[4])
{
	words[0] = bpf_htonl(address->high >> 32);
	words[1] = bpf_htonl(address->high);
	words[2] = bpf_htonl(address->low >> 32);
	words[3] = bpf_htonl(address->low);
}

/* Returns the endpoint that a socket is connected to. */
static __always_inline struct endpoint socket_peer(struct sock *sk)
{
	struct endpoint peer = {.port = bpf_ntohs(KERNEL_READ(sk, __sk_common.skc_dport))};
	__be32 words[4] = {};

	bpf_core_read(words, sizeof(words), &sk->__sk_common.skc_v6_daddr);
	peer.address = KERNEL_READ(sk, __sk_common.skc_family) == AF_INET6
	                       ? address_from_ipv6(words)
	                       : address_from_ipv4(KERNEL_READ(sk, __sk_common.skc_daddr));
	return peer;
}

/* Allowed datagrams are logged once for each change of destination. */
static __always_inline bool is_new_destination(struct socket_state *state,
                                               const struct endpoint *endpoint)
{
	bool same = state->logged.port == endpoint->port &&
	            state->logged.address.low == endpoint->address.low &&
	            state->logged.address.high == endpoint->address.high;

	state->logged = *endpoint;
	return !same;
}

/* Whether a socket is an MPTCP subflow. */
static __always_inline bool is_subflow(struct sock *sk)
{
	return bpf_core_field_exists(struct tcp_sock, is_mptcp) &&
	       KERNEL_READ(sk, sk_protocol) == IPPROTO_TCP &&
	       KERNEL_READ((struct tcp_sock *)sk, is_mptcp);
}

/*
 * Whether a socket is the kernel's own. NFS and others create sockets in whichever task first needs
 * them. MPTCP subflows are created by the kernel too, but carry the program's traffic.
 */
static __always_inline bool is_kernel_socket(struct sock *sk)
{
	return KERNEL_READ_BITS(sk, sk_kern_sock) && !is_subflow(sk);
}

/*
 * Whether a socket is in a network namespace that an unprivileged user created. Such a namespace
 * has addresses of its own, and reaches the outside through a socket in the host's.
 */
static __always_inline bool in_user_netns(struct sock *sk)
{
	return KERNEL_READ(sk, __sk_common.skc_net.net, user_ns, level);
}

/* Whether a socket is in the network namespace that the sandbox started in. */
static __always_inline bool in_host_netns(const struct sandbox *sandbox, struct sock *sk)
{
	return (__u64)KERNEL_READ(sk, __sk_common.skc_net.net) == sandbox->net_ns;
}

/*
 * Whether `listen` lets a socket serve at an address. For a wildcard address, ingress.c drops the
 * packets from peers other than loopback.
 */
static __always_inline bool may_listen(const struct sandbox *sandbox, struct sock *sk,
                                       const struct address *address)
{
	if (sandbox->config.listen == LISTEN_ANY)
		return true;
	return (address_is_loopback(address) || address_is_unspecified(address)) &&
	       (sandbox->config.listen == LISTEN_LOOPBACK || !in_host_netns(sandbox, sk));
}

static __always_inline const struct proxy_listener *
proxy_listener_for(const struct sandbox *sandbox, const struct address *address, __u8 protocol)
{
	return &sandbox->config.proxy_listeners[LISTENER_INDEX(!address_is_ipv4(address),
	                                                       protocol == IPPROTO_UDP)];
}

/* Whether an endpoint is the address of the sandbox's proxy. */
static __always_inline bool is_proxy_listener(const struct sandbox *sandbox,
                                              const struct endpoint *endpoint, __u8 protocol)
{
	return endpoint->port &&
	       proxy_listener_for(sandbox, &endpoint->address, protocol)->port == endpoint->port &&
	       !endpoint->address.high &&
	       endpoint->address.low == address_loopback_like(&endpoint->address).low;
}

/*
 * The socket that a packet from `from` to `to` would reach. No reference is kept: sockets are freed
 * by RCU, so the pointer stays good for reading until the program ends.
 */
static __always_inline struct sock *
find_socket(void *context, __u8 protocol, const struct endpoint *from, const struct endpoint *to)
{
	struct bpf_sock_tuple tuple = {};
	struct bpf_sock *found;
	struct sock *sk;
	__u32 size;

	if (address_is_ipv4(&to->address)) {
		size = sizeof(tuple.ipv4);
		tuple.ipv4.saddr = bpf_htonl(from->address.low);
		tuple.ipv4.daddr = bpf_htonl(to->address.low);
		tuple.ipv4.sport = bpf_htons(from->port);
		tuple.ipv4.dport = bpf_htons(to->port);
	} else {
		size = sizeof(tuple.ipv6);
		address_to_ipv6(&from->address, tuple.ipv6.saddr);
		address_to_ipv6(&to->address, tuple.ipv6.daddr);
		tuple.ipv6.sport = bpf_htons(from->port);
		tuple.ipv6.dport = bpf_htons(to->port);
	}
	found = protocol == IPPROTO_TCP
	                ? bpf_sk_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0)
	                : bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
	if (!found)
		return NULL;
	sk = untyped(found);
	bpf_sk_release(found);
	return sk;
}
