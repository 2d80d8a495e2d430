// SPDX-License-Identifier: GPL-2.0-only

#include "policy/document.h"

/* libyaml takes quadratic time in either. */
#define MAX_NESTING 16
#define MAX_ANCHORS 256

static struct origin origin_of_offset(const char *label, const char *text, size_t offset)
{
	struct origin origin = {label, 1, 1};

	for (size_t i = 0; i < offset; i++) {
		origin.line += text[i] == '\n';
		origin.column = text[i] == '\n' ? 1 : origin.column + 1;
	}
	return origin;
}

static int explain(const yaml_parser_t *parser, const char *label, const char *text, char **error)
{
	const char *problem = parser->problem ?: "out of memory", *context = parser->context ?: "";
	yaml_mark_t mark = parser->problem_mark;
	const char *mend = "check the indentation and brackets, and put quotes round any value "
			   "that starts with * { [ @ or holds ': '";

	if (parser->error == YAML_READER_ERROR) {
		struct origin origin = origin_of_offset(label, text, parser->problem_offset);

		return fail_at(error, &origin, "%s; save the file as UTF-8 text", problem);
	}
	if (strstr(context, "alias") || strstr(problem, "alias")) {
		if (*context)
			mark = parser->context_mark;
		problem = "YAML reads a leading * as an alias";
		mend = "put quotes round the value, as in \"*.example.com\"";
	} else if (strstr(problem, "cannot start any token") || strstr(problem, "tab")) {
		mend = "indent with spaces, not tabs, and put quotes round a value that starts "
		       "with "
		       "@ % or `";
	} else if (strstr(problem, "escape")) {
		mend = "write a backslash twice, or use single quotes";
	}
	return fail_at(error, &((struct origin){label, mark.line + 1, mark.column + 1}), "%s; %s",
	               problem, mend);
}

static void start(yaml_parser_t *parser, const char *text, size_t size)
{
	must(yaml_parser_initialize(parser) ? parser : NULL);
	yaml_parser_set_input_string(parser, (const unsigned char *)text, size);
}

static int check_bounds(const char *label, const char *text, size_t size, char **error)
{
	_cleanup_(yaml_parser_delete) yaml_parser_t parser = {};
	int depth = 0, anchors = 0, documents = 0;

	start(&parser, text, size);
	for (;;) {
		_cleanup_(yaml_event_delete) yaml_event_t event = {};
		const yaml_char_t *tag = NULL;
		struct origin origin;

		if (!yaml_parser_parse(&parser, &event))
			return explain(&parser, label, text, error);
		origin = (struct origin){label, event.start_mark.line + 1,
		                         event.start_mark.column + 1};

		switch (event.type) {
		case YAML_STREAM_END_EVENT:
			return 0;
		case YAML_DOCUMENT_START_EVENT:
			if (++documents > 1)
				return fail_at(error, &origin,
				               "a second document; put it in a file of its own");
			break;
		case YAML_SEQUENCE_START_EVENT:
			anchors += !!event.data.sequence_start.anchor;
			depth++;
			break;
		case YAML_MAPPING_START_EVENT:
			anchors += !!event.data.mapping_start.anchor;
			depth++;
			break;
		case YAML_SEQUENCE_END_EVENT:
		case YAML_MAPPING_END_EVENT:
			depth--;
			break;
		case YAML_SCALAR_EVENT:
			anchors += !!event.data.scalar.anchor;
			tag = event.data.scalar.tag;
			break;
		default:
			break;
		}
		/* In other tools' lists, !path is a negation. Here it would vanish unnoticed. */
		if (tag && !startswith((const char *)tag, "tag:yaml.org,"))
			return fail_at(error, &origin,
			               "YAML reads a leading ! as a tag; to lift a rule, use "
			               "files.except");
		if (depth > MAX_NESTING)
			return fail_at(error, &origin,
			               "nested more than %d deep, which is the limit", MAX_NESTING);
		if (anchors > MAX_ANCHORS)
			return fail_at(error, &origin, "more than %d anchors, which is the limit",
			               MAX_ANCHORS);
	}
}

int document_parse(const char *label, const char *text, size_t size, yaml_document_t *ret,
                   char **error)
{
	_cleanup_(yaml_parser_delete) yaml_parser_t parser = {};
	int r = check_bounds(label, text, size, error);

	if (r < 0)
		return r;
	start(&parser, text, size);
	return yaml_parser_load(&parser, ret) ? 0 : explain(&parser, label, text, error);
}
