// SPDX-License-Identifier: GPL-2.0-only

#include "isolation/init/network.h"

#include "base/file.h"
#include "base/log.h"
#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <linux/ipv6.h>

#define CARD "eth0"

static struct sockaddr ipv4(const char *text)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
	} address = {.ipv4 = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text)}};

	return address.any;
}

static int set_up_ipv4(void)
{
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct rtentry route = {.rt_dst = ipv4("0.0.0.0"),
	                        .rt_genmask = ipv4("0.0.0.0"),
	                        .rt_gateway = ipv4(GUEST_GATEWAY),
	                        .rt_flags = RTF_UP | RTF_GATEWAY};

	if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) < 0 ||
	    ioctl(fd, SIOCSIFADDR,
	          &(struct ifreq){.ifr_name = CARD, .ifr_addr = ipv4(GUEST_ADDRESS)}) < 0 ||
	    ioctl(fd, SIOCSIFNETMASK,
	          &(struct ifreq){.ifr_name = CARD, .ifr_netmask = ipv4(GUEST_NETMASK)}) < 0 ||
	    ioctl(fd, SIOCSIFFLAGS,
	          &(struct ifreq){.ifr_name = CARD, .ifr_flags = IFF_UP | IFF_MULTICAST}) < 0 ||
	    ioctl(fd, SIOCADDRT, &route) < 0)
		return last_error();
	return 0;
}

static int set_up_ipv6(void)
{
	_cleanup_close_ int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct in6_ifreq address = {.ifr6_prefixlen = 64,
	                            .ifr6_ifindex = (int)if_nametoindex(CARD)};
	struct in6_rtmsg route = {.rtmsg_flags = RTF_UP | RTF_GATEWAY,
	                          .rtmsg_metric = 1,
	                          .rtmsg_ifindex = address.ifr6_ifindex};

	if (fd < 0)
		return 0;
	inet_pton(AF_INET6, GUEST_ADDRESS_6, &address.ifr6_addr);
	inet_pton(AF_INET6, GUEST_GATEWAY_6, &route.rtmsg_gateway);
	return ioctl(fd, SIOCSIFADDR, &address) < 0 || ioctl(fd, SIOCADDRT, &route) < 0
	               ? last_error()
	               : 0;
}

int network_set_up(int proc)
{
	int r;

	/* Nobody else is on this network, so an address can be used at once. */
	file_write_at(proc, "sys/net/ipv6/conf/" CARD "/accept_dad", "0");
	file_write_at(proc, "sys/net/ipv6/conf/" CARD "/accept_ra", "0");
	r = set_up_ipv4();
	if (r >= 0)
		r = set_up_ipv6();
	return r < 0 ? log_error(r, "cannot set " CARD " up: %m") : 0;
}
