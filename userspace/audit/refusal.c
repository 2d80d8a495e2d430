// SPDX-License-Identifier: GPL-2.0-only

#include "audit/refusal.h"

struct refusal refusal_of(const struct event *event, const char *action)
{
	struct refusal refusal = {.event = *event, .action = xstrdup(action), .count = 1};
	struct event *copy = &refusal.event;
	const char **texts[] = {&copy->path,        &copy->new_path,   &copy->host,
	                        &copy->detail,      &copy->backend,    &copy->method,
	                        &copy->credential,  &copy->actor.comm, &copy->actor.exe,
	                        &copy->actor.cgroup};

	for (size_t i = 0; i < ELEMENTS(texts); i++)
		if (*texts[i])
			*texts[i] = vec_push(&refusal.texts, xstrdup(*texts[i]));
	return refusal;
}

void refusal_clear(struct refusal *refusal)
{
	strings_clear(&refusal->texts);
	free(refusal->action);
	free(refusal->advice);
	free(refusal->rule_name);
	remedy_clear(&refusal->remedy);
	*refusal = (struct refusal){};
}

void refusal_describe(struct refusal *refusal, const struct ruleset *ruleset)
{
	if (refusal->advice)
		return;
	refusal->remedy = remedy_for(&refusal->event, ruleset);
	refusal->advice = event_advice(&refusal->event, ruleset, &refusal->remedy);
	refusal->seemed_allowed = ruleset_rule(ruleset, refusal->event.rule) &&
	                          event_is_now_allowed(&refusal->event, ruleset);
	refusal->rule_name = ruleset_rule_name(ruleset, refusal->event.rule);
}

json_t *refusal_json(const struct refusal *refusal)
{
	json_t *object = event_fields(&refusal->event, refusal->rule_name);
	json_t *remedy = remedy_json(&refusal->remedy);
	_cleanup_free_ char *time = event_time(&refusal->event.time);

	assert(refusal->advice);
	json_set_bytes(object, "time", time);
	json_set_bytes(object, "action", refusal->action);
	json_set_bytes(object, "advice", refusal->advice);
	if (remedy)
		json_object_set_new(object, "remedy", remedy);
	return object;
}
