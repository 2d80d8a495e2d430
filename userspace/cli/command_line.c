// SPDX-License-Identifier: GPL-2.0-only

#include "cli/command_line.h"

#include <getopt.h>

/* getopt_long() returns this plus the row of option_table, for an option that has no letter. */
#define FIRST_LONG_CODE 0x100

static int getopt_code(const struct option_spec *spec)
{
	return spec->letter ?: FIRST_LONG_CODE + (int)(spec - option_table);
}

static const struct option_spec *find_option(const struct command_spec *command, int code)
{
	for (const struct option_spec *spec = option_table; spec->name; spec++)
		if (command_takes(command, spec) && getopt_code(spec) == code)
			return spec;
	return NULL;
}

/* Allocates the two descriptions of a command's options that getopt_long() takes. */
static void make_getopt_tables(const struct command_spec *command, char **ret_short,
                               struct option **ret_long)
{
	/* "+" stops at the first other word, and ":" leaves the error messages to us. */
	char *letters = xstrdup(command->options_anywhere ? ":" : "+:");
	VEC(struct option) options = {};

	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		bool has_value = spec->value.kind != VALUE_NONE;

		if (!command_takes(command, spec))
			continue;
		vec_push(&options, {.name = spec->name,
		                    .has_arg = has_value ? required_argument : no_argument,
		                    .val = getopt_code(spec)});
		if (spec->letter)
			replace(&letters,
			        xformat("%s%c%s", letters, spec->letter, has_value ? ":" : ""));
	}
	vec_push(&options, {});
	*ret_short = letters;
	*ret_long = options.items;
}

static bool has_valid_counts(const struct command_line *line)
{
	const struct command_spec *command = line->command;
	int exclusive = 0;

	for_each(option, &line->options)
		exclusive += option->spec->exclusive;
	return exclusive <= 1 && line->argument_count >= command->min_arguments &&
	       (command->last_argument_repeats ||
	        line->argument_count <= command_argument_specs(command));
}

int command_line_parse(struct command_line *line, const struct command_spec *command, int argc,
                       char **argv)
{
	_cleanup_free_ struct option *long_options = NULL;
	_cleanup_free_ char *short_options = NULL;
	char *sandbox = NULL;

	line->command = command;
	make_getopt_tables(command, &short_options, &long_options);
	for (;;) {
		int word = optind,
		    code = getopt_long(argc, argv, short_options, long_options, NULL);
		const struct option_spec *spec;

		/* `exec` takes options on both sides of its sandbox. */
		if (code < 0 && !sandbox && optind == word && optind < argc &&
		    command->arguments[1].kind == VALUE_COMMAND) {
			sandbox = argv[optind++];
			continue;
		}
		if (code < 0)
			break;
		/* With options_anywhere, getopt_long() may have skipped arguments to reach the
		 * option. */
		while (word < optind - 1 && argv[word][0] != '-')
			word++;
		if (code == ':')
			return log_error(EINVAL, "%s needs a value", argv[word]);
		if (code == '?')
			return log_error(EINVAL, "unknown option '%s'; see `cordon %s --help`",
			                 argv[word], command->name);
		spec = find_option(command, code);
		assert(spec);
		vec_push(&line->options, {.spec = spec, .value = optarg});
		if (spec->id == OPTION_HELP)
			return 0;
	}
	if (sandbox)
		argv[--optind] = sandbox;
	line->arguments = argv + optind;
	line->argument_count = argc - optind;
	if (!has_valid_counts(line)) {
		command_line_reject(line);
		return -EINVAL;
	}
	return 0;
}

void command_line_clear(struct command_line *line)
{
	free(line->options.items);
}

int command_line_reject(const struct command_line *line)
{
	const struct command_spec *command = line->command;

	assert(command->usage_error || !command_argument_specs(command));
	if (command->usage_error)
		log_notice("%s", command->usage_error);
	else
		log_notice("%s takes no arguments; see `cordon %s --help`", command->name,
		           command->name);
	return command_usage_status(command);
}

int command_usage_status(const struct command_spec *command)
{
	return command_runs_program(command) || command->fails_as_run ? EXIT_CORDON : EXIT_USAGE;
}

bool option_is_given(const struct command_line *line, enum option_id id)
{
	for_each(option, &line->options)
		if (option->spec->id == id)
			return true;
	return false;
}

const char *option_value(const struct command_line *line, enum option_id id)
{
	const char *value = NULL;

	for_each(option, &line->options)
		if (option->spec->id == id)
			value = option->value;
	return value;
}
