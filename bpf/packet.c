// SPDX-License-Identifier: GPL-2.0-only
/*
 * Packets to and from a sandbox's sockets. Whatever was checked before, a thread can reconnect a
 * socket, an option can reroute it, and a port can change hands; here it is too late for that.
 */

#include "net.h"

#include <linux/if_ether.h>

#define LOOPBACK_IFINDEX 1
#define TCP_FLAGS_OFFSET 13
#define TCP_SYN 0x02
#define TCP_ACK 0x10

/* The proxies' sockets, by cookie, and the sandbox that each serves. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_SANDBOXES *DOORS);
	__type(key, __u64);
	__type(value, __u64);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} doors SEC(".maps");

struct packet {
	struct endpoint from, to;
	__u8 protocol; /* 0 unless it is TCP or UDP with no IP options or extension headers */
	bool syn;
};

__noinline int packet_parse(struct __sk_buff *skb, struct packet *packet)
{
	__be32 header[10] = {};
	const __u8 *bytes = (const __u8 *)header;
	__u8 protocol, flags = 0;
	__be16 ports[2];
	__u32 size;

	if (!packet)
		return 0;
	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		size = 20;
		bpf_skb_load_bytes(skb, 0, header, 20);
		protocol = bytes[0] == 0x45 ? bytes[9] : 0;
		packet->from.address = address_from_ipv4(header[3]);
		packet->to.address = address_from_ipv4(header[4]);
	} else {
		size = 40;
		bpf_skb_load_bytes(skb, 0, header, 40);
		protocol = bytes[6];
		packet->from.address = address_from_ipv6(header + 2);
		packet->to.address = address_from_ipv6(header + 6);
		/* On the wire this is no IPv4 address, and must not borrow the rules for one. */
		if (address_is_ipv4(&packet->to.address) || address_is_ipv4(&packet->from.address))
			return 0;
	}
	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) ||
	    bpf_skb_load_bytes(skb, size, ports, sizeof(ports)) ||
	    (protocol == IPPROTO_TCP &&
	     bpf_skb_load_bytes(skb, size + TCP_FLAGS_OFFSET, &flags, 1)))
		return 0;
	packet->protocol = protocol;
	packet->from.port = bpf_ntohs(ports[0]);
	packet->to.port = bpf_ntohs(ports[1]);
	packet->syn = (flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
	return 0;
}

static __noinline struct sandbox *sandbox_of(struct sock *sk)
{
	struct cgroup *cgroup = BPF_CORE_READ(sk, sk_cgrp_data.cgroup);

	return SANDBOX_AMONG(level, cgroup_ancestor_id(cgroup, level));
}

/* The same for the packet's own socket, but cheaper: this runs for every packet of the host. */
static __noinline struct sandbox *sandbox_of_packet(struct __sk_buff *skb)
{
	return SANDBOX_AMONG(level, bpf_skb_ancestor_cgroup_id(skb, level));
}

/* In audit mode the hook that came first has logged it. */
__noinline int packet_drop(struct sandbox *sandbox, struct packet *packet, __u32 op, __u32 rule)
{
	struct note note = {.op = op, .rule = rule};

	if (!sandbox || !packet)
		return REJECT;
	if (sandbox->audit && op == OP_CONNECT && rule != WALL_SOCKET)
		return PASS;
	note.endpoint = op == OP_LISTEN ? packet->from : packet->to;
	note.protocol = packet->protocol;
	note.anonymous = op == OP_LISTEN || !holds_task(sandbox, current_task());
	return refuse(sandbox, &note, -EPERM) ? REJECT : PASS;
}

__noinline int announce_flow(struct sandbox *sandbox, struct packet *packet)
{
	struct note note = {.op = OP_FLOW};

	if (!sandbox || !packet || !holds_task(sandbox, current_task()))
		return 0;
	note.endpoint = packet->from;
	note.protocol = packet->protocol;
	return report(sandbox, &note, VERDICT_NONE);
}

/* Only now is the client's port known, which is all that the proxy will see of it. */
static __always_inline void introduce(struct sandbox *sandbox, struct bpf_sock *sk,
                                      struct packet *packet, struct sock *door)
{
	struct socket_state *state = bpf_sk_storage_get(&socket_states, sk, 0, 0);
	struct flow flow = {
		.proxy_cgroup = (__u64)BPF_CORE_READ(door, sk_cgrp_data.cgroup),
		.door_port = packet->to.port,
		.client_port = packet->from.port,
	};

	if (!state || !state->steered)
		return;
	if (packet->syn)
		bpf_map_update_elem(&flows, &flow, &state->meant, BPF_ANY);
	if (!packet->syn || !state->announced)
		announce_flow(sandbox, packet);
	state->announced = true;
}

static __always_inline struct bpf_sock *full_socket(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;

	return sk ? bpf_sk_fullsock(sk) : NULL;
}

static __always_inline int verdict(int passes)
{
	return passes ? PASS : REJECT;
}

SEC("cgroup_skb/egress")
int egress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet = {};
	struct reach reach = {};
	struct sandbox *sandbox;
	bool loopback;

	sandbox = sk ? sandbox_of_packet(skb) : NULL;
	if (!sandbox || socket_is_kernels(untyped(sk)))
		return PASS;

	packet_parse(skb, &packet);
	reach.protocol = packet.protocol;
	reach.local = skb->ifindex == LOOPBACK_IFINDEX;
	loopback = address_is_loopback(&packet.to.address);
	if (!packet.protocol || (loopback && !reach.local))
		return verdict(packet_drop(sandbox, &packet, OP_CONNECT, WALL_SOCKET));
	if (packet.protocol == IPPROTO_TCP && !packet.syn)
		return PASS;

	if (loopback) {
		/* With its real port, a SYN could find an old connection in TIME_WAIT instead. */
		struct endpoint from = {packet.from.address, packet.syn ? 0 : packet.from.port};

		reach.listener = find_socket(skb, packet.protocol, &from, &packet.to);
		if (!reach.listener)
			return PASS;
	}
	/* The host's NAT has had its turn. A TCP socket still knows what it was asked for. */
	reach.query.endpoint = packet.syn && !loopback ? socket_peer(untyped(sk)) : packet.to;
	reach_rule(sandbox, &reach);
	if (!reach.allowed)
		return verdict(packet_drop(sandbox, &packet, OP_CONNECT, reach.rule));
	if (is_door(sandbox, &packet.to, packet.protocol))
		introduce(sandbox, sk, &packet, reach.listener);
	return PASS;
}

/* If the packet is for a proxy, the sandbox which that serves. */
static __always_inline const __u64 *served_at(struct __sk_buff *skb)
{
	__u64 cookie = bpf_get_socket_cookie(skb);

	return bpf_map_lookup_elem(&doors, &cookie);
}

/* Both ends are on this host, and only here are both known for certain. */
static __always_inline int from_loopback(struct __sk_buff *skb, struct packet *packet,
                                         struct sock *receiver, struct sandbox *receiving)
{
	struct reach reach = {.protocol = packet->protocol, .local = true};
	const __u64 *served = served_at(skb);
	struct sock *sender = find_socket(skb, packet->protocol, &packet->to, &packet->from);
	struct sandbox *sending = sender ? sandbox_of(sender) : NULL;

	if (served)
		return sending && sending->cgroup == *served;
	if (sending) {
		reach.query.endpoint = packet->to;
		reach.listener = receiver;
		reach_rule(sending, &reach);
		if (!reach.allowed)
			return packet_drop(sending, packet, OP_CONNECT, reach.rule);
	}
	if (receiving && receiving != sending && receiving->listen != LISTEN_NONE &&
	    packet->protocol == IPPROTO_UDP && !is_door(receiving, &packet->from, IPPROTO_UDP)) {
		reach.query.endpoint = packet->from;
		reach.listener = sender;
		reach_admit(receiving, &reach);
	}
	return PASS;
}

static __always_inline int from_network(struct sandbox *sandbox, struct packet *packet)
{
	struct reach reach = {.query.endpoint = packet->from, .protocol = packet->protocol};

	if (packet->protocol == IPPROTO_UDP) {
		reach_rule(sandbox, &reach);
		if (reach.allowed)
			return PASS;
		if (sandbox->listen == LISTEN_ANY)
			reach_admit(sandbox, &reach);
	}
	return sandbox->listen == LISTEN_ANY ? PASS
	                                     : packet_drop(sandbox, packet, OP_LISTEN, WALL_LISTEN);
}

SEC("cgroup_skb/ingress")
int ingress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet = {};
	struct sandbox *sandbox;
	struct sock *receiver;

	if (!sk || (sk->protocol != IPPROTO_UDP &&
	            (sk->protocol != IPPROTO_TCP || sk->state != BPF_TCP_LISTEN)))
		return PASS;
	receiver = untyped(sk);
	sandbox = socket_is_kernels(receiver) ? NULL : sandbox_of_packet(skb);
	packet_parse(skb, &packet);

	if (sandbox && (!packet.protocol || !address_is_loopback(&packet.to.address) ||
	                !address_is_loopback(&packet.from.address)))
		return verdict(from_network(sandbox, &packet));
	/* No sandbox can send such a packet, so no proxy has reason to take one. */
	if (!packet.protocol)
		return verdict(!served_at(skb));
	if (address_is_loopback(&packet.to.address) &&
	    (packet.syn || packet.protocol == IPPROTO_UDP))
		return verdict(from_loopback(skb, &packet, receiver, sandbox));
	return PASS;
}
