// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "backend/bpf/admin.h"
#include "backend/rootless/marker.h"
#include "run/control_client.h"
#include "run/name.h"

static int ask_to_stop(const char *id)
{
	json_auto_t *request = must(json_pack("{sb}", "stop", true));
	struct control_reply reply;

	return control_call(id, request, &reply);
}

/* This also works if the sandbox's `run` is suspended or gone, where the back end allows. */
static int stop_by_id(const char *id)
{
	_cleanup_(strings_clear) strings rootless = {};
	int r;

	rootless_sandboxes_list(&rootless);
	r = strings_have(&rootless, id) ? ask_to_stop(id) : bpf_stop(id);
	if (r == -ENOMEDIUM)
		log_notice("there is no rootless sandbox '%s', and no daemon is running", id);
	return r;
}

int command_stop(const struct command_line *line)
{
	const char *id = line->arguments[0];
	bool is_id = sandbox_text_is_id(id);
	json_auto_t *entry = is_id && !getenv("CORDON_SANDBOX") ? control_describe(id) : NULL;
	bool is_detached = json_is_true(json_object_get(entry, "lasting")) ||
	                   json_is_true(json_object_get(entry, "kept"));

	return (is_id && !is_detached ? stop_by_id(id) : control_stop(id)) < 0 ? EXIT_FAILURE
	                                                                       : EXIT_SUCCESS;
}
