// SPDX-License-Identifier: GPL-2.0-only

#include "run/mcp/tools.h"

#include "audit/log_line.h"
#include "base/file.h"
#include "base/text.h"
#include "run/exec.h"

/* A model can make no use of more. */
#define MAX_OUTPUT (100 << 10)

#define DEFAULT_SECONDS 120
#define MAX_NUMBER INT32_MAX
#define MAX_PARAMETERS 4
#define MAX_REFUSALS 10

/* Where a parameter goes. A word is the script's next argument, which is "" if it is absent. */
enum use {
	USE_WORD,
	USE_INPUT,
	USE_DIRECTORY,
	USE_SECONDS
};

struct parameter {
	const char *name;
	enum use use;
	bool is_number, required;
	const char *description;
};

struct mcp_tool {
	const char *name, *description;
	const char *script; /* for sh */
	bool read_only;
	bool reports_status; /* otherwise the result of a success is the output alone */
	struct parameter parameters[MAX_PARAMETERS + 1];
};

/* clang-format off */
#define PATH_PARAMETER(required_) \
	{.name = "path", .required = (required_), .description = "Absolute, or relative to the project"}

static const struct mcp_tool tools[] = {
	{.name = "run_command", .reports_status = true,
	 .description = "Runs a shell command in the sandbox, and returns its output and exit status.",
	 .script = "shell=$(command -v bash || echo sh); exec \"$shell\" -c \"$1\"",
	 .parameters = {
		{.name = "command", .required = true, .description = "A command line for bash"},
		{.name = "cwd", .use = USE_DIRECTORY, .description = "Where to run it; by default the project"},
		{.name = "stdin", .use = USE_INPUT, .description = "Its standard input"},
		{.name = "timeout_seconds", .use = USE_SECONDS, .is_number = true,
		 .description = "When to end it; by default 120"}}},
	{.name = "read_file", .read_only = true,
	 .description = "Reads a text file in the sandbox, up to 100 KiB at a time.",
	 .script = "first=${2:-1}; last=${3:+$((first + $3 - 1))}; "
	           "exec sed -n \"$first,${last:-\\$}p${last:+;${last}q}\" <\"$1\"",
	 .parameters = {
		PATH_PARAMETER(true),
		{.name = "first_line", .is_number = true, .description = "Where to start; the first line is 1"},
		{.name = "lines", .is_number = true, .description = "How many lines to read at most"}}},
	{.name = "write_file",
	 .description = "Writes a file in the sandbox, and makes the directories that it needs.",
	 .script = "case $1 in ?*/*) mkdir -p -- \"${1%/*}\" || exit; esac; exec cat >\"$1\"",
	 .parameters = {
		PATH_PARAMETER(true),
		{.name = "content", .use = USE_INPUT, .required = true, .description = "The whole new text"}}},
	{.name = "list_files", .read_only = true,
	 .description = "Lists a directory in the sandbox, one name on each line. Directories end with /.",
	 .script = "exec ls -1Ap -- \"${1:-.}/\"",
	 .parameters = {PATH_PARAMETER(false)}},
};
/* clang-format on */

static json_t *describe(const struct mcp_tool *tool)
{
	json_t *properties = must(json_object()), *required = must(json_array());

	for (const struct parameter *each = tool->parameters; each->name; each++) {
		json_t *schema =
			must(json_pack("{ss ss}", "type", each->is_number ? "integer" : "string",
		                       "description", each->description));

		if (each->is_number)
			json_object_set_new(schema, "minimum", json_integer(1));
		json_object_set_new(properties, each->name, schema);
		if (each->required)
			json_array_append_new(required, json_string(each->name));
	}
	return must(json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name, "description",
	                      tool->description, "inputSchema", "type", "object", "properties",
	                      properties, "required", required, "additionalProperties", false,
	                      "annotations", "readOnlyHint", tool->read_only));
}

json_t *mcp_tools_describe(void)
{
	json_t *list = must(json_array());

	for (size_t i = 0; i < ELEMENTS(tools); i++)
		json_array_append_new(list, describe(&tools[i]));
	return list;
}

const struct mcp_tool *mcp_tool_find(const char *name)
{
	for (size_t i = 0; i < ELEMENTS(tools); i++)
		if (streq(tools[i].name, name))
			return &tools[i];
	return NULL;
}

/* Returns what is wrong with a value, or NULL. */
static const char *check_value(const struct parameter *parameter, json_t *value)
{
	if (!value || json_is_null(value))
		return parameter->required ? "is required" : NULL;
	if (parameter->is_number)
		return json_integer_value(value) < 1 || json_integer_value(value) > MAX_NUMBER
		               ? "must be a whole number, 1 or more"
		               : NULL;
	if (!json_is_string(value))
		return "must be a string";
	return parameter->use != USE_INPUT &&
	                       strlen(json_string_value(value)) != json_string_length(value)
	               ? "must not hold a NUL"
	               : NULL;
}

/* Returns a message, or NULL if the arguments are right. */
static char *check_arguments(const struct mcp_tool *tool, json_t *arguments)
{
	const struct parameter *each;
	const char *name;
	json_t *value;

	json_object_foreach(arguments, name, value) {
		for (each = tool->parameters; each->name && !streq(each->name, name); each++)
			;
		if (!each->name)
			return xformat("%s has no parameter '%s'", tool->name, name);
	}
	for (each = tool->parameters; each->name; each++) {
		const char *fault = check_value(each, json_object_get(arguments, each->name));

		if (fault)
			return xformat("%s %s", each->name, fault);
	}
	return NULL;
}

static json_t *text_result(const char *text, bool is_error)
{
	return must(json_pack("{s[{ss ss}] sb}", "content", "type", "text", "text", text, "isError",
	                      is_error));
}

static int replace_streams(json_t *input)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		_cleanup_close_ int file = fd == STDIN_FILENO
		                                   ? memfd_with(json_string_value(input) ?: "",
		                                                json_string_length(input))
		                                   : memfd_with("", 0);

		if (file < 0 || dup2(file, fd) < 0)
			return file < 0 ? file : last_error();
	}
	return 0;
}

/* Returns the result of exec_in_sandbox(), or NULL. */
static json_t *run(const struct mcp_tool *tool, const char *sandbox, json_t *arguments)
{
	struct exec_options options = {.milliseconds = DEFAULT_SECONDS * 1000ULL,
	                               .output_limit = MAX_OUTPUT + 1,
	                               .without_terminal = true};
	const char *const start[] = {"sh", "-c", tool->script, tool->name};
	_cleanup_(strings_clear) strings words = {};
	json_t *input = NULL;

	for (size_t i = 0; i < ELEMENTS(start); i++)
		vec_push(&words, xstrdup(start[i]));
	for (const struct parameter *each = tool->parameters; each->name; each++) {
		json_t *value = json_object_get(arguments, each->name);

		if (each->use == USE_WORD)
			vec_push(&words, json_is_integer(value)
			                         ? xformat("%lld", json_integer_value(value))
			                         : xstrdup(json_string_value(value) ?: ""));
		else if (each->use == USE_INPUT)
			input = value;
		else if (each->use == USE_DIRECTORY)
			options.directory = json_string_value(value);
		else if (json_is_integer(value))
			options.milliseconds = json_integer_value(value) * 1000;
	}
	vec_push(&words, NULL);
	options.arguments = words.items;
	return replace_streams(input) < 0 ? NULL : exec_in_sandbox(sandbox, &options);
}

/* Returns UTF-8. */
static char *read_stream(int fd)
{
	_cleanup_free_ char *bytes = xcalloc(MAX_OUTPUT + 2, 1);
	ssize_t size = pread(fd, bytes, MAX_OUTPUT + 1, 0);

	for (ssize_t i = 0; i < size; i++)
		if (!bytes[i])
			bytes[i] = '\xff';
	bytes[MAX_OUTPUT] = 0;
	if (size > MAX_OUTPUT)
		replace(&bytes, xformat("%s\n[cut off after 100 KiB]\n", bytes));
	return text_utf8(bytes);
}

static void add_paragraph(char **text, const char *heading, const char *more)
{
	if (*more)
		replace(text, xformat("%s%s%s%s", *text,
		                      !**text || endswith(*text, "\n") ? "" : "\n", heading, more));
}

static void add_refusals(char **text, json_t *result)
{
	json_t *refusal;
	size_t i;

	json_array_foreach(json_object_get(result, "refusals"), i, refusal) {
		if (i == MAX_REFUSALS)
			return;
		add_paragraph(text,
		              streq(log_field_text(refusal, "verdict"), "deny")
		                      ? "[refused by the sandbox] "
		                      : "[the sandbox would have refused] ",
		              log_field_text(refusal, "action"));
		add_paragraph(text, "      ", log_field_text(refusal, "advice"));
	}
}

json_t *mcp_tool_call(const struct mcp_tool *tool, const char *sandbox, json_t *arguments)
{
	_cleanup_free_ char *text = check_arguments(tool, arguments), *errors = NULL,
			    *ending = NULL;
	json_auto_t *result = NULL;
	json_int_t status;

	if (text)
		return text_result(text, true);
	result = run(tool, sandbox, arguments);
	if (!result)
		return text_result("cordon cannot make the command's streams", true);
	status = json_integer_value(json_object_get(result, "status"));
	text = read_stream(STDOUT_FILENO);
	if (!status && !tool->reports_status)
		return text_result(*text || tool->read_only ? text : "written", false);
	errors = read_stream(STDERR_FILENO);
	add_paragraph(&text, tool->reports_status ? "[stderr]\n" : "", errors);
	ending = json_is_true(json_object_get(result, "timed_out"))
	                 ? xstrdup("[ended at the time limit]")
	                 : xformat("[exit status %lld]", status);
	add_paragraph(&text, "", tool->reports_status || status == EXIT_TIME_LIMIT ? ending : "");
	add_refusals(&text, result);
	return text_result(text, status);
}
