// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/event_pipeline.h"

#include "audit/log_line.h"
#include "backend/bpf/daemon_protocol.h"
#include "backend/bpf/event_source.h"
#include "backend/bpf/instance_record.h"
#include "backend/bpf/ring_reader.h"
#include "base/process.h"
#include "daemon/sinks.h"
#include <sys/param.h>

#define BATCH 32
#define BATCH_MS 20            /* a slow journal can make each event of a batch wait */
#define FLUSH_INTERVAL_MS 1000 /* how long a flood's repeats are held back */

static struct slot_counters *counters_of(const struct event_pipeline *pipeline)
{
	return &pipeline->sinks->checkpoint->counters[pipeline->slot];
}

static bool deliver(json_t *object, uint64_t events, void *context)
{
	struct sink_writer *sink_writer = context;
	const struct event_pipeline *pipeline = sink_writer->pipeline;
	bool attached = pipeline->owner == OWNER_IS_ACTOR;
	struct delivery delivery = {
		.sink = sink_writer - pipeline->writers,
		.slot = pipeline->slot,
		.owner = attached ? (uid_t)json_integer_value(json_object_get(object, "uid"))
	                          : pipeline->owner,
		.is_lost = streq(log_field_text(object, "op"), op_names[OP_LOST]),
	};

	/* Root's own runs have no quota, but uid 0 under an attached policy is not trusted. */
	delivery.is_limited =
		(attached || delivery.owner) && !(delivery.is_lost && pipeline->must_count);
	if (delivery.is_lost && !attached && !json_object_get(object, "uid"))
		json_object_set_new(object, "uid", json_integer(delivery.owner));
	return sinks_deliver(pipeline->sinks, &delivery, object, events);
}

static void on_event(const struct event *event, void *context)
{
	struct event_pipeline *pipeline = context;
	_cleanup_free_ char *builtin = builtin_rule_name(event->rule);
	const char *rule = builtin;

	for_each(rule_names, &pipeline->rule_name_history)
		rule = rule_names_find(rule_names, event->rule) ?: rule;
	for (int sink = 0; sink < SINKS; sink++)
		audit_writer_add(&pipeline->writers[sink].writer, event, rule);
	if (pipeline->on_refusal && event->verdict == VERDICT_DENY) {
		json_t *held = pipeline->writers[SINK_FILE].writer.held
		                       ?: pipeline->writers[SINK_JOURNAL].writer.held;
		json_auto_t *fields = held ? json_incref(held) : event_fields(event, rule);

		pipeline->on_refusal(pipeline, event, fields);
	}
	pipeline->events_read += event->op == OP_LOST ? event->count : 1;
}

/* One store saves both numbers, so that after a crash each record is either unread or counted. */
static void save_progress(struct event_pipeline *pipeline)
{
	__atomic_store_n(&counters_of(pipeline)->progress,
	                 (uint64_t)pipeline->events_read << 32 |
	                         (uint32_t)pipeline->event_source.position,
	                 __ATOMIC_SEQ_CST);
}

static void flush_writers(struct event_pipeline *pipeline)
{
	for (int sink = 0; sink < SINKS; sink++)
		audit_writer_flush(&pipeline->writers[sink].writer);
	pipeline->flushed = monotonic_now();
}

void pipeline_flush(struct event_pipeline *pipeline)
{
	pipeline->must_count = true;
	flush_writers(pipeline);
	pipeline->must_count = false;
}

void pipeline_emit(struct event_pipeline *pipeline, struct event event)
{
	sinks_reopen_if_rotated(pipeline->sinks);
	decoder_emit(&pipeline->decoder, event);
	save_progress(pipeline);
	flush_writers(pipeline);
}

/* Counts as many of the kernel's lost events as it can under their users. Returns the rest. */
static uint64_t attribute_losses(struct event_pipeline *pipeline, uint64_t lost)
{
	const struct sandbox *banks = pipeline->event_source.sandbox;
	ring_losses *known = &pipeline->ring_losses;

	ring_losses_take(pipeline->kernel, banks[0].id ?: banks[1].id, known);
	/* During a flood the users' counts are ahead of the total, and the excess waits here. */
	while (lost && known->count) {
		struct ring_loss *last = &known->items[known->count - 1];
		uint64_t count = MIN(lost, last->count);

		for (int sink = 0; sink < SINKS; sink++)
			audit_writer_count_lost(&pipeline->writers[sink].writer, last->uid, count);
		lost -= count;
		last->count -= count;
		known->count -= !last->count;
	}
	return lost;
}

static void handle_message(struct event_pipeline *pipeline, const struct message *message)
{
	uint64_t lost;

	if (pipeline->forward)
		pipeline->forward(message, pipeline->context);
	if (message->kind != MESSAGE_LOST) {
		message_decode(message, &pipeline->decoder);
		save_progress(pipeline);
		return;
	}
	lost = pipeline->owner == OWNER_IS_ACTOR ? attribute_losses(pipeline, message->lost)
	                                         : message->lost;
	decoder_count_lost(&pipeline->decoder, lost);
	/* The kernel's lost events have a counter of their own in the checkpoint. */
	pipeline->events_read -= lost;
	counters_of(pipeline)->lost = pipeline->event_source.lost;
}

bool pipeline_dispatch(struct event_pipeline *pipeline)
{
	uint64_t deadline = monotonic_now() + BATCH_MS;
	struct message message;
	int count = 0;
	bool more;

	sinks_reopen_if_rotated(pipeline->sinks);
	do {
		more = event_source_next(&pipeline->event_source, &message);
		if (more)
			handle_message(pipeline, &message);
	} while (more && ++count < BATCH && monotonic_now() < deadline);
	if (pipeline->event_source.reports < 0)
		pipeline->reports = sd_event_source_disable_unref(pipeline->reports);
	if (!more || monotonic_now() > pipeline->flushed + FLUSH_INTERVAL_MS)
		flush_writers(pipeline);
	if (more)
		sd_event_source_set_enabled(pipeline->deferred, SD_EVENT_ONESHOT);
	return more;
}

static int dispatch_once(struct event_pipeline *pipeline)
{
	if (!pipeline_dispatch(pipeline) && pipeline->idle)
		pipeline->idle(pipeline->context);
	return 0;
}

/*
 * The next batch is due on a timer that has always expired. sd-event would run a defer source
 * before all that is newer, and so serve no client for as long as a flood lasts.
 */
static int on_deferred(sd_event_source *event, uint64_t now, void *pipeline)
{
	return dispatch_once(pipeline);
}

static int on_ready(sd_event_source *event, int fd, uint32_t events, void *pipeline)
{
	return dispatch_once(pipeline);
}

void pipeline_pause(struct event_pipeline *pipeline, bool paused)
{
	sd_event_source_set_enabled(pipeline->ring, paused ? SD_EVENT_OFF : SD_EVENT_ON);
	sd_event_source_set_enabled(pipeline->deferred, paused ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

/* Restores the last daemon's position, and counts as lost what it had read and not written. */
static void adopt(struct event_pipeline *pipeline)
{
	const struct slot_counters *counters = counters_of(pipeline);
	struct rule_names latest = {}, previous = {};
	struct event_source *event_source = &pipeline->event_source;
	uint32_t ahead = (uint32_t)counters->progress - (uint32_t)event_source->position;

	rule_names_load(pipeline->slot, &latest, &previous);
	pipeline_add_rule_names(pipeline, &previous, 2);
	pipeline_add_rule_names(pipeline, &latest, 2);
	if (ahead <= ring_reader_end(&event_source->reader) - event_source->position)
		event_source->read_limit = event_source->position += ahead;
	event_source->lost = counters->lost;
	pipeline->events_read = counters->progress >> 32;
	for (int sink = 0; sink < SINKS; sink++)
		pipeline->writers[sink].writer.unreported =
			(uint32_t)(pipeline->events_read + counters->lost -
		                   counters->written[sink]);
}

int pipeline_open(struct event_pipeline *pipeline, const char *id, sd_event *loop,
                  const struct kernel *kernel, bool adopted)
{
	int r;

	assert(pipeline->sinks && pipeline->slot < SLOTS);
	pipeline->kernel = kernel;
	pipeline->event_source = (struct event_source)EVENT_SOURCE_NONE;
	pipeline->decoder = (struct event_decoder){
		.on_event = on_event, .context = pipeline, .synthetic_names = -EBADF};
	for (int sink = 0; sink < SINKS; sink++)
		pipeline->writers[sink] = (struct sink_writer){
			.pipeline = pipeline,
			.writer = {.deliver = sinks_have(pipeline->sinks, sink) ? deliver : NULL,
		                   .context = &pipeline->writers[sink],
		                   .sandbox = id},
		};
	if (!adopted)
		*counters_of(pipeline) = (struct slot_counters){};
	if (!pipeline->slot)
		return 0;
	r = event_source_open(kernel, pipeline->slot, &pipeline->event_source);
	if (r < 0)
		return r;
	if (adopted)
		adopt(pipeline);
	r = sd_event_add_io(loop, &pipeline->ring, pipeline->event_source.reader.fd, EPOLLIN,
	                    on_ready, pipeline);
	if (r >= 0)
		r = sd_event_add_time(loop, &pipeline->deferred, CLOCK_MONOTONIC, 0, 1, on_deferred,
		                      pipeline);
	return r < 0 ? log_error(r, "cannot watch the ring buffer: %m") : 0;
}

int pipeline_set_proxy(struct event_pipeline *pipeline, int reports, int synthetic_names)
{
	int r = 0;

	pipeline->reports = sd_event_source_disable_unref(pipeline->reports);
	if (reports >= 0)
		r = sd_event_add_io(sd_event_source_get_event(pipeline->ring), &pipeline->reports,
		                    reports, EPOLLIN, on_ready, pipeline);
	pipeline->event_source.reports = r < 0 ? -EBADF : reports;
	pipeline->decoder.synthetic_names = synthetic_names;
	return r < 0 ? log_error(r, "cannot watch the proxy: %m") : 0;
}

void pipeline_add_rule_names(struct event_pipeline *pipeline, struct rule_names *rule_names,
                             size_t kept)
{
	struct rule_names *oldest = pipeline->rule_name_history.items;

	if (!rule_names->bytes)
		return;
	while (pipeline->rule_name_history.count >= kept) {
		rule_names_clear(oldest);
		memmove(oldest, oldest + 1, --pipeline->rule_name_history.count * sizeof(*oldest));
	}
	vec_push(&pipeline->rule_name_history, TAKE_AS(*rule_names, (struct rule_names){}));
	for (int sink = 0; sink < SINKS; sink++)
		pipeline->writers[sink].writer.policy = pipeline_rule_names(pipeline)->policy;
}

const struct rule_names *pipeline_rule_names(const struct event_pipeline *pipeline)
{
	static const struct rule_names none;

	return pipeline->rule_name_history.count
	               ? &pipeline->rule_name_history.items[pipeline->rule_name_history.count - 1]
	               : &none;
}

void pipeline_close(struct event_pipeline *pipeline)
{
	if (!pipeline->sinks)
		return;
	pipeline_flush(pipeline);
	sd_event_source_disable_unref(pipeline->ring);
	sd_event_source_disable_unref(pipeline->reports);
	sd_event_source_disable_unref(pipeline->deferred);
	event_source_close(&pipeline->event_source);
	decoder_clear(&pipeline->decoder);
	for_each(rule_names, &pipeline->rule_name_history)
		rule_names_clear(rule_names);
	free(pipeline->rule_name_history.items);
	free(pipeline->ring_losses.items);
	*pipeline = (struct event_pipeline){};
}
