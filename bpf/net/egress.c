// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checks each packet that a sandbox's socket sends. For TCP, only the SYN's destination is checked.
 */

#include "core/names.h"
#include "net/packet.h"

/* Tells user space which process owns a client port, so that the proxy's events can name it. */
__noinline int announce_flow(struct sandbox *sandbox, struct packet *packet)
{
	struct event event = {.op = OP_FLOW};

	if (!sandbox || !packet || !packet->by_current)
		return 0;
	event.endpoint = packet->from;
	event.protocol = packet->protocol;
	return report(sandbox, &event, VERDICT_NONE);
}

/*
 * Records the original destination of redirected traffic. The proxy sees only the client's port,
 * and that is not known until the first packet.
 */
static __always_inline void record_flow(struct sandbox *sandbox, struct bpf_sock *sk,
                                        struct packet *packet, struct sock *listener)
{
	struct socket_state *state = bpf_sk_storage_get(&socket_states, sk, 0, 0);
	struct flow flow = {
		.proxy_cgroup = cgroup_of_socket(listener),
		.listener_port = packet->to.port,
		.client_port = packet->from.port,
	};

	if (!state || !state->redirected)
		return;
	if (packet->syn)
		bpf_map_update_elem(&flows, &flow, &state->original, BPF_ANY);
	if (!packet->syn || !state->announced)
		announce_flow(sandbox, packet);
	state->announced = true;
}

static __always_inline bool is_user_netns_tunnel(struct __sk_buff *skb, struct sock *sk)
{
	struct sk_buff *buffer = untyped(skb);
	char kind[sizeof("tun") + 1] = {};

	if (!in_user_netns(sk))
		return false;
	bpf_probe_read_kernel_str(kind, sizeof(kind),
	                          KERNEL_READ(buffer, dev, rtnl_link_ops, kind));
	return skb->ifindex == LOOPBACK_IFINDEX || !bpf_strncmp(kind, sizeof(kind), "tun");
}

/*
 * Checks a packet against a guard, which allows every protocol. A packet without ports is matched
 * as port 1, so that the entries for all ports stop it.
 */
__noinline int guard_packet(struct __sk_buff *skb, struct sandbox *guard, struct packet *packet,
                            __u64 sk)
{
	struct destination destination = {};

	if (!guard || !packet)
		return -EPERM;
	if ((packet->protocol == IPPROTO_TCP && !packet->syn) ||
	    guard_exempts(guard, KERNEL_READ((struct sock *)sk, sk_uid.val)) ||
	    is_user_netns_tunnel(skb, (void *)sk))
		return 0;
	if (packet->rerouted)
		return packet_drop(guard, packet, OP_CONNECT, BUILTIN_SOCKET);
	destination.query.endpoint = packet->to;
	destination.query.endpoint.port = packet->protocol ? packet->to.port : 1;
	destination_check(guard, &destination);
	return destination.allowed ? 0 : packet_drop(guard, packet, OP_CONNECT, destination.rule);
}

/*
 * Whether a local packet has another socket's address as its source. A sender can choose its
 * source; ingress.c takes the socket at that address for the sender, and the host sends replies and
 * errors there. For IPv4 the kernel at least requires one of the host's addresses.
 */
__noinline int has_spoofed_source(struct __sk_buff *skb, struct sandbox *sandbox,
                                  struct packet *packet)
{
	struct sock *source = NULL;

	if (!sandbox || !packet)
		return true;
	if (!address_is_ipv4(&packet->to.address) && address_is_loopback(&packet->to.address) &&
	    !address_is_loopback(&packet->from.address))
		return true;
	if (packet->protocol == IPPROTO_UDP)
		source = find_socket(skb, IPPROTO_UDP, &packet->to, &packet->from);
	return source && !sandbox_has_socket(sandbox, source);
}

__noinline int find_server_socket(struct __sk_buff *skb, struct packet *packet,
                                  struct destination *destination)
{
	struct endpoint from;

	if (!packet || !destination)
		return 0;
	/* With its real port, a SYN could find an old connection in TIME_WAIT instead. */
	from = (struct endpoint){
		.address = packet->from.address,
		.port = packet->syn ? 0 : packet->from.port,
	};
	destination->server_socket = find_socket(skb, packet->protocol, &from, &packet->to);
	return 0;
}

/*
 * The kernel delivers an IPv4 datagram that goes through the loopback device, even if it has
 * another host's address. A sender can name that device, or keep the route of an earlier address.
 * Only as a source or as a socket's own is an address known to be this host's.
 */
__noinline int may_be_misrouted(struct packet *packet, __u64 server)
{
	if (!packet)
		return true;
	return packet->protocol == IPPROTO_UDP && address_is_ipv4(&packet->to.address) &&
	       !address_is_loopback(&packet->to.address) &&
	       packet->from.address.low != packet->to.address.low &&
	       bpf_ntohl(KERNEL_READ((struct sock *)server, __sk_common.skc_rcv_saddr)) !=
	               (__u32)packet->to.address.low;
}

__noinline int check_outgoing(struct __sk_buff *skb, struct sandbox *sandbox, struct packet *packet)
{
	struct bpf_sock *sk = full_socket(skb);
	struct destination destination = {};
	bool loopback;

	if (!sandbox || !packet || !sk)
		return -EPERM;
	loopback = address_is_loopback(&packet->to.address);
	destination.protocol = packet->protocol;
	destination.local = skb->ifindex == LOOPBACK_IFINDEX;
	if (!packet->protocol || (loopback && !destination.local))
		return packet_drop(sandbox, packet, OP_CONNECT, BUILTIN_SOCKET);
	if (packet->protocol == IPPROTO_TCP && !packet->syn)
		return 0;
	if (destination.local && has_spoofed_source(skb, sandbox, packet))
		return packet_drop(sandbox, packet, OP_CONNECT, BUILTIN_SOCKET);

	if (loopback || (destination.local && !packet->syn))
		find_server_socket(skb, packet, &destination);
	if (loopback && !destination.server_socket)
		return 0;
	/*
	 * The host's NAT has already rewritten the packet. A TCP socket still has the original
	 * peer.
	 */
	destination.query.endpoint =
		packet->syn && !loopback ? socket_peer(untyped(sk)) : packet->to;
	destination_check(sandbox, &destination);
	if (!destination.allowed)
		return packet_drop(sandbox, packet, OP_CONNECT, destination.rule);
	if (destination.local && destination.rule != BUILTIN_OWN &&
	    may_be_misrouted(packet, (__u64)destination.server_socket))
		return packet_drop(sandbox, packet, OP_CONNECT, BUILTIN_SOCKET);
	if (is_proxy_listener(sandbox, &packet->to, packet->protocol))
		record_flow(sandbox, sk, packet, destination.server_socket);
	return 0;
}

SEC("cgroup_skb/egress")
int egress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = full_socket(skb);
	struct packet packet;
	struct layers layers;

	if (!sk)
		return PASS;
	layers_of_socket(&layers, skb, sk);
	if (!layers.low)
		return PASS;
	packet = (struct packet){};
	packet_parse(skb, &packet);
	packet.by_current = cgroup_of_socket(untyped(sk)) == current_cgroup();
	return check_layers(&layers, sandbox->config.guard ? guard_packet(skb, sandbox, &packet,
	                                                                  (__u64)untyped(sk))
	                                                   : check_outgoing(skb, sandbox, &packet))
	               ? REJECT
	               : PASS;
}
