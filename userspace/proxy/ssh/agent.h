/* SPDX-License-Identifier: GPL-2.0-only */
/* The sandbox's SSH agent socket, which passes what filter.h allows to the user's own agent. */
#pragma once

/* Accepts a connection on the socket. This is a libevent callback. */
void ssh_agent_accept(int listener, short events, void *server);
