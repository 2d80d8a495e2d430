/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol between cordon and cordon-proxy, on a SOCK_SEQPACKET socket. Each message is one
 * int, unless said otherwise. The proxy's side may send a negative errno in place of any answer,
 * and then ends.
 *
 *   1. The forked child sends 0, with the listeners that it has opened, and executes the proxy.
 *   2. The proxy makes itself not dumpable, and sends PROXY_PROTOCOL.
 *   3. cordon sends PROXY_SERVE, with descriptors in the order of enum proxy_fd. The proxy reads
 *      its configuration, confines itself, and answers 0.
 *   4. cordon may send PROXY_HAND_OVER. The proxy stops accepting, and answers 0 with its socket
 *      for reports and its listeners. It ends with its last connection.
 *   5. cordon shuts the socket down. The proxy ends within PROXY_GRACE_MS. If it is refreshing a
 *      login by then, it sends PROXY_IS_REFRESHING instead, and gets PROXY_REFRESH_GRACE_MS more.
 *
 * In step 3, cordon may send PROXY_MAKE_CA instead. The proxy answers 0, sends a struct trust_setup
 * and ends.
 *
 * For a start on demand, the child puts the exec off, leaves out step 2, and answers step 3 itself.
 * When it does execute the proxy, it repeats PROXY_SERVE on a new socket, where the answers go
 * unread. If the proxy fails then, cordon sees only that the control socket hangs up.
 */
#pragma once

/* Raise this with any change to these messages, to struct proxy_report or to config.c's format. */
#define PROXY_PROTOCOL 7

#define PROXY_PROGRAM "cordon-proxy"
#define PROXY_GRACE_MS 2000
#define PROXY_REFRESH_GRACE_MS 30000

/* The proxy's descriptors for steps 2 and 3, and for the rest. They differ only on demand. */
#define PROXY_SETUP_SOCKET 0
#define PROXY_CONTROL_SOCKET 1

/* The values depend on the version, so a proxy of another one refuses them even without step 2. */
enum proxy_command {
	PROXY_SERVE = PROXY_PROTOCOL << 8,
	PROXY_HAND_OVER,
	PROXY_MAKE_CA,
	PROXY_IS_REFRESHING,
};

enum proxy_fd {
	PROXY_FD_CONFIG, /* a sealed memfd from proxy_config_write() */
	PROXY_FD_SYNTHETIC_NAMES,
	PROXY_FD_REPORTS,
	PROXY_FD_LISTENERS, /* the first of any number; with a helper, its socket comes after them
	                     */
};
