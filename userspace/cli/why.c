// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "audit/advice.h"
#include "audit/log_line.h"
#include "backend/bpf/admin.h"
#include "base/text.h"
#include "run/control_client.h"

static int ask_run(const char *id, const char *form, struct control_reply *ret)
{
	json_auto_t *request = must(json_pack("{ss}", "why", form));

	return control_call(id, request, ret);
}

static int print_text(const char *id)
{
	struct control_reply reply;
	char *rest = reply.text, *line;
	int r = ask_run(id, "text", &reply);

	if (r < 0)
		return r;
	while ((line = strsep(&rest, "\n")) && rest) {
		_cleanup_free_ char *text = text_printable(line);

		puts(text);
	}
	return 0;
}

static void print_object(json_t *object)
{
	json_dumpf(object, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
}

static int print_json(const char *id)
{
	json_auto_t *object = NULL;
	struct control_reply reply;
	int r = ask_run(id, "json", &reply);

	if (r < 0)
		return r;
	object = json_loads(reply.text, 0, NULL);
	if (!object)
		return log_error(EPROTO,
		                 "this sandbox is run by an earlier release, which has no --json");
	print_object(object);
	return 0;
}

/* Answers a hook of Claude Code, which sends its event and adds `additionalContext` to the result.
 */
static int print_for_hook(const char *id)
{
	json_auto_t *input = json_loadf(stdin, JSON_ALLOW_NUL, NULL), *output = NULL;
	const char *event = json_string_value(json_object_get(input, "hook_event_name"));
	_cleanup_free_ char *text = NULL;
	struct control_reply reply;
	int r;

	/* The same settings serve the agent outside a sandbox. */
	if (!id)
		return 0;
	if (!event)
		return log_error(EINVAL,
		                 "--hook reads an event of Claude Code's on its standard input");
	r = ask_run(id, "new", &reply);
	if (r < 0 || !*reply.text)
		return r;
	text = text_utf8(reply.text);
	output = must(json_pack("{s{ss ss}}", "hookSpecificOutput", "hookEventName", event,
	                        "additionalContext", text));
	print_object(output);
	return 0;
}

/* Answers for a process that is in no sandbox of `run`, and may be under a slice's policy or a
 * guard. */
static int print_attached(bool as_json)
{
	json_auto_t *refusals = NULL, *object = NULL;
	int r = bpf_why(&refusals);
	json_t *refusal;
	size_t i;

	if (r < 0)
		return r;
	if (!refusals)
		return log_error(
			ENOENT,
			"CORDON_SANDBOX is not set, so this is no sandbox of `cordon run`, and no "
			"attached policy is known to apply; try `cordon log`");
	if (as_json) {
		json_array_foreach(refusals, i, refusal)
			json_set_bytes(refusal, "advice", ADVICE_ATTACHED);
		object = must(json_pack("{sO}", "refusals", refusals));
		print_object(object);
		return 0;
	}
	puts(json_array_size(refusals) ? "The host's policies have refused this, the latest first. "
	                                 "Only an administrator can change them."
	                               : "The host's policies have refused nothing here lately.");
	json_array_foreach(refusals, i, refusal) {
		_cleanup_free_ char *text = log_line_format(refusal);

		printf("  %s\n", text);
	}
	return 0;
}

int command_why(const struct command_line *line)
{
	const char *id = getenv("CORDON_SANDBOX");
	int r;

	if (option_is_given(line, OPTION_HOOK))
		r = print_for_hook(id);
	else if (!id)
		r = print_attached(option_is_given(line, OPTION_JSON));
	else
		r = option_is_given(line, OPTION_JSON) ? print_json(id) : print_text(id);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
