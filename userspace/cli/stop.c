// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "audit/log_line.h"
#include "backend/bpf/admin.h"
#include "backend/rootless/marker.h"
#include "run/control_client.h"
#include "run/name.h"
#include <poll.h>

/* The supervisor may have an export to write, or a `cordon apply` to finish. */
#define CLEAN_UP_MS 60000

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

/* Waits until the supervisor has gone, so that the name is free again. */
static int stop_and_wait(const char *id_or_name)
{
	json_auto_t *entry = NULL;
	_cleanup_close_ int supervisor = control_find(id_or_name, &entry);
	int r;

	if (supervisor < 0)
		return supervisor;
	r = ask_to_stop(log_field_text(entry, "id"));
	if (r < 0)
		return r;
	poll(&(struct pollfd){.fd = supervisor, .events = POLLIN}, 1, CLEAN_UP_MS);
	return 0;
}

int command_stop(const struct command_line *line)
{
	const char *id = line->arguments[0];
	bool is_id = sandbox_text_is_id(id);
	json_auto_t *entry = is_id && !getenv("CORDON_SANDBOX") ? control_describe(id) : NULL;
	bool is_detached = json_is_true(json_object_get(entry, "lasting")) ||
	                   json_is_true(json_object_get(entry, "kept"));

	return (is_id && !is_detached ? stop_by_id(id) : stop_and_wait(id)) < 0 ? EXIT_FAILURE
	                                                                        : EXIT_SUCCESS;
}
