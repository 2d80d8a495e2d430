/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Turns what the enforcing side and the proxy say about one sandbox into events. The former knows
 * processes but no host names, and the latter knows names but no processes, so each one's events
 * are completed from the other's.
 */
#pragma once

#include "audit/event.h"
#include "proxy/core/proxy.h"

/* The last name of the directory that a sandbox tries to make, to show that it is confined. */
#define SELF_TEST_NAME "/probe"

struct event_decoder {
	event_fn *on_event;
	void *context;
	const struct names *names; /* NULL if the policy is not known here */
	int synthetic_names;       /* the proxy's table of them; borrowed, or negative */
	struct flow *flows;        /* which process is behind each port that the proxy may see */

	/* If this is set, and the first event is the refusal of the self-test, it is not passed on.
	 */
	bool awaits_self_test;
	char *self_test_path; /* the path in that event */
};

/* Takes an event from the enforcing side. */
void decoder_take_event(struct event_decoder *decoder, struct event event);

/* The same for one that is still in the BPF ring's format. */
void decoder_take_record(struct event_decoder *decoder, const struct record *record, size_t size);

/* Returns the process that last connected from this port, or zeros. It borrows from the decoder. */
struct actor decoder_find_client(struct event_decoder *decoder, uint8_t protocol, uint16_t port);

/* Takes a decision of the proxy's. */
void decoder_take_report(struct event_decoder *decoder, const struct proxy_report *report);

/* Emits a `lost` event, unless the count is 0. */
void decoder_count_lost(struct event_decoder *decoder, uint64_t count);

/* Emits an event of cordon's own, with the current time. */
void decoder_emit(struct event_decoder *decoder, struct event event);

void decoder_clear(struct event_decoder *decoder);
