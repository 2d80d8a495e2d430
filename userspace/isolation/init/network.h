/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A microVM reaches other hosts through the VMM's own network stack, which makes ordinary
 * socket calls in the sandbox. These addresses are from a range that no real host has (RFC 6890).
 */
#pragma once

#define GUEST_NETWORK "192.0.0.0/27"
#define GUEST_NETMASK "255.255.255.224"
#define GUEST_GATEWAY "192.0.0.2"
#define GUEST_ADDRESS "192.0.0.15"
#define NAME_SERVER "192.0.0.53"

#define GUEST_NETWORK_6 "fd63:6f72:646f:766d::/64"
#define GUEST_GATEWAY_6 "fd63:6f72:646f:766d::2"
#define GUEST_ADDRESS_6 "fd63:6f72:646f:766d::15"

/* Brings loopback and the network card up. Logs its failures. */
int network_set_up(int proc);
