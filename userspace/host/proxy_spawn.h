/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes the process for cordon-proxy, without privilege. proxy_process.c then configures it. */
#pragma once

#include "host/proxy_process.h"

/*
 * Sets proxy->pid and proxy->control, even on failure. Unless the proxy starts on demand, this
 * waits until the program runs.
 */
int proxy_spawn(const struct proxy_options *options, bool on_demand, struct proxy *proxy,
                struct ancillary_data *ret_listeners);

/* Sends a command or an answer on the control socket. `with` may be NULL. */
int proxy_send_int(int control, int value, const struct ancillary_data *with);

/* Returns the int that the proxy sends next, or -ESRCH if it has ended. `ret_fds` may be NULL. */
int proxy_receive_int(int control, struct ancillary_data *ret_fds);
