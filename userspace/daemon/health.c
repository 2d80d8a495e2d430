// SPDX-License-Identifier: GPL-2.0-only

#include "daemon/health.h"

#include "audit/log_line.h"
#include "audit/problem.h"

#define MAX_TICKS_BEHIND 60

static void add_sink_problems(const struct sinks *sinks, json_t *status)
{
	int file = sinks->states[SINK_FILE].error, journal = sinks->states[SINK_JOURNAL].error;

	if (file < 0)
		problem_add(status, PROBLEM_AUDIT_FILE,
		            "events are being lost, as %s cannot be written: %s", sinks->path,
		            strerror(-file));
	else if (sinks->reopen_error < 0)
		problem_add(status, PROBLEM_AUDIT_FILE,
		            "%s was moved or removed, and cannot be made again: %s", sinks->path,
		            strerror(-sinks->reopen_error));
	if (journal < 0)
		problem_add(status, PROBLEM_JOURNAL,
		            "events are being lost, as the journal takes none: %s",
		            journal == -EAGAIN ? "it is stalled" : strerror(-journal));
}

static json_t *describe_dropped(const struct sinks *sinks)
{
	static const char *const names[SINKS] = {[SINK_FILE] = "file", [SINK_JOURNAL] = "journal"};
	json_t *dropped = must(json_object());

	for (int sink = 0; sink < SINKS; sink++)
		if (sinks_have(sinks, sink))
			json_object_set_new(
				dropped, names[sink],
				must(json_pack("{sI sI}", "error",
			                       (json_int_t)sinks->states[sink].failed, "quota",
			                       (json_int_t)sinks->states[sink].over_quota)));
	return dropped;
}

void health_describe(const struct daemon *daemon, bool for_root, json_t *status)
{
	json_t *entry;
	size_t i;

	json_object_set_new(status, "problems", must(json_array()));
	if (!daemon->enforces)
		problem_add(
			status, PROBLEM_HOOKS,
			"the BPF security module is not known to be active; run `cordon doctor`");
	if (daemon->ticks_behind > MAX_TICKS_BEHIND)
		problem_add(status, PROBLEM_POLICY,
		            "a reload, or a change to the users and groups, has not been applied "
		            "for %u s; `journalctl -u cordon` may say why",
		            daemon->ticks_behind);
	add_sink_problems(&daemon->sinks, status);
	json_array_foreach(json_object_get(status, "attached"), i, entry) {
		const struct attachment *attachment =
			attached_find(daemon, log_field_text(entry, "id"));

		if (!attachment)
			continue;
		if (attachment_lacks_proxy(daemon, attachment))
			problem_add(status, PROBLEM_PROXY,
			            "%s has no proxy, so its connections to names fail; "
			            "`journalctl -u cordon` says why",
			            attachment->name);
		if (for_root)
			json_object_set_new(entry, "proxy_restarts",
			                    json_integer(attachment->proxy_restarts));
	}
	if (for_root)
		json_object_set_new(status, "dropped", describe_dropped(&daemon->sinks));
}
