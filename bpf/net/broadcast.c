// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel loops IPv4 multicast and broadcast back to the host without calling the egress hook.
 * So these destinations are checked wherever an address is given, including connect().
 *
 * A subnet's broadcast address is found by walking the kernel's list of devices. User space cannot
 * supply the subnets, because the daemon starts before the network. Devices and their addresses are
 * freed by RCU, so the walk takes no lock.
 */

#include "net/net.h"

#define MAX_STEPS (1 << 20)

struct subnet_search {
	struct list_head *head, *next;
	struct in_ifaddr *subnet;
	__be32 address;
	bool done;
};

static __always_inline bool broadcasts_at(struct in_ifaddr *subnet, __be32 address)
{
	__be32 own = KERNEL_READ(subnet, ifa_address), hosts = ~KERNEL_READ(subnet, ifa_mask);

	/* A /32 often has its own address as its broadcast address. */
	return (address == KERNEL_READ(subnet, ifa_broadcast) && address != own) ||
	       (bpf_ntohl(hosts) > 1 && address == (own | hosts));
}

static long visit_subnet(__u32 round, void *context)
{
	struct subnet_search *search = *(struct subnet_search **)context;
	struct in_ifaddr *subnet = search->subnet;
	struct list_head *link = search->next;

	if (subnet) {
		search->subnet = KERNEL_READ(subnet, ifa_next);
		return stop_if(broadcasts_at(subnet, search->address));
	}
	search->done = link == search->head;
	search->subnet =
		KERNEL_READ(kernel_container(link, struct net_device, dev_list), ip_ptr, ifa_list);
	search->next = KERNEL_READ(link, next);
	return stop_if(search->done);
}

__noinline int subnets_search(struct subnet_search *search)
{
	if (search)
		repeat(MAX_STEPS, visit_subnet, &search);
	return 0;
}

/*
 * Whether an address is a subnet's broadcast address. Returns true if the search does not finish.
 */
static __always_inline bool is_broadcast(struct sock *sk, __u32 address)
{
	struct net *network = KERNEL_READ(sk, __sk_common.skc_net.net);
	struct subnet_search search = {
		.head = (void *)network + bpf_core_field_offset(struct net, dev_base_head),
		.next = KERNEL_READ(network, dev_base_head.next),
		.address = bpf_htonl(address),
	};

	subnets_search(&search);
	return !search.done;
}

__noinline int broadcast_check(struct sandbox *sandbox, struct destination *destination, __u64 sk)
{
	const struct address *address;

	if (!sandbox || !destination || sandbox->config.guard ||
	    destination->protocol != IPPROTO_UDP ||
	    (destination->allowed && destination->query.rule[RANGE_ALLOW]))
		return false;
	address = &destination->query.endpoint.address;
	if (address_is_loopback(address) ||
	    !(address_is_group(address) ||
	      (address_is_ipv4(address) && is_broadcast((void *)sk, address->low))))
		return false;
	destination->allowed = false;
	destination->rule = ranges_refusal(&destination->query);
	return true;
}
