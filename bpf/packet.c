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
#define NEXT_HEADER_ROUTING 43

/* The proxies' sockets, by cookie, and the sandbox that each serves. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SLOTS *DOORS);
	__type(key, __u64);
	__type(value, __u32);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} doors SEC(".maps");

struct packet {
	struct endpoint from, to;
	__u8 protocol; /* 0 unless it is TCP or UDP with no IP options or extension headers */
	bool syn;
	bool by_current; /* the task that is running sent it */
	bool rerouted;   /* its addresses, or its ports, cannot be told from its first header */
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
		packet->rerouted = bytes[0] != 0x45 && bytes[9] != IPPROTO_IGMP;
		protocol = bytes[0] == 0x45 ? bytes[9] : 0;
		packet->from.address = address_from_ipv4(header[3]);
		packet->to.address = address_from_ipv4(header[4]);
	} else {
		size = 40;
		bpf_skb_load_bytes(skb, 0, header, 40);
		protocol = bytes[6];
		packet->rerouted = protocol == NEXT_HEADER_ROUTING;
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

/* Returns 0 or a negative errno. What a mode lets through, the hook that came first has logged. */
__noinline int packet_drop(struct sandbox *sandbox, struct packet *packet, __u32 op, __u32 rule)
{
	struct note note = {.op = op, .rule = rule};

	if (!sandbox || !packet)
		return -EPERM;
	if (lets_through(sandbox, rule) && op == OP_CONNECT && rule != WALL_SOCKET &&
	    packet->protocol)
		return 0;
	note.endpoint = op == OP_LISTEN ? packet->from : packet->to;
	note.protocol = packet->protocol;
	note.anonymous = !packet->by_current;
	return refuse(sandbox, &note, -EPERM);
}

__noinline int announce_flow(struct sandbox *sandbox, struct packet *packet)
{
	struct note note = {.op = OP_FLOW};

	if (!sandbox || !packet || !packet->by_current)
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
		.proxy_cgroup = cgroup_of_socket(door),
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

static __always_inline bool is_users_tunnel(struct __sk_buff *skb, struct sock *sk)
{
	struct sk_buff *buffer = untyped(skb);
	char kind[sizeof("tun") + 1] = {};

	if (!in_users_network(sk))
		return false;
	bpf_probe_read_kernel_str(kind, sizeof(kind),
	                          BPF_CORE_READ(buffer, dev, rtnl_link_ops, kind));
	return skb->ifindex == LOOPBACK_IFINDEX || !bpf_strncmp(kind, sizeof(kind), "tun");
}

/* A guard sees every protocol. One with no ports is stopped by the entries that name none. */
__noinline int guard_packet(struct __sk_buff *skb, struct sandbox *guard, struct packet *packet,
                            __u64 sk)
{
	struct reach reach = {};

	if (!guard || !packet)
		return -EPERM;
	if ((packet->protocol == IPPROTO_TCP && !packet->syn) ||
	    !BPF_CORE_READ((struct sock *)sk, sk_uid.val) || is_users_tunnel(skb, (void *)sk))
		return 0;
	if (packet->rerouted)
		return packet_drop(guard, packet, OP_CONNECT, WALL_SOCKET);
	reach.query.endpoint = packet->to;
	reach.query.endpoint.port = packet->protocol ? packet->to.port : 1;
	reach_rule(guard, &reach);
	return reach.allowed ? 0 : packet_drop(guard, packet, OP_CONNECT, reach.rule);
}

__noinline int check_outgoing(struct __sk_buff *skb, struct sandbox *sandbox, struct packet *packet)
{
	struct bpf_sock *sk = full_socket(skb);
	struct reach reach = {};
	bool loopback;

	if (!sandbox || !packet || !sk)
		return -EPERM;
	loopback = address_is_loopback(&packet->to.address);
	reach.protocol = packet->protocol;
	reach.local = skb->ifindex == LOOPBACK_IFINDEX;
	if (!packet->protocol || (loopback && !reach.local))
		return packet_drop(sandbox, packet, OP_CONNECT, WALL_SOCKET);
	if (packet->protocol == IPPROTO_TCP && !packet->syn)
		return 0;

	if (loopback) {
		/* With its real port, a SYN could find an old connection in TIME_WAIT instead. */
		struct endpoint from = {packet->from.address, packet->syn ? 0 : packet->from.port};

		reach.listener = find_socket(skb, packet->protocol, &from, &packet->to);
		if (!reach.listener)
			return 0;
	}
	/* The host's NAT has had its turn. A TCP socket still knows what it was asked for. */
	reach.query.endpoint = packet->syn && !loopback ? socket_peer(untyped(sk)) : packet->to;
	reach_rule(sandbox, &reach);
	if (!reach.allowed)
		return packet_drop(sandbox, packet, OP_CONNECT, reach.rule);
	if (is_door(sandbox, &packet->to, packet->protocol))
		introduce(sandbox, sk, packet, reach.listener);
	return 0;
}

/* Empty for the kernel's own sockets. */
static __always_inline void stack_of_socket(struct stack *stack, struct __sk_buff *skb,
                                            struct bpf_sock *sk)
{
	if (!stack_recall(stack, bpf_skb_cgroup_id(skb))) {
		*stack = (struct stack){};
		stack_of_cgroup(stack, cgroup_of_socket(untyped(sk)));
	}
	if (stack->low && socket_is_kernels(untyped(sk)))
		*stack = (struct stack){};
}

SEC("cgroup_skb/egress")
int egress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet;
	struct stack stack;

	if (!sk)
		return PASS;
	stack_of_socket(&stack, skb, sk);
	if (!stack.low)
		return PASS;
	packet = (struct packet){};
	packet_parse(skb, &packet);
	packet.by_current = cgroup_of_socket(untyped(sk)) == current_cgroup();
	return ask_stack(&stack, sandbox->terms.guard
	                                 ? guard_packet(skb, sandbox, &packet, (__u64)untyped(sk))
	                                 : check_outgoing(skb, sandbox, &packet))
	               ? REJECT
	               : PASS;
}

/* If the packet is for a proxy, the sandbox which that serves. */
static __always_inline const __u32 *served_at(struct __sk_buff *skb)
{
	__u64 cookie = bpf_get_socket_cookie(skb);

	return bpf_map_lookup_elem(&doors, &cookie);
}

__noinline int check_sender(struct sandbox *sandbox, struct packet *packet, __u64 receiver)
{
	struct reach reach = {.listener = (void *)receiver, .local = true};

	if (!sandbox || !packet)
		return -EPERM;
	if (sandbox->terms.guard)
		return 0;
	reach.protocol = packet->protocol;
	reach.query.endpoint = packet->to;
	reach_rule(sandbox, &reach);
	return reach.allowed ? 0 : packet_drop(sandbox, packet, OP_CONNECT, reach.rule);
}

__noinline int admit_sender(struct sandbox *sandbox, struct packet *packet, __u64 sender)
{
	struct reach reach = {.listener = (void *)sender};

	if (!sandbox || !packet || sandbox->terms.guard || sandbox->terms.listen == LISTEN_NONE ||
	    is_door(sandbox, &packet->from, IPPROTO_UDP) ||
	    (sender && holds_socket(sandbox, (void *)sender)))
		return 0;
	reach.query.endpoint = packet->from;
	return reach_admit(sandbox, &reach);
}

/* Both ends are on this host, and only here are both known for certain. */
static __always_inline int from_loopback(struct __sk_buff *skb, struct packet *packet,
                                         struct sock *receiver, struct stack *receiving)
{
	struct sock *sender = find_socket(skb, packet->protocol, &packet->to, &packet->from);
	const __u32 *served = served_at(skb);
	struct stack sending = {};

	if (served)
		return sender && reach_is_served(cgroup_of_socket(sender), *served, (__u64)receiver)
		               ? PASS
		               : REJECT;
	if (sender)
		stack_of_cgroup(&sending, cgroup_of_socket(sender));
	if (ask_stack(&sending, check_sender(sandbox, packet, (__u64)receiver)))
		return REJECT;
	if (packet->protocol == IPPROTO_UDP)
		ask_stack(receiving, admit_sender(sandbox, packet, (__u64)sender));
	return PASS;
}

__noinline int from_network(struct sandbox *sandbox, struct packet *packet)
{
	struct reach reach = {};

	if (!sandbox || !packet)
		return -EPERM;
	if (sandbox->terms.guard)
		return 0;
	reach.query.endpoint = packet->from;
	reach.protocol = packet->protocol;
	if (packet->protocol == IPPROTO_UDP) {
		reach_rule(sandbox, &reach);
		if (reach.allowed)
			return 0;
		if (sandbox->terms.listen == LISTEN_ANY)
			reach_admit(sandbox, &reach);
	}
	return sandbox->terms.listen == LISTEN_ANY
	               ? 0
	               : packet_drop(sandbox, packet, OP_LISTEN, WALL_LISTEN);
}

SEC("cgroup_skb/ingress")
int ingress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet;
	struct stack stack;

	if (!sk || (sk->protocol != IPPROTO_UDP &&
	            (sk->protocol != IPPROTO_TCP || sk->state != BPF_TCP_LISTEN)))
		return PASS;
	stack_of_socket(&stack, skb, sk);
	packet = (struct packet){};
	packet_parse(skb, &packet);

	if (!packet.protocol || !address_is_loopback(&packet.to.address) ||
	    !address_is_loopback(&packet.from.address)) {
		if (ask_stack(&stack, from_network(sandbox, &packet)))
			return REJECT;
	}
	/* No sandbox can send such a packet, so no proxy has reason to take one. */
	if (!packet.protocol)
		return served_at(skb) ? REJECT : PASS;
	if (address_is_loopback(&packet.to.address) &&
	    (packet.syn || packet.protocol == IPPROTO_UDP))
		return from_loopback(skb, &packet, untyped(sk), &stack);
	return PASS;
}
