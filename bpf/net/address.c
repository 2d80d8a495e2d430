// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checks the addresses that a sandbox passes to connect(), sendto() and bind(). The kernel calls
 * these cgroup hooks from inside TCP and UDP, so Fast Open, sendmmsg() and io_uring all pass
 * through them.
 *
 * DNS queries and connections to names are redirected to the proxy. The recvmsg, getpeername and
 * getsockname hooks then show both sides the original destination.
 */

#include "net/net.h"

#define DNS_PORT 53

static __always_inline struct endpoint get_endpoint(struct bpf_sock_addr *call, bool ipv6)
{
	struct endpoint endpoint = {.port = bpf_ntohs(call->user_port)};

	if (ipv6) {
		__be32 words[4] = {call->user_ip6[0], call->user_ip6[1], call->user_ip6[2],
		                   call->user_ip6[3]};

		endpoint.address = address_from_ipv6(words);
	} else {
		endpoint.address = address_from_ipv4(call->user_ip4);
	}
	return endpoint;
}

static __always_inline void set_endpoint(struct bpf_sock_addr *call, bool ipv6,
                                         const struct endpoint *endpoint)
{
	__be32 words[4];

	address_to_ipv6(&endpoint->address, words);
	if (ipv6) {
		call->user_ip6[0] = words[0];
		call->user_ip6[1] = words[1];
		call->user_ip6[2] = words[2];
		call->user_ip6[3] = words[3];
	} else {
		call->user_ip4 = words[3];
	}
	call->user_port = bpf_htons(endpoint->port);
}

/* Turns 0 or a negative errno into the result of a cgroup program. */
static __always_inline int fail_with(int error)
{
	if (!error)
		return PASS;
	bpf_set_retval(lsm_result(error));
	return REJECT;
}

static __always_inline struct sock *server_socket_at(struct bpf_sock_addr *call,
                                                     const struct endpoint *endpoint)
{
	struct endpoint from = {.address = endpoint->address};

	if (call->protocol == IPPROTO_UDP)
		from.port = KERNEL_READ((struct sock *)untyped(call->sk), __sk_common.skc_num);
	return find_socket(call, call->protocol, &from, endpoint);
}

/* Whether a destination must be redirected to the sandbox's proxy. */
static __always_inline bool is_for_proxy(const struct sandbox *sandbox,
                                         const struct destination *destination)
{
	const struct range_query *query = &destination->query;
	const struct address *address = &query->endpoint.address;

	if (!proxy_listener_for(sandbox, address, destination->protocol)->port)
		return false;
	if (address_is_synthetic(address) && destination->protocol == IPPROTO_TCP)
		return query->rule[RANGE_NAMED] || sandbox->config.mode != MODE_ENFORCE;
	/* A range that happens to include the DNS server must not bypass the rules on names. */
	if (query->endpoint.port == DNS_PORT)
		return !destination->allowed ||
		       (destination->rule != BUILTIN_OWN && !query->port_named);
	if (destination->allowed && destination->rule != query->rule[RANGE_ANY])
		return false;
	return destination->protocol == IPPROTO_TCP && query->rule[RANGE_NAMED] &&
	       !query->rule[RANGE_DENY];
}

/*
 * A destination as it passes through the layers. An inner layer may redirect it, and the outer ones
 * then check the new endpoint.
 */
struct connect_request {
	struct endpoint endpoint;
	bool sending;
	bool redirected;
};

static __always_inline int redirect_to_proxy(struct bpf_sock_addr *call, struct sandbox *sandbox,
                                             struct connect_request *request,
                                             struct destination *destination,
                                             struct socket_state *state)
{
	struct endpoint *endpoint = &destination->query.endpoint;

	state->original = *endpoint;
	state->redirected = request->redirected = true;
	state->announced = false;
	endpoint->port =
		proxy_listener_for(sandbox, &endpoint->address, destination->protocol)->port;
	endpoint->address = address_loopback_like(&endpoint->address);
	request->endpoint = *endpoint;
	destination->server_socket = server_socket_at(call, endpoint);
	destination_check(sandbox, destination);
	if (!destination->server_socket || !destination->allowed)
		return -ECONNREFUSED;
	if (proxy_serves_cgroup(cgroup_of_socket(untyped(call->sk)), sandbox->id,
	                        (__u64)destination->server_socket))
		return 0;
	*endpoint = state->original;
	destination->allowed = false;
	destination->rule = BUILTIN_PROXY;
	return destination_report(sandbox, destination) ?: -ECONNREFUSED;
}

__noinline int check_connect(struct bpf_sock_addr *call, struct sandbox *sandbox,
                             struct connect_request *request)
{
	struct destination destination = {.protocol = call->protocol};
	struct endpoint *endpoint = &destination.query.endpoint;
	struct sock *sk = untyped(call->sk);
	struct socket_state *state;
	bool loopback;

	if (!sandbox || !request)
		return -EACCES;
	if (is_kernel_socket(sk))
		return 0;
	*endpoint = request->endpoint;
	if (address_is_unspecified(&endpoint->address))
		endpoint->address = address_loopback_like(&endpoint->address);
	loopback = address_is_loopback(&endpoint->address);
	/* Resolvers connect UDP sockets only to learn a route, so check UDP when it is sent. */
	if (sandbox->config.guard) {
		if (request->redirected || in_user_netns(sk) ||
		    (destination.protocol == IPPROTO_UDP && !request->sending && !loopback))
			return 0;
		destination_check(sandbox, &destination);
		return destination_report(sandbox, &destination);
	}
	state = bpf_sk_storage_get(&socket_states, call->sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
	if (!state)
		return -ENOBUFS;

	/*
	 * The kernel would take 0.0.0.0 as the address that the socket is bound to, so use
	 * loopback.
	 */
	request->endpoint = *endpoint;
	if (loopback)
		destination.server_socket = server_socket_at(call, endpoint);
	destination_check(sandbox, &destination);

	if (is_for_proxy(sandbox, &destination) && in_host_netns(sandbox, sk))
		return redirect_to_proxy(call, sandbox, request, &destination, state);
	/* During an upgrade, the other version of this program may have redirected it already. */
	request->redirected |= is_proxy_listener(sandbox, endpoint, destination.protocol);
	if (destination.allowed && request->redirected)
		return 0;
	if (!request->sending)
		state->redirected = false;

	/*
	 * Nothing listens there. Let the kernel refuse, as a client may be waiting for a server to
	 * start.
	 */
	if (loopback && !destination.server_socket)
		return 0;
	if (broadcast_check(sandbox, &destination, (__u64)sk))
		return destination_report(sandbox, &destination);
	if (destination.protocol == IPPROTO_UDP &&
	    ((!request->sending && !loopback) ||
	     (destination.allowed && !is_new_destination(state, endpoint))))
		return 0;
	return destination_report(sandbox, &destination);
}

static __always_inline int check_destination(struct bpf_sock_addr *call, bool ipv6, bool sending)
{
	struct connect_request request = {.endpoint = get_endpoint(call, ipv6), .sending = sending};
	int result;

	/*
	 * The kernel runs every cgroup program, even after one has refused. During an upgrade two
	 * versions of this one are attached, so keep the first one's refusal.
	 */
	if (bpf_get_retval())
		return REJECT;
	result = check_policies(check_connect(call, sandbox, &request));

	set_endpoint(call, ipv6, &request.endpoint);
	return fail_with(result);
}

SEC("cgroup/connect4")
int connect4(struct bpf_sock_addr *call)
{
	return check_destination(call, false, false);
}

SEC("cgroup/connect6")
int connect6(struct bpf_sock_addr *call)
{
	return check_destination(call, true, false);
}

SEC("cgroup/sendmsg4")
int sendmsg4(struct bpf_sock_addr *call)
{
	return check_destination(call, false, true);
}

SEC("cgroup/sendmsg6")
int sendmsg6(struct bpf_sock_addr *call)
{
	return check_destination(call, true, true);
}

/* Resolvers drop an answer that does not come from the server that they asked. */
static __always_inline int hide_proxy(struct bpf_sock_addr *call, bool ipv6)
{
	struct socket_state *state = bpf_sk_storage_get(&socket_states, call->sk, 0, 0);
	struct endpoint peer;

	if (!state || !state->redirected || (!ipv6 && !address_is_ipv4(&state->original.address)))
		return PASS;
	peer = get_endpoint(call, ipv6);
	if (check_current_layers(is_proxy_listener(sandbox, &peer, call->protocol)))
		set_endpoint(call, ipv6, &state->original);
	return PASS;
}

SEC("cgroup/recvmsg4")
int recvmsg4(struct bpf_sock_addr *call)
{
	return hide_proxy(call, false);
}

SEC("cgroup/recvmsg6")
int recvmsg6(struct bpf_sock_addr *call)
{
	return hide_proxy(call, true);
}

SEC("cgroup/getpeername4")
int getpeername4(struct bpf_sock_addr *call)
{
	return hide_proxy(call, false);
}

SEC("cgroup/getpeername6")
int getpeername6(struct bpf_sock_addr *call)
{
	return hide_proxy(call, true);
}

/* The proxy's first getsockname() on a connection tells it where the client meant to go. */
static __always_inline int reveal_destination(struct bpf_sock_addr *call, bool ipv6)
{
	struct sock *sk = untyped(call->sk);
	struct flow flow = {
		.proxy_cgroup = cgroup_of_socket(sk),
		.listener_port = KERNEL_READ(sk, __sk_common.skc_num),
		.client_port = bpf_ntohs(KERNEL_READ(sk, __sk_common.skc_dport)),
	};
	const struct endpoint *original = bpf_map_lookup_elem(&flows, &flow);

	if (original && call->protocol == IPPROTO_TCP) {
		set_endpoint(call, ipv6, original);
		bpf_map_delete_elem(&flows, &flow);
	}
	return PASS;
}

SEC("cgroup/getsockname4")
int getsockname4(struct bpf_sock_addr *call)
{
	return reveal_destination(call, false);
}

SEC("cgroup/getsockname6")
int getsockname6(struct bpf_sock_addr *call)
{
	return reveal_destination(call, true);
}

/* Whether binding would take a share of the traffic for a socket of the host's. */
static __always_inline bool shadows_host(struct bpf_sock_addr *call, struct sandbox *sandbox,
                                         struct endpoint endpoint)
{
	struct sock *server_socket;

	if (address_is_unspecified(&endpoint.address))
		endpoint.address = address_loopback_like(&endpoint.address);
	server_socket = server_socket_at(call, &endpoint);
	return server_socket && !sandbox_has_socket(sandbox, server_socket);
}

__noinline int check_port(struct bpf_sock_addr *call, struct sandbox *sandbox,
                          struct endpoint *endpoint)
{
	struct event event = {.op = OP_LISTEN, .rule = BUILTIN_LISTEN, .protocol = call->protocol};
	struct sock *sk = untyped(call->sk);
	struct endpoint as_ipv4;
	int result;

	if (!sandbox || !endpoint)
		return -EACCES;
	event.endpoint = *endpoint;
	if (!event.endpoint.port || is_kernel_socket(sk))
		return 0;
	if (event.protocol == IPPROTO_UDP && !may_listen(sandbox, sk, &event.endpoint.address)) {
		result = refuse(sandbox, &event, -EACCES);
		if (result)
			return result;
	}

	as_ipv4 = (struct endpoint){.address.low = IPV4_MAPPED, .port = event.endpoint.port};
	if (!shadows_host(call, sandbox, event.endpoint) &&
	    !(!event.endpoint.address.high && !event.endpoint.address.low &&
	      shadows_host(call, sandbox, as_ipv4)))
		return 0;
	/*
	 * Without a reuse option, return the usual EADDRINUSE, so that a server tries the next
	 * port.
	 */
	if (!KERNEL_READ_BITS(sk, __sk_common.skc_reuseport) &&
	    !(event.protocol == IPPROTO_UDP && KERNEL_READ_BITS(sk, __sk_common.skc_reuse)))
		return mode_allows(sandbox, BUILTIN_OUTSIDE) ? 0 : -EADDRINUSE;
	event.rule = BUILTIN_OUTSIDE;
	return refuse(sandbox, &event, -EACCES);
}

static __always_inline int check_bind(struct bpf_sock_addr *call, bool ipv6)
{
	struct endpoint endpoint = get_endpoint(call, ipv6);

	return fail_with(check_sandboxes(check_port(call, sandbox, &endpoint)));
}

SEC("cgroup/bind4")
int bind4(struct bpf_sock_addr *call)
{
	return check_bind(call, false);
}

SEC("cgroup/bind6")
int bind6(struct bpf_sock_addr *call)
{
	return check_bind(call, true);
}
