// SPDX-License-Identifier: GPL-2.0-only
/*
 * Theory of operation
 *
 * The client chooses an operation's name and its aliases, so those say nothing. What the server
 * does is decided by the operation's type and its top-level fields. This parser reads that much of
 * the grammar, and skips the rest by counting brackets. To count right it has to end strings and
 * comments exactly where the server does, so it refuses the spellings on which servers differ.
 */

#include "proxy/credentials/graphql.h"

#include <jansson.h>

#define NAME_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"
#define MAX_DEPTH 128
#define MAX_FIELDS 256
#define MAX_NAME 128

/* A token is one of these, or a punctuator's own character. */
enum {
	TOKEN_END,
	TOKEN_NAME,
	TOKEN_VALUE,
};

struct parser {
	const char *next;
	int token;
	const char *text;
	size_t length;
	const char *fault;
};

/* After this, every token is the end. */
static void reject(struct parser *parser, const char *fault)
{
	parser->fault = parser->fault ?: fault;
	parser->token = TOKEN_END;
	parser->next = "";
}

static void reject_syntax(struct parser *parser)
{
	reject(parser, "malformed GraphQL");
}

/* Returns the length of the string that starts at `text`, or 0 if it is refused. */
static size_t string_length(const char *text)
{
	const char *at = startswith(text, "\"\"\"");

	/* Servers disagree on backslashes and further quotes around the end of a block string. */
	if (at) {
		at = strstr(at, "\"\"\"");
		return at && at[-1] != '\\' && at[3] != '"' ? at + 3 - text : 0;
	}
	for (at = text + 1; *at != '"'; at++) {
		if (*at == '\\' && at[1] && strchr("\"\\/bfnrtu", at[1]))
			at++;
		else if (strchr("\\\r\n", *at))
			return 0;
	}
	return at[1] == '"' ? 0 : at + 1 - text;
}

/* A comment has only printable ASCII, since servers end it at various other characters. */
static const char *skip_ignored(const char *at)
{
	while (*(at += strspn(at, " \t\r\n,")) == '#') {
		const char *end = at;

		while (*end == '\t' || (*end >= ' ' && *end <= '~'))
			end++;
		if (*end && *end != '\n' && !startswith(end, "\r\n"))
			break;
		at = end;
	}
	return at;
}

static void advance(struct parser *parser)
{
	const char *at = parser->text = skip_ignored(parser->next);

	parser->token = (unsigned char)*at;
	parser->length = 0;
	if (!*at)
		return;
	if (strchr(NAME_START, *at)) {
		parser->token = TOKEN_NAME;
		parser->length = strspn(at, NAME_START DIGITS);
	} else if (*at == '"' || strchr("-" DIGITS, *at)) {
		parser->token = TOKEN_VALUE;
		parser->length = *at == '"' ? string_length(at) : strspn(at, DIGITS "+-.eE");
	} else if (startswith(at, "...")) {
		parser->length = 3;
	} else if (strchr("!$():=@[]{}", *at)) {
		parser->length = 1;
	}
	parser->next = at + parser->length;
	if (!parser->length)
		reject_syntax(parser);
}

static bool accept(struct parser *parser, int token)
{
	if (parser->token != token)
		return false;
	advance(parser);
	return true;
}

static void expect(struct parser *parser, int token)
{
	if (!accept(parser, token))
		reject_syntax(parser);
}

static bool accept_word(struct parser *parser, const char *word)
{
	return parser->length == strlen(word) && startswith(parser->text, word) &&
	       accept(parser, TOKEN_NAME);
}

/* If the next token is the bracket `opening`, skips all up to its partner. */
static void skip_brackets(struct parser *parser, int opening)
{
	static const char openings[] = "([{", closings[] = ")]}";
	char awaited[MAX_DEPTH];
	size_t depth = 0;

	if (parser->token != opening)
		return;
	do {
		const char *opens = parser->token ? strchr(openings, parser->token) : NULL;

		if (opens && depth == MAX_DEPTH)
			reject(parser, "the GraphQL is nested too deeply");
		else if (opens)
			awaited[depth++] = closings[opens - openings];
		else if (!parser->token || !depth ||
		         (strchr(closings, parser->token) && parser->token != awaited[--depth]))
			reject_syntax(parser);
		advance(parser);
	} while (depth && !parser->fault);
}

static void skip_directives(struct parser *parser)
{
	while (accept(parser, '@')) {
		expect(parser, TOKEN_NAME);
		skip_brackets(parser, '(');
	}
}

/* Parses [ALIAS:] NAME [(ARGUMENTS)] [DIRECTIVES] [{SELECTIONS}]. */
static void parse_field(struct parser *parser, const char *type, strings *fields)
{
	struct parser name = *parser;

	if (parser->token == '.')
		reject(parser, "a fragment at the top of an operation hides its fields");
	expect(parser, TOKEN_NAME);
	if (accept(parser, ':')) {
		name = *parser;
		expect(parser, TOKEN_NAME);
	}
	if (fields->count == MAX_FIELDS || name.length > MAX_NAME)
		reject(parser, "the GraphQL has too many fields, or too long a name");
	if (!parser->fault)
		vec_push(fields, xformat("%s %.*s", type, (int)name.length, name.text));
	skip_brackets(parser, '(');
	skip_directives(parser);
	skip_brackets(parser, '{');
}

static void parse_definition(struct parser *parser, strings *fields)
{
	static const char *const types[] = {"query", "mutation", "subscription"};
	const char *type = parser->token == '{' ? types[0] : NULL;

	if (accept_word(parser, "fragment")) {
		expect(parser, TOKEN_NAME);
		if (!accept_word(parser, "on"))
			reject_syntax(parser);
		expect(parser, TOKEN_NAME);
		skip_directives(parser);
		if (parser->token != '{')
			reject_syntax(parser);
		skip_brackets(parser, '{');
		return;
	}
	for (size_t i = 0; !type && i < ELEMENTS(types); i++)
		if (accept_word(parser, types[i]))
			type = types[i];
	if (!type)
		reject_syntax(parser);
	accept(parser, TOKEN_NAME);
	skip_brackets(parser, '(');
	skip_directives(parser);
	expect(parser, '{');
	do
		parse_field(parser, type, fields);
	while (!parser->fault && !accept(parser, '}'));
}

const char *graphql_list_fields(const char *body, size_t size, strings *fields)
{
	json_auto_t *request = json_loadb(body, size, JSON_REJECT_DUPLICATES, NULL);
	struct parser parser = {};
	json_t *variables, *name;

	/* Another member, such as the id of a stored query, could make the server ignore `query`.
	 */
	if (!request || json_unpack(request, "{s:s s?o s?o !}", "query", &parser.next, "variables",
	                            &variables, "operationName", &name) < 0)
		return "the body is not one JSON object of query, variables and operationName";
	for (advance(&parser); parser.token != TOKEN_END;)
		parse_definition(&parser, fields);
	if (!fields->count)
		reject_syntax(&parser);
	return parser.fault;
}
