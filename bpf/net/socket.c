// SPDX-License-Identifier: GPL-2.0-only
/* Limits a sandbox to the socket types and options that the other hooks can check. */

#include "net/net.h"

#define AF_RDS 21
#define AF_PPPOX 24
#define AF_RXRPC 33
#define AF_SMC 43
#define PROTOCOL_SMC 256
#define TCP_ULP 31

/* From <linux/in6.h>, whose struct in6_addr would clash with the relocatable one. */
#define IPV6_2292RTHDR 5
#define IPV6_2292PKTOPTIONS 6
#define IPV6_ADD_MEMBERSHIP 20
#define IPV6_JOIN_ANYCAST 27
#define IPV6_FLOWLABEL_MGR 32
#define IPV6_HOPOPTS 54
#define IPV6_RTHDRDSTOPTS 55
#define IPV6_RTHDR 57
#define IPV6_DSTOPTS 59
#define IPV6_FREEBIND 78

#include "socket_options.h"

static __always_inline int refuse_socket(struct sandbox *sandbox, const char *what)
{
	return refuse_builtin(sandbox, OP_CONNECT, BUILTIN_SOCKET, what, -EACCES);
}

/* These families send through kernel sockets, which no hook checks. */
static __always_inline bool uses_kernel_socket(int family, int protocol)
{
	return family == AF_RDS || family == AF_PPPOX || family == AF_RXRPC || family == AF_SMC ||
	       ((family == AF_INET || family == AF_INET6) && protocol == PROTOCOL_SMC);
}

static __always_inline bool has_address_rules(const struct sandbox *sandbox)
{
	const struct tables *tables = array_lookup(&policies, sandbox->slot);
	const struct layout *layout = tables ? table_layout(tables) : NULL;

	return !layout || layout->ranges;
}

HOOK(socket_create, int family, int type, int protocol, int kernel)
{
	if (kernel || family == AF_UNIX || (family == AF_NETLINK && protocol == NETLINK_ROUTE))
		return 0;
	if ((family == AF_INET || family == AF_INET6) &&
	    ((type == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP)) ||
	     (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP))))
		return 0;
	if (uses_kernel_socket(family, protocol))
		return check_policies(!sandbox->config.guard || has_address_rules(sandbox)
		                              ? refuse_socket(sandbox, "socket kind")
		                              : 0);
	return check_sandboxes(refuse_socket(sandbox, family == AF_NETLINK        ? "netlink"
	                                              : protocol == IPPROTO_MPTCP ? "mptcp"
	                                                                          : "socket kind"));
}

HOOK(socket_setsockopt, struct socket *socket, int level, int option)
{
	if (!is_bypass_option(level, option))
		return 0;
	return check_sandboxes(refuse_socket(sandbox, "socket option"));
}

/*
 * egress.c does not see a socket that was passed in from outside the sandbox, so such a socket may
 * not be given a new peer.
 */
static __always_inline int check_redirection(struct sandbox *sandbox, struct sock *sk)
{
	if (KERNEL_READ(sk, __sk_common.skc_family) == AF_UNIX || sandbox_has_socket(sandbox, sk) ||
	    is_kernel_socket(sk))
		return 0;
	return refuse_socket(sandbox, "the host's socket");
}

HOOK(socket_connect, struct socket *socket)
{
	return check_sandboxes(check_redirection(sandbox, KERNEL_READ(socket, sk)));
}

/* A connected UDP socket sends without naming an address, so address.c does not see it. */
static __always_inline int check_datagram(struct sandbox *sandbox, struct socket *socket)
{
	struct destination destination = {.protocol = IPPROTO_UDP};
	struct sock *sk = KERNEL_READ(socket, sk);
	struct socket_state *state;

	destination.query.endpoint = socket_peer(sk);
	if (address_is_loopback(&destination.query.endpoint.address) ||
	    address_is_unspecified(&destination.query.endpoint.address) ||
	    !sandbox_has_socket(sandbox, sk) || is_kernel_socket(sk) ||
	    (sandbox->config.guard && in_user_netns(sk)))
		return 0;

	destination_check(sandbox, &destination);
	broadcast_check(sandbox, &destination, (__u64)sk);
	sk = socket->sk;
	state = sk ? bpf_sk_storage_get(&socket_states, sk, 0, 0) : NULL;
	if (destination.allowed && state && !is_new_destination(state, &destination.query.endpoint))
		return 0;
	return destination_report(sandbox, &destination);
}

HOOK(socket_sendmsg, struct socket *socket, struct msghdr *message)
{
	if (KERNEL_READ(message, msg_name))
		return check_sandboxes(check_redirection(sandbox, KERNEL_READ(socket, sk)));
	if (KERNEL_READ(socket, sk, sk_protocol) != IPPROTO_UDP)
		return 0;
	return check_policies(check_datagram(sandbox, socket));
}

HOOK(socket_listen, struct socket *socket)
{
	struct event event = {.op = OP_LISTEN, .rule = BUILTIN_LISTEN, .protocol = IPPROTO_TCP};
	struct sock *sk = KERNEL_READ(socket, sk);
	int family = KERNEL_READ(sk, __sk_common.skc_family);
	__be32 words[4] = {};

	if (family == AF_UNIX)
		return 0;
	bpf_core_read(words, sizeof(words), &sk->__sk_common.skc_v6_rcv_saddr);
	event.endpoint.port = KERNEL_READ(sk, __sk_common.skc_num);
	event.endpoint.address =
		family == AF_INET6 ? address_from_ipv6(words)
				   : address_from_ipv4(KERNEL_READ(sk, __sk_common.skc_rcv_saddr));
	return check_sandboxes(sandbox_has_socket(sandbox, sk) &&
	                                       may_listen(sandbox, sk, &event.endpoint.address)
	                               ? 0
	                               : refuse(sandbox, &event, -EACCES));
}
