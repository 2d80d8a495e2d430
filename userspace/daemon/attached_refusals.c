// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/attached_refusals.h"

#include "audit/log_line.h"
#include "daemon/managed_sandbox.h"

#define MAX_KEPT 512
#define MAX_KEPT_FOR_USER 32
#define MAX_SHOWN 10

/* The rule's number means nothing to `run`, so its name goes into the detail. */
static bool tell_run(struct daemon *daemon, const struct event *event, const char *rule)
{
	struct message message = {.kind = MESSAGE_REPORT};
	struct proxy_report *report = &message.report;

	report->op = event->op;
	report->verdict = VERDICT_DENY;
	report->rule = BUILTIN_ATTACHED;
	report->endpoint = event->endpoint;
	report->has_endpoint = event->has_endpoint;
	report->protocol = event->protocol;
	snprintf(report->host, sizeof(report->host), "%s", event->host ?: "");
	snprintf(report->path, sizeof(report->path), "%s", event->path ?: "");
	snprintf(report->detail, sizeof(report->detail), "%s",
	         strlen(rule) < sizeof(report->detail) ? rule : basename(rule));
	return managed_sandboxes_tell(daemon, event->actor.cgroup, &message);
}

static void forget(recent_refusals *list, struct recent_refusal *refusal)
{
	json_decref(refusal->fields);
	memmove(refusal, refusal + 1, (list->items + --list->count - refusal) * sizeof(*refusal));
}

void attached_refusals_add(struct daemon *daemon, const char *name, const struct event *event,
                           json_t *fields)
{
	recent_refusals *list = &daemon->recent_refusals;
	struct recent_refusal *oldest = NULL, *repeated = NULL;
	struct recent_refusal refusal = {.uid = event->actor.uid,
	                                 .cgroup = log_field_text(fields, "cgroup")};
	size_t own = 0;

	if (!event->actor.cgroup || tell_run(daemon, event, log_field_text(fields, "rule")))
		return;
	for_each(each, list) {
		if (each->uid == refusal.uid && !own++)
			oldest = each;
		if (each->fields == fields)
			repeated = each;
	}
	if (repeated)
		return;
	if (own == MAX_KEPT_FOR_USER)
		forget(list, oldest);
	else if (list->count == MAX_KEPT)
		forget(list, list->items);
	refusal.fields = json_incref(fields);
	snprintf(refusal.attached, sizeof(refusal.attached), "%s", name);
	vec_push(list, refusal);
}

static bool is_bound(const struct kernel *kernel, const char *cgroup)
{
	struct slots slots;

	kernel_slots_of(kernel, cgroup, &slots);
	for (size_t i = 0; i < slots.count; i++)
		if (slots.items[i] < SLOT_FIRST_RUN)
			return true;
	return false;
}

int attached_refusals_serve(const struct call *call)
{
	struct daemon *daemon = call->client->daemon;
	json_auto_t *refusals = must(json_array());

	if (!is_bound(&daemon->kernel, call->cgroup)) {
		client_reply(call->client, 0, "", 0, -EBADF);
		return 0;
	}
	attached_dispatch(daemon);
	for (size_t i = daemon->recent_refusals.count;
	     i-- && json_array_size(refusals) < MAX_SHOWN;) {
		const struct recent_refusal *each = &daemon->recent_refusals.items[i];
		json_t *copy;

		if (each->uid != call->requester->uid || !streq(each->cgroup, call->cgroup))
			continue;
		copy = must(json_copy(each->fields));
		json_set_bytes(copy, "attached", each->attached);
		json_array_append_new(refusals, copy);
	}
	return client_reply_json(call->client, refusals);
}
