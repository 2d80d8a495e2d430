// SPDX-License-Identifier: GPL-2.0-only

#include "audit/event_decoder.h"

#define FLOWS 4096

struct flow {
	struct actor *actor;
	uint16_t port;
	uint8_t protocol;
};

static struct flow *flow_at(struct event_decoder *decoder, uint8_t protocol, uint16_t port)
{
	decoder->flows = decoder->flows ?: xcalloc(FLOWS, sizeof(struct flow));
	return &decoder->flows[(port + protocol) % FLOWS];
}

/* Copies an actor and its texts into one allocation. */
static struct actor *actor_copy(const struct actor *actor)
{
	const char *comm = actor->comm ?: "", *exe = actor->exe ?: "",
		   *cgroup = actor->cgroup ?: "";
	struct actor *copy =
		xcalloc(1, sizeof(*copy) + strlen(comm) + strlen(exe) + strlen(cgroup) + 3);
	char *out = (char *)(copy + 1);

	*copy = *actor;
	copy->comm = out;
	copy->exe = out = stpcpy(out, comm) + 1;
	copy->cgroup = out = stpcpy(out, exe) + 1;
	stpcpy(out, cgroup);
	return copy;
}

void decoder_count_lost(struct event_decoder *decoder, uint64_t count)
{
	if (count)
		decoder_emit(decoder, (struct event){.op = OP_LOST, .count = count});
}

/* The kernel knows only addresses. One may be synthetic, or have a name in /etc/hosts. */
static void add_name(const struct event_decoder *decoder, struct event *event, char name[HOST_SIZE])
{
	const struct names *names = decoder->names;
	struct address address =
		names ? names_from_twin(names, &event->endpoint.address) : event->endpoint.address;
	struct name_verdict verdict;

	if (synthetic_read(decoder->synthetic_names, &address, name)) {
		event->host = name;
		event->has_endpoint = false;
	} else if (names && event->rule == BUILTIN_UNLISTED &&
	           !address_is_loopback(&event->endpoint.address)) {
		for_each(host, &names->hosts)
			if (!event->host && address_equal(&host->address, &event->endpoint.address))
				event->host = host->name;
	}
	if (!event->host || event->rule == BUILTIN_SOCKET)
		return;
	if (event->protocol == IPPROTO_UDP) {
		event->rule = BUILTIN_PROXY;
		event->detail = "UDP goes only to listed addresses, not to names";
	} else if (names) {
		verdict = names_check(names, event->host, event->endpoint.port);
		event->rule = verdict.allowed ? event->rule : verdict.rule;
	}
}

static bool is_self_test(const struct event *event)
{
	return event->op == OP_CREATE && event->verdict == VERDICT_DENY && event->path &&
	       endswith(event->path, SELF_TEST_NAME);
}

void decoder_take_event(struct event_decoder *decoder, struct event event)
{
	_cleanup_free_ char *abstract = NULL;
	char name[HOST_SIZE];

	if (TAKE_AS(decoder->awaits_self_test, false) && is_self_test(&event)) {
		replace(&decoder->self_test_path, xstrdup(event.path));
		return;
	}
	if (event.op == OP_FLOW) {
		struct flow *flow = flow_at(decoder, event.protocol, event.endpoint.port);

		free(flow->actor);
		*flow = (struct flow){actor_copy(&event.actor), event.endpoint.port,
		                      event.protocol};
		return;
	}
	if (event.op == OP_UNIX && event.detail) {
		abstract = xformat("@%s", TAKE_PTR(event.detail));
		event.path = abstract;
	}
	if (event.op == OP_CONNECT && event.has_endpoint)
		add_name(decoder, &event, name);
	decoder->on_event(&event, decoder->context);
}

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

struct actor decoder_find_client(struct event_decoder *decoder, uint8_t protocol, uint16_t port)
{
	const struct flow *flow = flow_at(decoder, protocol, port);

	return flow->actor && flow->port == port && flow->protocol == protocol ? *flow->actor
	                                                                       : (struct actor){};
}

void decoder_take_report(struct event_decoder *decoder, const struct proxy_report *report)
{
	struct event event = {
		.op = report->op,
		.verdict = report->verdict,
		.rule = report->rule,
		.host = or_null(report->host),
		.detail = or_null(report->detail),
		.method = or_null(report->method),
		.path = or_null(report->path),
		.credential = or_null(report->credential),
		.endpoint = report->endpoint,
		.has_endpoint = report->has_endpoint,
		.protocol = report->protocol,
		.actor = decoder_find_client(decoder, report->protocol, report->client_port),
	};

	decoder_count_lost(decoder, report->lost & UINT32_MAX);
	if (event.verdict)
		decoder_emit(decoder, event);
}

void decoder_take_record(struct event_decoder *decoder, const struct record *record, size_t size)
{
	struct record_texts texts;
	struct event event;

	if (event_from_record(record, size, &texts, &event))
		decoder_take_event(decoder, event);
	else
		decoder_count_lost(decoder, 1);
}

void decoder_emit(struct event_decoder *decoder, struct event event)
{
	clock_gettime(CLOCK_REALTIME, &event.time);
	decoder->on_event(&event, decoder->context);
}

void decoder_clear(struct event_decoder *decoder)
{
	for (size_t i = 0; decoder->flows && i < FLOWS; i++)
		free(decoder->flows[i].actor);
	free(TAKE_PTR(decoder->flows));
	replace(&decoder->self_test_path, NULL);
}
