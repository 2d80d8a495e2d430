/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Carries the events of one sandbox or attached policy from its ring buffer and proxy to the
 * sinks.
 */
#pragma once

#include "audit/event_decoder.h"
#include "backend/bpf/event_source.h"
#include "backend/bpf/ring_losses.h"
#include "daemon/sinks.h"
#include <systemd/sd-event.h>

/* With this as the owner, as for an attached policy, each event belongs to the user who caused it.
 */
#define OWNER_IS_ACTOR ((uid_t)-1)

struct event_pipeline {
	struct sinks *sinks; /* NULL until it is open */
	uint32_t slot;
	uid_t owner;
	message_fn *forward; /* gets each message as well; may be NULL */
	void (*idle)(
		void *); /* is called when none waits; may be NULL, and may close the pipeline */
	/* This is told of each refusal, and may be NULL. Repeats mostly come with the same
	 * `fields`. */
	void (*on_refusal)(const struct event_pipeline *pipeline, const struct event *event,
	                   json_t *fields);
	void *context; /* for those three */

	const struct kernel *kernel;
	ring_losses ring_losses; /* taken from the kernel, and not yet counted */
	struct event_source event_source;
	struct event_decoder decoder;
	VEC(struct rule_names) rule_name_history; /* the latest last */
	struct sink_writer {
		struct event_pipeline *pipeline;
		struct audit_writer writer;
	} writers[SINKS];
	uint32_t events_read;
	uint64_t flushed;
	bool must_count; /* for now, `lost` events are written whatever the quota says */
	sd_event_source *ring, *reports, *deferred;
};

/*
 * Opens a pipeline whose members up to `context` the caller has set. With slot 0 it has no ring
 * buffer. With `adopted`, it continues where an earlier daemon stopped. Logs its failures.
 */
int pipeline_open(struct event_pipeline *pipeline, const char *id, sd_event *loop,
                  const struct kernel *kernel, bool adopted);

/* Flushes and closes the pipeline, if it is open. */
void pipeline_close(struct event_pipeline *pipeline);

/* Sets the proxy's descriptors, which are borrowed and may be negative. Logs its failures. */
int pipeline_set_proxy(struct event_pipeline *pipeline, int reports, int synthetic_names);

/* Takes over the rule names of a new ruleset, and keeps the `kept` latest sets. */
void pipeline_add_rule_names(struct event_pipeline *pipeline, struct rule_names *rule_names,
                             size_t kept);

/* Returns the latest rule names, which are empty if there are none. */
const struct rule_names *pipeline_rule_names(const struct event_pipeline *pipeline);

/* Stops or resumes reading the ring buffer. */
void pipeline_pause(struct event_pipeline *pipeline, bool paused);

/* Handles one batch of messages, so that a flood starves nobody. Returns true if more may wait. */
bool pipeline_dispatch(struct event_pipeline *pipeline);

/* Logs an event that comes from neither the kernel nor the proxy. */
void pipeline_emit(struct event_pipeline *pipeline, struct event event);

/*
 * Writes the events that are being held back in case they repeat. Its `lost` events are exempt from
 * the quota, so call it only once a second.
 */
void pipeline_flush(struct event_pipeline *pipeline);
