// SPDX-License-Identifier: GPL-2.0-only

#include "run/exec.h"

#include "base/log.h"
#include "base/process.h"
#include "run/control_client.h"
#include "run/result.h"

/* Sets *ret to `run`'s answer. Returns the channel to the monitor. */
static int enter(const char *sandbox, const struct exec_options *options, json_t **ret)
{
	json_auto_t *request = must(json_pack("{s[]}", "exec"));

	for_each(variable, &options->variables)
		json_array_append_new(json_object_get(request, "exec"),
		                      json_stringn(*variable, strcspn(*variable, "=")));
	return control_open_channel(sandbox, request, ret);
}

/* If the sandbox has ended meanwhile, its refusals have gone with it. */
static json_t *fetch_refusals(json_t *entered)
{
	json_auto_t *request = must(
		json_pack("{sO}", "refusals", json_object_get(entered, "refusals") ?: json_null()));
	const char *id = json_string_value(json_object_get(entered, "id")) ?: "";
	_cleanup_free_ char *messages = NULL;
	json_t *refusals = NULL;

	log_capture(&messages);
	control_fetch(id, request, &refusals);
	log_capture(NULL);
	return refusals;
}

json_t *exec_in_sandbox(const char *sandbox, const struct exec_options *options)
{
	json_auto_t *entered = NULL, *refusals = NULL;
	uint64_t started = monotonic_now();
	int channel = enter(sandbox, options, &entered);
	struct exec_outcome outcome;
	struct usage usage = {};
	json_t *result;

	if (channel < 0)
		return result_make(EXIT_CORDON, NULL, &usage);
	outcome = caller_run(
		options,
		&(struct monitor_link){.channel = channel,
	                               .user = json_integer_value(json_object_get(entered, "uid")),
	                               .is_isolated =
	                                       json_is_true(json_object_get(entered, "isolated"))});
	usage = (struct usage){.milliseconds = monotonic_now() - started,
	                       .cpu_milliseconds = outcome.cpu_milliseconds,
	                       .peak_memory = outcome.peak_memory};
	refusals = fetch_refusals(entered);
	result = result_make(outcome.status, refusals, &usage);
	json_object_set(result, "sandbox", json_object_get(entered, "id"));
	json_object_set_new(result, "timed_out", json_boolean(outcome.timed_out));
	return result;
}
