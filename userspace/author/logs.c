// SPDX-License-Identifier: GPL-2.0-only

#include "author/logs.h"

#include "base/address.h"
#include "base/log.h"
#include <sys/param.h>

#define EVENT_START "{\"v\":"

struct log {
	const char *label;
	unsigned line;
	event_fn *on_event;
	void *context;
	struct log_totals *totals;
	char **error;
};

/* Both tables have gaps. */
static int index_in(const char *const *names, int count, const char *name)
{
	while (count--)
		if (names[count] && streq(names[count], name))
			break;
	return count;
}

static int read_event(const struct log *log, json_t *object)
{
	const char *op = NULL, *verdict = NULL, *address = NULL, *rule = "";
	json_int_t version = 0, port = 0, count = 1;
	struct event event = {};
	json_error_t problem;
	int found;

	if (json_unpack_ex(object, &problem, 0, "{s:I, s:s, s?s, s?s, s?s, s?I, s?s, s?s, s?I}",
	                   "v", &version, "op", &op, "verdict", &verdict, "host", &event.host,
	                   "addr", &address, "port", &port, "path", &event.path, "rule", &rule,
	                   "count", &count) < 0)
		return fail(log->error, EINVAL,
		            "%s:%u: no audit event (%s); give what --audit or `cordon log --json` "
		            "wrote",
		            log->label, log->line, problem.text);
	if (version != 1)
		return fail(log->error, EINVAL, "%s:%u: unknown version %lld; this cordon reads 1",
		            log->label, log->line, version);
	event.has_endpoint = address;
	found = verdict ? index_in(verdict_names, VERDICTS, verdict) : VERDICT_NONE;
	if (found < 0 || (!verdict && streq(op, "connect")) || port < 0 || port > UINT16_MAX ||
	    count < 0 || (address && !address_parse(address, &event.endpoint.address)))
		return fail(log->error, EINVAL,
		            "%s:%u: the verdict, addr, port or count is not valid", log->label,
		            log->line);
	event.verdict = found;
	event.endpoint.port = port;
	event.count = count;
	event.rule = streq(rule, "builtin:own") ? WALL_OWN : RULE_NONE;

	log->totals->events++;
	log->totals->refusals += event.verdict >= VERDICT_DENY;
	found = index_in(op_names, OPS, op);
	if (found == OP_LOST)
		log->totals->lost += count;
	event.op = found;
	if (found >= 0)
		log->on_event(&event, log->context);
	return 0;
}

static int read_value(const struct log *log, json_t *value)
{
	int r = json_is_array(value) ? 0 : read_event(log, value);

	for (size_t i = 0; r >= 0 && i < json_array_size(value); i++)
		r = read_event(log, json_array_get(value, i));
	return r;
}

/*
 * The length of the torn event at `text`, or 0 if that is something else. The next run appends
 * straight after what a full disk left, so a whole event may follow on the same line.
 */
static size_t torn_length(const char *text, size_t size)
{
	size_t length = (const char *)(memchr(text, '\n', size) ?: text + size) - text;
	const char *next = memmem(text + 1, length - 1, EVENT_START, strlen(EVENT_START));
	json_error_t problem;

	if (next)
		length = next - text;
	/* A line that has its closing brace is wrong in some other way. */
	if (memchr(text + length - MIN(length, 2), '}', MIN(length, 2))) {
		json_decref(json_loadb(text, length, 0, &problem));
		if (json_error_code(&problem) != json_error_premature_end_of_input)
			return 0;
	}
	return text[0] == '{' && (length == 1 || strchr("\"\r", text[1])) ? length : 0;
}

int logs_read(const char *label, const char *text, size_t size, event_fn *on_event, void *context,
              struct log_totals *totals, char **error)
{
	struct log log = {label, 1, on_event, context, totals, error};

	/* Value by value, not line by line, as jq may have spread the events out. */
	for (size_t length; size; text += length, size -= length) {
		json_auto_t *value = NULL;
		json_error_t problem;
		int r = 0;

		/* NULs too: a crash, or logrotate's copytruncate, leaves runs of them. */
		length = 1;
		if (!strchr(" \t\r\n", *text)) {
			value = json_loadb(text, size, JSON_DISABLE_EOF_CHECK, &problem);
			length = value ? (size_t)problem.position : torn_length(text, size);
			if (!length)
				return fail(error, EINVAL,
				            "%s:%u: %s; a log holds one JSON object a line", label,
				            log.line + problem.line - 1, problem.text);
			totals->torn += !value;
			totals->torn_at = value ? totals->torn_at : log.line;
		}
		r = value ? read_value(&log, value) : 0;
		if (r < 0)
			return r;
		for (size_t i = 0; i < length; i++)
			log.line += text[i] == '\n';
	}
	return 0;
}
