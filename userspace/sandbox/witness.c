// SPDX-License-Identifier: GPL-2.0-only

#include "sandbox/witness.h"

#define FLOWS (1 << 17) /* every port of TCP and of UDP */
#define REPORT_BATCH 256

struct flow {
	struct actor *actor;
};

static struct flow *flow_at(struct witness *witness, uint8_t protocol, uint16_t port)
{
	witness->flows = witness->flows ?: xcalloc(FLOWS, sizeof(struct flow));
	return &witness->flows[(protocol == IPPROTO_UDP) << 16 | port];
}

/* In one allocation. */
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

static void pass_on(struct witness *witness, const struct event *event)
{
	_cleanup_free_ char *rule = ruleset_rule_name(witness->ruleset, event->rule);

	trail_add(&witness->trail, event, rule);
	summary_add(&witness->summary, event);
	if (witness->on_event)
		witness->on_event(event, witness->context);
}

static void lose(struct witness *witness, uint64_t count)
{
	witness->lost += count;
	trail_lose(&witness->trail, count);
	if (count && witness->on_event)
		witness->on_event(&(struct event){.op = OP_LOST, .count = count}, witness->context);
}

/* The kernel knows only addresses. One may stand in for a name, or have one in /etc/hosts. */
static void add_name(const struct witness *witness, struct event *event, char name[HOST_SIZE])
{
	const struct names *names = &witness->ruleset->names;
	struct name_verdict verdict;

	if (standin_read(witness->proxy->standins, &event->endpoint.address, name)) {
		event->host = name;
		event->has_endpoint = false;
	} else if (event->rule == WALL_UNLISTED && !address_is_loopback(&event->endpoint.address)) {
		for_each(host, &names->hosts)
			if (!event->host && address_equal(&host->address, &event->endpoint.address))
				event->host = host->name;
	}
	if (!event->host || event->rule == WALL_SOCKET)
		return;
	verdict = names_judge(names, event->host, event->endpoint.port);
	if (event->protocol == IPPROTO_UDP) {
		event->rule = WALL_PROXY;
		event->detail = "UDP goes only to listed addresses, not to names";
	} else if (!verdict.allowed) {
		event->rule = verdict.rule;
	}
}

static void on_record(const struct record *record, size_t size, void *context)
{
	struct witness *witness = context;
	_cleanup_free_ char *abstract = NULL;
	struct record_texts texts;
	char name[HOST_SIZE];
	struct event event;

	if (!event_from_record(record, size, &texts, &event)) {
		lose(witness, 1);
		return;
	}
	if (event.op == OP_FLOW) {
		struct flow *flow = flow_at(witness, event.protocol, event.endpoint.port);

		free(flow->actor);
		flow->actor = actor_copy(&event.actor);
		return;
	}
	if (event.op == OP_UNIX && event.detail) {
		abstract = xformat("@%s", TAKE_PTR(event.detail));
		event.path = abstract;
	}
	if (event.op == OP_CONNECT && event.has_endpoint)
		add_name(witness, &event, name);
	pass_on(witness, &event);
}

static void on_report(struct witness *witness, const struct proxy_report *report)
{
	const struct actor *actor = flow_at(witness, report->protocol, report->client_port)->actor;
	struct event event = {
		.op = report->op,
		.verdict = report->verdict,
		.rule = report->rule,
		.host = *report->host ? report->host : NULL,
		.detail = *report->detail ? report->detail : NULL,
		.method = *report->method ? report->method : NULL,
		.path = *report->path ? report->path : NULL,
		.credential = *report->credential ? report->credential : NULL,
		.endpoint = report->endpoint,
		.has_endpoint = report->has_endpoint,
		.protocol = report->protocol,
		.actor = actor ? *actor : (struct actor){},
	};

	lose(witness, report->lost);
	if (!event.verdict)
		return;
	clock_gettime(CLOCK_REALTIME, &event.time);
	pass_on(witness, &event);
}

bool witness_drain(struct witness *witness)
{
	bool more = reader_drain(witness->reader, on_record, witness);
	struct proxy_report report;
	uint64_t lost;

	for (int i = 0; !witness->proxy_gone; i++) {
		int r = i < REPORT_BATCH ? proxy_receive(witness->proxy->reports, &report)
		                         : -EAGAIN;

		witness->proxy_gone = r < 0 && r != -EAGAIN;
		more |= i == REPORT_BATCH;
		if (r < 0)
			break;
		/* The kernel announced the flow before the proxy could see it. */
		more |= reader_drain(witness->reader, on_record, witness);
		on_report(witness, &report);
	}

	lost = kernel_lost(&witness->lease->kernel, witness->lease->cgroup_id);
	if (lost > witness->kernel_lost) {
		lose(witness, lost - witness->kernel_lost);
		witness->kernel_lost = lost;
	}
	trail_flush(&witness->trail);
	return more;
}

void witness_note(struct witness *witness, struct event event)
{
	clock_gettime(CLOCK_REALTIME, &event.time);
	pass_on(witness, &event);
	trail_flush(&witness->trail);
}

void witness_clear(struct witness *witness)
{
	for (size_t i = 0; witness->flows && i < FLOWS; i++)
		free(witness->flows[i].actor);
	free(witness->flows);
	reader_close(witness->reader);
	summary_clear(&witness->summary);
	closep(&witness->trail.fd);
}
