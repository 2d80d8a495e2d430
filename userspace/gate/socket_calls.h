/* SPDX-License-Identifier: GPL-2.0-only */
/* The handlers of the socket calls. Each takes its arguments from the call. */
#pragma once

#include "gate/socket.h"

long gate_socket(struct call *call);
long gate_setsockopt(struct call *call);
long gate_connect(struct call *call);
long gate_bind(struct call *call);
long gate_listen(struct call *call);
long gate_shutdown(struct call *call);
long gate_getpeername(struct call *call);

/* Fails unless the socket is of a kind that the gate can check, and may be given another peer. */
int check_socket(struct call *call, const struct held_socket *socket);
