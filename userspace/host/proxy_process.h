/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts, replaces and stops the processes of cordon-proxy, and receives their reports. */
#pragma once

#include "base/message.h"
#include "host/secret_helper.h"
#include "host/user.h"
#include "proxy/core/proxy.h"

struct trust_setup;

struct proxy_options {
	const struct ruleset *ruleset;
	const struct user *user;       /* for root, the proxy runs as nobody */
	const struct secrets *secrets; /* or NULL */
	const char *cgroup_procs;      /* the file by which the proxy enters its cgroup, or NULL */
	const char *synthetic_names;   /* a file that keeps the table for a later proxy, or NULL */

	/*
	 * Appends the sockets that the proxy is to serve: non-blocking, and either listening TCP or
	 * bound UDP ones. A socket belongs to the cgroup and the user that made it, so this is
	 * called in the forked child, after it has changed both and before the exec. It must not
	 * log.
	 */
	int (*open_listeners)(struct ancillary_data *listeners);

	/*
	 * May be NULL. The parent calls this on those sockets before the proxy serves them, where a
	 * policy on the proxy's cgroup could refuse listen().
	 */
	int (*start_listening)(const struct ancillary_data *listeners);

	/*
	 * How many of those come first, and are only for the back end. The proxy also serves a unix
	 * socket, each message on which is a struct endpoint with a connection that was meant for
	 * it.
	 */
	size_t unserved_listeners;

	const int *ask_socket; /* the proxy's end of the socket in proxy/core/ask.h, or NULL */
};

struct proxy {
	pid_t pid;
	int control; /* the proxy ends when this is closed */
	int reports, synthetic_names;
	VEC(struct draining_proxy {
		pid_t pid;
		int control;
		uint64_t since;
	})
	draining; /* replaced proxies that still relay connections, the oldest first */
	struct secret_helper helper;
};

#define PROXY_NONE                                                                                 \
	{                                                                                          \
		.control = -EBADF, .reports = -EBADF, .synthetic_names = -EBADF                    \
	}

/*
 * Opens cordon-proxy, unless this process has already. Every proxy is executed from that one
 * descriptor, whatever has become of the path. The functions below call this; a process that may
 * start its first proxy much later calls it at its own start. Logs its failures.
 */
int proxy_open_program(void);

/* Has a short-lived proxy, which runs as `user`, make the run's CA. Logs its failures. */
int proxy_make_ca(const struct user *user, struct trust_setup *ret);

/*
 * Starts a proxy, and waits until it is confined and ready. The caller gets copies of the listeners
 * for the back end, and then closes them, so that they die with the proxy. Logs its failures.
 *
 * A proxy with neither secrets nor a cgroup of its own starts on demand: cordon-proxy is executed
 * when a listener has its first client, or for proxy_replace(). If that fails, the listeners close
 * and proxy->control hangs up, as when a proxy dies.
 */
int proxy_start(const struct proxy_options *options, struct proxy *proxy,
                struct ancillary_data *ret_listeners);

/*
 * Starts a proxy with other rules on the same listeners. The old proxy relays its connections to
 * their end. On failure no proxy is left running. Logs its failures.
 */
int proxy_replace(const struct proxy_options *options, struct proxy *proxy);

/*
 * These are the two halves of proxy_replace(). The first executes the program into a PROXY_NONE,
 * which the caller clears in the end, and leaves the running proxy alone even if it fails.
 */
int proxy_spawn_successor(const struct proxy_options *options, struct proxy *successor);
int proxy_hand_over(const struct proxy_options *options, struct proxy *proxy,
                    struct proxy *successor);

/* Returns whether the current proxy has neither ended nor been stopped by a signal. */
bool proxy_is_running(const struct proxy *proxy);

/*
 * Reaps the draining proxies that have ended, and kills the oldest of the others until the rest are
 * within both limits. Returns how many it has killed.
 */
size_t proxy_limit_draining(struct proxy *proxy, size_t max_count, uint64_t max_milliseconds);

/*
 * These two go before and after any change to the sandbox's rules on files. In between, no
 * credential's source is read. The second logs its failures, after which no secret is renewed.
 */
void proxy_pause_renewal(struct proxy *proxy);
void proxy_resume_renewal(const struct proxy_options *options, struct proxy *proxy);

/* Ends the proxy and all that are draining. The reports that they have sent can still be read. */
void proxy_stop(struct proxy *proxy);

/* Stops the proxy, closes its descriptors, and resets it to PROXY_NONE. */
void proxy_clear(struct proxy *proxy);

/*
 * Receives the next report. Returns -EAGAIN if none waits, and -EPIPE once the proxy has ended or
 * has sent a malformed one.
 */
int proxy_receive(int reports, struct proxy_report *ret);
