// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "audit/log_line.h"
#include "audit/reader.h"
#include "backend/bpf/admin.h"
#include "base/text.h"
#include "cli/input.h"
#include "policy/model/limits.h"
#include "run/control_client.h"
#include "run/name.h"

/* --follow starts with this many past events. */
#define FOLLOW_BACKLOG 10

struct log_view {
	struct journal_filter filter;
	uint64_t until;
	bool json, coloured;
};

static int parse_time(const char *text, uint64_t *ret)
{
	uint64_t now = time(NULL) * MICROSECONDS, ago;

	if (duration_parse(text, &ago))
		*ret = ago < now / 1000 ? now - ago * 1000 : 0;
	else if (!event_time_parse(text, ret))
		return log_error(
			EINVAL,
			"'%s' is no time; write 10m for ten minutes ago, or \"2026-12-25 10:00\"",
			text);
	return 0;
}

static int parse_verdict(const char *text, struct journal_filter *filter)
{
	for (filter->verdict = VERDICT_ALLOW; filter->verdict < VERDICTS; filter->verdict++)
		if (streq(text, verdict_names[filter->verdict]))
			return 0;
	return log_error(EINVAL, "unknown verdict '%s'; use deny, would-deny or allow", text);
}

/* Events carry a sandbox's id. Any text that is no running sandbox's name is taken as it is. */
static const char *resolve_name(const char *text)
{
	static char id[ID_SIZE];
	_cleanup_free_ char *messages = NULL;
	_cleanup_close_ int supervisor = -EBADF;
	json_auto_t *entry = NULL;

	if (sandbox_text_is_id(text) || getenv("CORDON_SANDBOX"))
		return text;
	log_capture(&messages);
	supervisor = control_find(text, &entry);
	log_capture(NULL);
	if (supervisor < 0)
		return text;
	snprintf(id, sizeof(id), "%s", log_field_text(entry, "id"));
	return id;
}

static int apply_filter(struct log_view *view, const struct given_option *option)
{
	switch (option->spec->id) {
	case OPTION_SANDBOX:
		view->filter.sandbox = *option->value ? resolve_name(option->value) : NULL;
		return 0;
	case OPTION_SINCE:
		return parse_time(option->value, &view->filter.since);
	case OPTION_UNTIL:
		return parse_time(option->value, &view->until);
	case OPTION_VERDICT:
		return parse_verdict(option->value, &view->filter);
	default:
		return 0;
	}
}

static void show_event(const struct log_view *view, const struct log_reader *log)
{
	json_t *event = log->object;
	const char *verdict = log_field_text(event, "verdict"), *colour = "\033[2m";
	const struct journal_filter *filter = &view->filter;
	_cleanup_free_ char *words = NULL, *sandbox = NULL, *word = NULL;
	uint64_t moment = 0;
	struct tm parts;
	char when[32];

	if (!event_time_parse(log_field_text(event, "time"), &moment))
		log_notice(
			"%s:%zu: the event has no time as in 2026-12-25T10:00:00Z, so it counts as "
			"the oldest",
			log->label, log->line);
	if (moment < filter->since || moment > view->until ||
	    (filter->sandbox && !streq(filter->sandbox, log_field_text(event, "sandbox"))) ||
	    (filter->verdict && !streq(verdict, verdict_names[filter->verdict])))
		return;
	if (view->json) {
		json_dumpf(event, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
		return;
	}
	if (*verdict)
		colour = streq(verdict, "deny")    ? "\033[1;31m"
		         : streq(verdict, "allow") ? "\033[32m"
		                                   : "\033[33m";
	words = log_line_format(event);
	sandbox = text_printable(log_field_text(event, "sandbox"));
	word = text_printable(*verdict ? verdict : "-");
	strftime(when, sizeof(when), "%F %T",
	         localtime_r(&(time_t){(time_t)(moment / MICROSECONDS)}, &parts));
	printf("%s %-6s %s%-10s%s %s\n", when, sandbox, view->coloured ? colour : "", word,
	       view->coloured ? "\033[0m" : "", words);
}

/* Shows the events in `fd`, and closes it. A negative `fd` is an error that is already logged. */
static int show_all(const struct log_view *view, int fd, const char *name)
{
	_cleanup_(log_reader_clear) struct log_reader log = {.fd = fd, .label = name};
	_cleanup_free_ char *error = NULL;
	int r;

	if (fd < 0)
		return fd;
	while ((r = log_reader_next(&log, &error)) > LOG_END) {
		if (json_object_get(log.object, "op"))
			show_event(view, &log);
		else
			log_notice("%s:%zu: left out, as it is %s", name, log.line,
			           r == LOG_TORN ? "torn" : "no audit event");
	}
	close(fd);
	return r < 0 ? log_error(r, "%s", error) : 0;
}

static int show_journal_events(int fd, void *view)
{
	return show_all(view, fd, "the journal");
}

static int show_journal(struct log_view *view)
{
	if (view->filter.follow) {
		setvbuf(stdout, NULL, _IOLBF, 0);
		view->filter.last = view->filter.since ? 0 : FOLLOW_BACKLOG;
	}
	return bpf_read_journal(&view->filter, show_journal_events, view);
}

int command_log(const struct command_line *line)
{
	struct log_view view = {
		.filter.follow = option_is_given(line, OPTION_FOLLOW),
		.until = UINT64_MAX,
		.json = option_is_given(line, OPTION_JSON),
		.coloured = isatty(STDOUT_FILENO) && !getenv("NO_COLOR"),
	};
	int status = EXIT_SUCCESS;

	for_each(option, &line->options)
		if (apply_filter(&view, option) < 0)
			return EXIT_USAGE;
	if (!line->argument_count)
		return show_journal(&view) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (view.filter.follow) {
		log_notice("-f follows the journal; for a file, try `tail -F FILE | cordon log -`");
		return EXIT_USAGE;
	}
	/* The standard input may be a file that is being followed. */
	for (char **file = line->arguments; *file; file++)
		if (streq(*file, "-"))
			setvbuf(stdout, NULL, _IOLBF, 0);
	for (char **file = line->arguments; *file; file++)
		if (show_all(&view, input_open(*file), *file) < 0)
			status = EXIT_FAILURE;
	return status;
}
