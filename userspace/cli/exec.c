// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "cli/run_options.h"
#include "policy/model/limits.h"
#include "run/exec.h"
#include "run/result.h"

static int read_options(const struct command_line *line, struct exec_options *options)
{
	const char *time = option_value(line, OPTION_TIME);

	if (time && !streq(time, "none") &&
	    (!duration_parse(time, &options->milliseconds) || !options->milliseconds))
		return log_error(EINVAL, "--time: '%s' is no duration; write it as 90s or 1h30m",
		                 time);
	for_each(option, &line->options) {
		const char *text = option->value;
		int r;

		if (option->spec->id != OPTION_ENV)
			continue;
		r = option_check_variable(text);
		if (r < 0)
			return r;
		if (strchr(text, '='))
			vec_push(&options->variables, xstrdup(text));
		else if (getenv(text))
			vec_push(&options->variables, xformat("%s=%s", text, getenv(text)));
	}
	return 0;
}

static int run(const struct command_line *line, struct exec_options *options)
{
	_cleanup_(result_file_clear) struct result_file file = {};
	json_auto_t *result = NULL;

	if (read_options(line, options) < 0 ||
	    result_file_open(&file, option_value(line, OPTION_RESULT), NULL) < 0)
		return EXIT_CORDON;
	result = exec_in_sandbox(line->arguments[0], options);
	if (!option_is_given(line, OPTION_QUIET))
		result_print_refusals(result);
	result_file_write(&file, result);
	return (int)json_integer_value(json_object_get(result, "status"));
}

int command_exec(const struct command_line *line)
{
	struct exec_options options = {
		.arguments = line->arguments + 1,
		.directory = option_value(line, OPTION_CWD),
	};
	int status = run(line, &options);

	strings_clear(&options.variables);
	return status;
}
