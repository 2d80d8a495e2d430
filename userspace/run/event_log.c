// SPDX-License-Identifier: GPL-2.0-only

#include "run/event_log.h"

#include "base/file.h"
#include "run/output_file.h"
#include <inttypes.h>

static void log_event(struct event_log *log, const struct event *event)
{
	_cleanup_free_ char *rule = ruleset_rule_name(log->ruleset, event->rule);

	/* The spawner's start is none of the command's doing. */
	if (event->op == OP_EXEC && event->verdict == VERDICT_ALLOW && event->path &&
	    log->spawner && streq(event->path, log->spawner)) {
		log->spawner = NULL;
		return;
	}
	log->verdicts[event->verdict]++;
	log->lost += event->op == OP_LOST ? event->count : 0;
	log->limit_was_hit |= event->op == OP_LIMIT && event->rule == BUILTIN_LIMIT;
	audit_writer_add(&log->writer, event, rule ?: rule_names_find(&log->earlier, event->rule));
	summary_add(&log->summary, event);
	if (summary_is_reportable(&log->summary, event))
		refusal_list_add(&log->refusals, event);
	if (log->options->on_event)
		log->options->on_event(event, log->options->context);
}

static void on_event(const struct event *event, void *context)
{
	struct event_log *log = context;
	struct event explained = *event;

	if (log->checked && !event->detail)
		explained.detail = checked_server_reason(log->checked, event);
	log_event(log, &explained);
}

void event_log_init(struct event_log *log, const struct plan *plan,
                    const struct run_options *options)
{
	*log = (struct event_log){
		.options = options,
		.ruleset = &plan->ruleset,
		.decoder = {.on_event = on_event,
	                    .context = log,
	                    .names = &plan->ruleset.names,
	                    .synthetic_names = -EBADF,
	                    .awaits_self_test = true},
		.audit_file.fd = -EBADF,
		.started = time(NULL),
	};
}

int event_log_open(struct event_log *log, const struct plan *plan, const char *id,
                   const char *audit_path)
{
	_cleanup_free_ char *resolv_conf = NULL, *error = NULL;
	int r;

	file_read("/etc/resolv.conf", 1 << 20, &resolv_conf, NULL);
	r = summary_init(&log->summary, &plan->ruleset, resolv_conf, &error);
	if (r < 0)
		return log_error(r, "%s", error);
	if (!audit_path)
		return 0;
	log->audit_file.fd = audit_file_open(plan, audit_path);
	if (log->audit_file.fd < 0)
		return log->audit_file.fd;
	log->writer = (struct audit_writer){.deliver = log_file_deliver,
	                                    .context = &log->audit_file,
	                                    .sandbox = id,
	                                    .policy = policy_name(&plan->written)};
	return 0;
}

uint32_t event_log_keep_rule_names(struct event_log *log)
{
	refusal_list_describe(&log->refusals, log->ruleset);
	rule_names_clear(&log->earlier);
	rule_names_make(log->ruleset, "", &log->earlier);
	return rule_names_next_base(&log->earlier);
}

void event_log_print(const struct event_log *log, int status)
{
	/* In a lasting sandbox, each `exec` has listed its refusals. */
	if (!log->options->quiet && !log->options->lasting) {
		if (status || log->summary.refusals.count)
			summary_print_environment(&log->summary, stderr);
		summary_print(&log->summary, stderr);
	}
	if (!log->options->quiet && log->checked)
		checked_server_print(log->checked, stderr);
	if (log->writer.unwritten)
		log_message(log->audit_file.error,
		            "%" PRIu64 " events could not be written to %s: %m",
		            log->writer.unwritten, log->options->audit_file);
}

void event_log_clear(struct event_log *log)
{
	decoder_clear(&log->decoder);
	rule_names_clear(&log->earlier);
	summary_clear(&log->summary);
	refusal_list_clear(&log->refusals);
	closep(&log->audit_file.fd);
}
