/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes what the kernel and the proxy say of one sandbox, and passes it on as events. */
#pragma once

#include "audit/summary.h"
#include "audit/trail.h"
#include "proxy/proxy.h"
#include "sandbox/lease.h"

struct witness {
	const struct ruleset *ruleset;
	const struct lease *lease;
	const struct proxy *proxy;
	struct reader *reader;
	struct trail trail;
	struct summary summary;
	event_fn *on_event;
	void *context;
	struct flow *flows; /* who is behind each port that the proxy may see */
	uint64_t kernel_lost, lost;
	bool proxy_gone;
};

/* Passes on a bounded number of events. True if more may wait. */
bool witness_drain(struct witness *witness);

/* An event of cordon's own, that happens now. */
void witness_note(struct witness *witness, struct event event);

void witness_clear(struct witness *witness);
