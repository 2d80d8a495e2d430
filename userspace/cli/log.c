// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "audit/log_line.h"
#include "audit/reader.h"
#include "backend/bpf/admin.h"
#include "base/text.h"
#include "cli/input.h"
#include "host/user.h"
#include "policy/model/limits.h"
#include "run/control_client.h"
#include "run/name.h"
#include "tools/ranking/ranking.h"
#include <inttypes.h>
#include <pwd.h>

/* --follow starts with this many past events. */
#define FOLLOW_BACKLOG 10

/* --summary shows this many rows of each table. */
#define ROWS_AS_TEXT 20
#define ROWS_AS_JSON 1000

struct log_view {
	struct journal_filter filter;
	uint64_t until;
	int64_t uid; /* or -1 */
	const char *unit, *policy;
	bool json, coloured;
	struct log_clock clock;
	struct ranking *ranking; /* takes the events in place of the screen, or is NULL */
	json_t *user_names;      /* maps each uid that has been shown to its name */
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

/* A number need not be a user of this host, as the log may be another's. */
static int parse_user(const char *text, int64_t *ret)
{
	const struct passwd *entry = getpwnam(text);
	unsigned long uid = entry ? entry->pw_uid : 0;

	if (!entry && !text_to_number(text, UINT32_MAX, &uid))
		return log_error(ESRCH, "there is no user '%s'; a uid will do too", text);
	*ret = (int64_t)uid;
	return 0;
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
	case OPTION_USER:
		return parse_user(option->value, &view->uid);
	case OPTION_UNIT:
		view->unit = *option->value ? option->value : NULL;
		return 0;
	case OPTION_POLICY:
		view->policy = *option->value ? option->value : NULL;
		return 0;
	default:
		return 0;
	}
}

/* A `lost` event may stand for any event, so it passes each filter on a field that it lacks. */
static bool is_selected(const struct log_view *view, const struct log_fields *event,
                        uint64_t moment)
{
	const struct journal_filter *filter = &view->filter;
	bool lost = streq(event->op, op_names[OP_LOST]);

	return moment >= filter->since && moment <= view->until &&
	       (!filter->sandbox || streq(filter->sandbox, event->sandbox)) &&
	       (!view->policy || streq(view->policy, event->policy)) &&
	       (!filter->verdict || lost ||
	        streq(event->verdict, verdict_names[filter->verdict])) &&
	       (view->uid < 0 || event->uid == view->uid || (lost && event->uid < 0)) &&
	       (!view->unit || lost || cgroup_is_in_unit(event->cgroup, view->unit));
}

/* Returns ", user NAME, unit NAME", as far as the event says. */
static char *describe_who(const struct log_view *view, const struct log_fields *event)
{
	_cleanup_free_ char *number = xformat("%" PRId64, event->uid),
			    *unit = cgroup_unit(event->cgroup), *text = NULL;
	bool has_user = event->uid >= 0 && event->uid < UINT32_MAX;

	if (has_user && !json_object_get(view->user_names, number)) {
		_cleanup_free_ char *name = user_name_or_id(event->uid);

		json_set_bytes(view->user_names, number, name);
	}
	text = xformat("%s%s%s%s", has_user ? ", user " : "",
	               log_field_text(view->user_names, number), unit ? ", unit " : "", unit ?: "");
	return text_printable(text);
}

static void print_line(const struct log_view *view, struct log_reader *log, uint64_t moment)
{
	const char *verdict = log->fields.verdict, *colour = "\033[2m";
	_cleanup_free_ char *words = log_line_format(log_reader_object(log));
	_cleanup_free_ char *sandbox = text_printable(log->fields.sandbox);
	_cleanup_free_ char *word = text_printable(*verdict ? verdict : "-");
	_cleanup_free_ char *who = describe_who(view, &log->fields);
	struct tm parts;
	char when[32];

	if (*verdict)
		colour = streq(verdict, "deny")    ? "\033[1;31m"
		         : streq(verdict, "allow") ? "\033[32m"
		                                   : "\033[33m";
	strftime(when, sizeof(when), "%F %T",
	         localtime_r(&(time_t){(time_t)(moment / MICROSECONDS)}, &parts));
	printf("%s %-6s %s%-10s%s %s%s\n", when, sandbox, view->coloured ? colour : "", word,
	       view->coloured ? "\033[0m" : "", words, who);
}

static void show_event(struct log_view *view, struct log_reader *log)
{
	uint64_t moment = 0;

	if (!log_clock_parse(&view->clock, log->fields.time, &moment))
		log_notice(
			"%s:%zu: the event has no time as in 2026-12-25T10:00:00Z, so it counts as "
			"the oldest",
			log->label, log->line);
	if (!is_selected(view, &log->fields, moment))
		return;
	if (view->ranking) {
		ranking_add(view->ranking, &log->fields, moment);
	} else if (view->json) {
		json_dumpf(log_reader_object(log), stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
	} else {
		print_line(view, log, moment);
	}
}

/* Shows the events in `fd`, and closes it. A negative `fd` is an error that is already logged. */
static int show_all(struct log_view *view, int fd, const char *name)
{
	_cleanup_(log_reader_clear) struct log_reader log = {
		.fd = fd, .label = name, .scans = true};
	_cleanup_free_ char *error = NULL;
	int r, result = 0;

	if (fd < 0)
		return fd;
	while ((r = log_reader_next(&log, &error)) > LOG_END || r == -E2BIG) {
		if (r < 0)
			result = log_error(r, "%s; that line is left out", error);
		else if (r == LOG_OBJECT && *log.fields.op)
			show_event(view, &log);
		else
			log_notice("%s:%zu: left out, as it is %s", name, log.line,
			           r == LOG_TORN ? "torn" : "no audit event");
	}
	close(fd);
	return r < 0 ? log_error(r, "%s", error) : result;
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

static int show_files(struct log_view *view, char **files)
{
	int result = 0;

	/* The standard input may be a file that is being followed. */
	for (char **file = files; *file; file++)
		if (streq(*file, "-"))
			setvbuf(stdout, NULL, _IOLBF, 0);
	for (char **file = files; *file; file++) {
		int r = show_all(view, input_open(*file), *file);

		if (r < 0)
			result = r;
	}
	return result;
}

static void print_summary(const struct log_view *view)
{
	json_auto_t *summary =
		ranking_json(view->ranking, view->json ? ROWS_AS_JSON : ROWS_AS_TEXT);

	if (!view->json)
		ranking_print(summary, stdout);
	else if (json_dumpf(summary, stdout, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
		putchar('\n');
}

static int print_proposal(const struct ranking *ranking)
{
	_cleanup_free_ char *text = NULL, *error = NULL;
	int r = ranking_propose(ranking, &text, &error);

	if (r < 0)
		return log_error(r, "%s", error);
	fputs(text, stdout);
	return 0;
}

static int check_options(const struct command_line *line)
{
	bool follows = option_is_given(line, OPTION_FOLLOW),
	     summary = option_is_given(line, OPTION_SUMMARY),
	     proposes = option_is_given(line, OPTION_PROPOSE);

	if (follows && (summary || proposes))
		return log_error(EINVAL,
		                 "-f never ends, so it goes with neither --summary nor --propose");
	if (proposes && (summary || option_is_given(line, OPTION_JSON)))
		return log_error(
			EINVAL,
			"--propose prints a policy, so it goes with neither --summary nor --json");
	if (follows && line->argument_count)
		return log_error(
			EINVAL,
			"-f follows the journal; for a file, try `tail -F FILE | cordon log -`");
	return 0;
}

int command_log(const struct command_line *line)
{
	_cleanup_(ranking_clear) struct ranking ranking = {};
	json_auto_t *user_names = must(json_object());
	bool proposes = option_is_given(line, OPTION_PROPOSE);
	struct log_view view = {
		.filter.follow = option_is_given(line, OPTION_FOLLOW),
		.until = UINT64_MAX,
		.uid = -1,
		.json = option_is_given(line, OPTION_JSON),
		.coloured = isatty(STDOUT_FILENO) && !getenv("NO_COLOR"),
		.ranking = proposes || option_is_given(line, OPTION_SUMMARY) ? &ranking : NULL,
		.user_names = user_names,
	};
	int r;

	for_each(option, &line->options)
		if (apply_filter(&view, option) < 0)
			return EXIT_USAGE;
	if (check_options(line) < 0)
		return EXIT_USAGE;
	r = line->argument_count ? show_files(&view, line->arguments) : show_journal(&view);
	/* A log that could not be read must not pass for one without refusals. */
	if (!view.ranking || (r < 0 && !ranking.groups.count))
		return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	if (!proposes)
		print_summary(&view);
	else if (print_proposal(&ranking) < 0)
		return EXIT_FAILURE;
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
