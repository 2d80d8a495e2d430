// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "audit/log_line.h"
#include "audit/problem.h"
#include "backend/bpf/admin.h"
#include "backend/rootless/marker.h"
#include "base/text.h"
#include "host/user.h"
#include "run/control_client.h"
#include "run/name.h"

static const char *const kinds[] = {"sandboxes", "attached"};

static long long integer_field(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *text_or(json_t *entry, const char *key, const char *otherwise)
{
	return json_string_value(json_object_get(entry, key)) ?: otherwise;
}

static char *describe_sandbox(json_t *entry)
{
	const char *command = json_is_true(json_object_get(entry, "kept"))
	                              ? "(ended; its changes are kept)"
	                              : text_or(entry, "command", "-");

	return xformat("%-12s %-24s %s", text_or(entry, "name", "-"),
	               text_or(entry, "directory", "-"), command);
}

static void print_row(json_t *entry)
{
	json_t *events = json_object_get(entry, "events"), *uid = json_object_get(entry, "uid");
	_cleanup_free_ char *who = uid ? user_name_or_id(json_integer_value(uid))
	                               : xstrdup(log_field_text(entry, "default"));
	_cleanup_free_ char *counts =
		events ? xformat("%8lld %8lld %6lld",
	                         integer_field(events, "deny") +
	                                 integer_field(events, "would-deny"),
	                         integer_field(events, "allow"), integer_field(entry, "lost"))
		       : xformat("%8s %8s %6s", "-", "-", "-");
	_cleanup_free_ char *place =
		uid ? describe_sandbox(entry) : xstrdup(log_field_text(entry, "cgroups"));
	_cleanup_free_ char *line = xformat(
		"%-10s %-8s %-14s %-8s %s  %s", log_field_text(entry, "id"), who,
		log_field_text(entry, "policy"), log_field_text(entry, "mode"), counts, place);

	replace(&line, text_printable(line));
	puts(line);
}

static const char *describe_daemon(json_t *status)
{
	if (json_is_true(json_object_get(status, "daemon")))
		return "running";
	return json_is_true(json_object_get(status, "unresponsive")) ? "not answering"
	                                                             : "not running";
}

static void print_tables(json_t *status)
{
	static const char *const headings[][3] = {
		{"SANDBOX", "USER", "NAME         DIRECTORY                COMMAND"},
		{"ATTACHED", "DEFAULT", "CGROUP"}};
	json_t *entry;
	size_t i;

	if (!json_object_get(status, "enforcing"))
		fputs("Only rootless sandboxes can be seen.", stdout);
	else if (json_is_true(json_object_get(status, "enforcing")))
		printf("Enforcing, with %lld hooks in the kernel.", integer_field(status, "hooks"));
	else
		fputs(integer_field(status, "hooks")
		              ? "NOT ENFORCING: some hooks are missing from the kernel."
		              : "Nothing is loaded.",
		      stdout);
	printf(" The daemon is %s.\n", describe_daemon(status));
	json_array_foreach(json_object_get(status, "problems"), i, entry) {
		_cleanup_free_ char *text = text_printable(log_field_text(entry, "text"));

		printf("PROBLEM: %s\n", text);
	}
	for (size_t kind = 0; kind < ELEMENTS(kinds); kind++) {
		json_array_foreach(json_object_get(status, kinds[kind]), i, entry) {
			if (!i)
				printf("\n%-10s %-8s %-14s %-8s %8s %8s %6s  %s\n",
				       headings[kind][0], headings[kind][1], "POLICY", "MODE",
				       "REFUSED", "ALLOWED", "LOST", headings[kind][2]);
			print_row(entry);
		}
	}
}

static void print_label(const char *name, const char *value)
{
	printf("%s=\"", name);
	for (; *value; value++)
		if (*value == '"' || *value == '\\')
			printf("\\%c", *value);
		else
			putchar((unsigned char)*value < ' ' ? ' ' : *value);
	putchar('"');
}

static void print_sample(const char *metric, json_t *entry, const char *verdict, json_t *value)
{
	if (!value)
		return;
	printf("%s{", metric);
	print_label("sandbox", log_field_text(entry, "id"));
	print_label(",policy", log_field_text(entry, "policy"));
	if (verdict)
		print_label(",verdict", verdict);
	printf("} %lld\n", json_integer_value(value));
}

static void print_gauge(const char *metric, const char *meaning, long long value)
{
	printf("# HELP %1$s %2$s\n# TYPE %1$s gauge\n%1$s %3$lld\n", metric, meaning, value);
}

static void print_counter(json_t *status, const char *metric, const char *meaning, const char *key)
{
	json_t *entry, *value;
	const char *verdict;
	size_t i;

	printf("# HELP %1$s %2$s\n# TYPE %1$s counter\n", metric, meaning);
	for (size_t kind = 0; kind < ELEMENTS(kinds); kind++) {
		json_array_foreach(json_object_get(status, kinds[kind]), i, entry) {
			if (json_is_integer(json_object_get(entry, key)))
				print_sample(metric, entry, NULL, json_object_get(entry, key));
			json_object_foreach(json_object_get(entry, key), verdict, value)
				print_sample(metric, entry, verdict, value);
		}
	}
}

static void print_problems(json_t *status)
{
	json_t *problem;
	size_t i;

	puts("# HELP cordon_problems Faults that need an operator, by kind.\n"
	     "# TYPE cordon_problems gauge");
	for (int kind = 0; kind < PROBLEM_KINDS; kind++) {
		int count = 0;

		json_array_foreach(json_object_get(status, "problems"), i, problem)
			count += streq(log_field_text(problem, "kind"), problem_name(kind));
		printf("cordon_problems{kind=\"%s\"} %d\n", problem_name(kind), count);
	}
}

static void print_dropped(json_t *status)
{
	const char *sink, *cause;
	json_t *causes, *count;

	puts("# HELP cordon_events_dropped_total Events that the daemon has read and not written.\n"
	     "# TYPE cordon_events_dropped_total counter");
	json_object_foreach(json_object_get(status, "dropped"), sink, causes)
		json_object_foreach(causes, cause, count)
			printf("cordon_events_dropped_total{sink=\"%s\",cause=\"%s\"} %lld\n", sink,
			       cause, json_integer_value(count));
}

static void print_metrics(json_t *status)
{
	if (json_object_get(status, "enforcing"))
		print_gauge("cordon_enforcing", "Whether all hooks are in the kernel.",
		            json_is_true(json_object_get(status, "enforcing")));
	print_gauge("cordon_daemon_up", "Whether the daemon answers.",
	            json_is_true(json_object_get(status, "daemon")));
	print_gauge("cordon_sandboxes", "Sandboxes of cordon run.",
	            (long long)json_array_size(json_object_get(status, kinds[0])));
	print_gauge("cordon_attached_policies", "Policies that are attached to cgroups.",
	            (long long)json_array_size(json_object_get(status, kinds[1])));
	print_counter(status, "cordon_events_total",
	              "Events by verdict, whether or not they were delivered.", "events");
	print_counter(status, "cordon_events_lost_total",
	              "Events that found the kernel's buffer full.", "lost");
	print_dropped(status);
	print_counter(status, "cordon_proxy_restarts_total",
	              "Times that an attached policy's proxy had to be started again.",
	              "proxy_restarts");
	print_problems(status);
}

static json_t *find_entry(json_t *sandboxes, const char *id)
{
	json_t *entry;
	size_t i;

	json_array_foreach(sandboxes, i, entry)
		if (streq(log_field_text(entry, "id"), id))
			return entry;
	return NULL;
}

/* Only a sandbox's own `run` knows its name and its command, and nothing else knows a rootless one.
 */
static void ask_sandboxes(json_t *sandboxes)
{
	_cleanup_(strings_clear) strings ids = {}, rootless = {};
	const char *own = getenv("CORDON_SANDBOX");

	sandbox_ids_list(&ids);
	rootless_sandboxes_list(&rootless);
	for_each(id, &ids) {
		/* From inside a sandbox, asking the others would only be refused. */
		json_auto_t *described = !own || streq(own, *id) ? control_describe(*id) : NULL;
		json_t *entry = find_entry(sandboxes, *id);

		if (entry)
			json_object_update_missing(entry, described);
		else if (strings_have(&rootless, *id) ||
		         json_is_true(json_object_get(described, "kept")))
			json_array_append(sandboxes, described);
	}
}

int command_status(const struct command_line *line)
{
	json_auto_t *status = NULL;

	if (bpf_status(&status) < 0)
		return EXIT_FAILURE;
	ask_sandboxes(json_object_get(status, "sandboxes"));
	if (option_is_given(line, OPTION_PROMETHEUS))
		print_metrics(status);
	else if (!option_is_given(line, OPTION_JSON))
		print_tables(status);
	else if (json_dumpf(status, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0)
		putchar('\n');
	return EXIT_SUCCESS;
}
