// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "audit/advice.h"
#include "audit/log_line.h"
#include "backend/bpf/admin.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/run_options.h"
#include "policy/parse/schema.h"
#include "policy/resolve/decide.h"

static char *expand_target(const struct scope *scope, const char *target)
{
	const char *in_home = streq(target, "~") ? "" : startswith(target, "~/");

	if (in_home)
		return xformat("%s/%s", scope->home, in_home);
	return target[0] == '/' ? xstrdup(target) : xformat("%s/%s", scope->directory, target);
}

static int decide_connection(const struct ruleset *ruleset, const char *target,
                             struct decision *ret)
{
	_cleanup_free_ char *error = NULL;
	struct destination destination;

	if (destination_parse(target, false, &destination, &error) < 0)
		return log_error(EINVAL, "%s", error);
	if (strpbrk(target, "*/") || destination.ports[0].first != destination.ports[0].last)
		return log_error(EINVAL,
		                 "'%s' is more than one destination; name one host and one port",
		                 target);
	*ret = decide_destination(ruleset, &destination,
	                          destination.port_given ? destination.ports[0].first : 443);
	return 0;
}

static int decide(const struct plan *plan, const char *action, const char *target,
                  struct decision *ret)
{
	_cleanup_free_ char *path = expand_target(&plan->scope, target);

	if (streq(action, "read") || streq(action, "write"))
		*ret = decide_file(&plan->ruleset, path, streq(action, "write"));
	else if (!streq(action, "connect"))
		return log_error(EINVAL, "unknown action '%s'; use read, write or connect", action);
	else if (strchr("/~.@", target[0]))
		*ret = decide_socket(&plan->ruleset, target[0] == '@' ? target : path);
	else
		return decide_connection(&plan->ruleset, target, ret);
	return 0;
}

static void print_rule(const struct ruleset *ruleset, struct decision decision)
{
	const struct rule *rule = ruleset_rule(ruleset, decision.rule);
	_cleanup_free_ char *text = ruleset_rule_name(ruleset, decision.rule);

	if (rule) {
		_cleanup_free_ char *key = schema_list_name(rule->list);

		replace(&text, xformat("%s: %s: %s", text, key, rule->entry->text));
	} else if (decision.rule == BUILTIN_UNLISTED) {
		replace(&text, xformat("%s: no entry %s it", text,
		                       decision.allowed ? "denies" : "allows"));
	}
	replace(&text, text_printable(text));
	puts(text);
}

/* Adds what the summary would say if a sandbox tried this. */
static void add_advice(json_t *object, const struct plan *plan, const char *action,
                       const char *target, uint32_t rule)
{
	_cleanup_free_ char *given = expand_target(&plan->scope, target);
	_cleanup_free_ char *path = path_resolve(given, NULL, NULL), *advice = NULL, *cause = NULL;
	struct event event = {.verdict = VERDICT_DENY, .rule = rule, .path = path};
	_cleanup_(remedy_clear) struct remedy remedy = {};
	struct destination where = {};
	json_t *data;

	if (!streq(action, "connect")) {
		event.op = streq(action, "read") ? OP_READ : OP_WRITE;
	} else if (strchr("/~.@", target[0])) {
		event.op = OP_UNIX;
		event.path = target[0] == '@' ? target : path;
	} else if (destination_parse(target, false, &where, &cause) >= 0) {
		event = (struct event){
			.verdict = VERDICT_DENY,
			.rule = rule,
			.op = OP_CONNECT,
			.host = where.type == DESTINATION_NAME ? where.name : NULL,
			.has_endpoint = where.type != DESTINATION_NAME,
			.endpoint = {.address = where.first,
		                     .port = where.port_given ? where.ports[0].first : 443}};
		if (where.type == DESTINATION_LOCALHOST)
			address_parse("127.0.0.1", &event.endpoint.address);
	}
	remedy = remedy_for(&event, &plan->ruleset);
	advice = event_advice(&event, &plan->ruleset, &remedy);
	json_set_bytes(object, "advice", advice);
	data = remedy_json(&remedy);
	if (data)
		json_object_set_new(object, "remedy", data);
}

static void print_json(const struct plan *plan, const char *action, const char *target,
                       struct decision decision)
{
	const struct rule *rule = ruleset_rule(&plan->ruleset, decision.rule);
	_cleanup_free_ char *name = ruleset_rule_name(&plan->ruleset, decision.rule);
	_cleanup_free_ char *key =
		rule ? schema_list_name(list_as_written(rule->list, rule->entry)) : NULL;
	json_auto_t *object =
		must(json_pack("{ss}", "verdict", decision.allowed ? "allow" : "deny"));

	json_set_bytes(object, "rule", name);
	json_set_bytes(object, "key", key);
	json_set_bytes(object, "entry", rule ? rule->entry->text : NULL);
	if (!decision.allowed)
		add_advice(object, plan, action, target, decision.rule);
	json_dumpf(object, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
	putchar('\n');
}

/* Sets *ret to the refusals of the attached policies under which the run would start, or to NULL.
 */
static int ask_attached(const struct plan *plan, const char *action, const char *target,
                        json_t **ret)
{
	_cleanup_free_ char *path = expand_target(&plan->scope, target);

	/* A policy that attaches is asked about alone, and a sandbox is mostly kept from the
	 * daemon. */
	if (plan->scope.homes || getenv("CORDON_SANDBOX")) {
		*ret = NULL;
		return 0;
	}
	if (!streq(action, "connect"))
		return bpf_explain(streq(action, "read") ? OP_READ : OP_WRITE, path, plan->user.uid,
		                   ret);
	if (strchr("/~.", target[0]))
		return bpf_explain(OP_UNIX, path, plan->user.uid, ret);
	return bpf_explain(target[0] == '@' ? OP_UNIX : OP_CONNECT, target, plan->user.uid, ret);
}

static char *describe_attached(json_t *refusal)
{
	const char *rule = log_field_text(refusal, "rule");
	_cleanup_free_ char *text =
		json_object_get(refusal, "key")
			? xformat("%s: %s: %s", rule, log_field_text(refusal, "key"),
	                          log_field_text(refusal, "entry"))
			: xformat("%s%s", rule,
	                          streq(rule, "builtin:unlisted") ? ": no entry allows it" : "");

	replace(&text,
	        xformat("%s (the attached policy %s)", text, log_field_text(refusal, "attached")));
	return text_printable(text);
}

/* Prints the first attached policy that denies, and returns whether one does. No option lifts that.
 */
static bool print_attached(json_t *refusals, bool as_json)
{
	json_t *refusal;
	size_t i;

	json_array_foreach(refusals, i, refusal) {
		_cleanup_free_ char *text = describe_attached(refusal);

		if (!streq(log_field_text(refusal, "verdict"), "deny")) {
			log_notice("only audit mode keeps this from being denied: %s", text);
			continue;
		}
		json_set_bytes(refusal, "advice", ADVICE_ATTACHED);
		if (as_json)
			replace(&text, must(json_dumps(refusal, JSON_COMPACT | JSON_ENSURE_ASCII)));
		printf("%s%s\n", as_json ? "" : "deny\n", text);
		return true;
	}
	return false;
}

int command_explain(const struct command_line *line)
{
	const char *action = line->arguments[0], *target = line->arguments[1];
	_cleanup_(plan_clear) struct plan plan = {};
	json_auto_t *attached = NULL;
	struct decision decision = {};

	if (!*target)
		return command_line_reject(line);
	/* EXIT_FAILURE means "deny", so every failure has to exit with EXIT_USAGE. */
	if (options_make_plan(line, &plan) < 0 || plan_compile(&plan, NULL) < 0 ||
	    decide(&plan, action, target, &decision) < 0 ||
	    ask_attached(&plan, action, target, &attached) < 0)
		return EXIT_USAGE;
	if (print_attached(attached, option_is_given(line, OPTION_JSON)))
		return EXIT_FAILURE;
	if (option_is_given(line, OPTION_JSON)) {
		print_json(&plan, action, target, decision);
	} else {
		puts(decision.allowed ? "allow" : "deny");
		print_rule(&plan.ruleset, decision);
	}
	return decision.allowed ? EXIT_SUCCESS : EXIT_FAILURE;
}
