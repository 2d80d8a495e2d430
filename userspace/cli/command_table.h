/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The tables of commands and options. The parser and --help read them at run time, and
 * scripts/generate-cli.c makes the manual page and the shell completions from them.
 */
#pragma once

#include <stdbool.h>

#define MAX_ARGUMENT_SPECS 2

/* The kind of a value tells the shell what to complete. The commands validate the values. */
enum value_kind {
	VALUE_NONE,
	VALUE_TEXT,
	VALUE_CHOICE,
	VALUE_PATH,
	VALUE_DIRECTORY,
	VALUE_POLICY,
	VALUE_HOST,
	VALUE_USER,
	VALUE_SANDBOX,
	VALUE_SANDBOX_OR_ATTACHED,
	VALUE_COMMAND,
	VALUE_KINDS,
};

/* A value_spec describes the value of an option, or a positional argument. */
struct value_spec {
	enum value_kind kind;
	const char *name;    /* the placeholder in the help, such as PATH */
	const char *choices; /* for VALUE_CHOICE: the words to offer, with spaces between them */
};

/* A command looks an option up by its id. */
enum option_id {
	OPTION_HELP,
	OPTION_POLICY,
	OPTION_POLICY_LIST,    /* any option that adds to a list of the policy */
	OPTION_POLICY_SETTING, /* any option that changes a setting of the policy */
	OPTION_USER,
	OPTION_EXPORT,
	OPTION_AUDIT,
	OPTION_QUIET,
	OPTION_OUTPUT,
	OPTION_FOLLOW,
	OPTION_JSON,
	OPTION_PROMETHEUS,
	OPTION_SANDBOX,
	OPTION_VERDICT,
	OPTION_SINCE,
	OPTION_UNTIL,
	OPTION_POLICIES,
	OPTION_FORCE,
	OPTION_CHECK,
	OPTION_UNIT,
	OPTION_SUMMARY,
	OPTION_PROPOSE,
	OPTION_ASK,
	OPTION_IGNORE_PROJECT,
	OPTION_SAVE,
	OPTION_REMOVE,
	OPTION_HOOK,
	OPTION_NAME,
	OPTION_CWD,
	OPTION_ENV,
	OPTION_RESULT,
	OPTION_TIME,
	OPTION_WHILE_PID,
	OPTION_KEEP,
};

struct option_spec {
	const char *name;
	enum option_id id;
	int policy_key;    /* an enum list or enum setting, for those two OPTION_POLICY_* ids */
	unsigned commands; /* the option_bit of each command that takes the option */
	char letter;       /* the short form, or 0 */
	bool exclusive;    /* a command takes at most one of the options that have this set */
	struct value_spec value;
	const char *help;
};

struct command_line;

struct command_spec {
	const char *name;
	int (*run)(const struct command_line *line); /* returns the exit status */
	unsigned option_bit;                         /* 0 if it takes only --help */
	bool options_anywhere; /* otherwise the options end at the first other word */

	struct value_spec arguments[MAX_ARGUMENT_SPECS];
	int min_arguments;
	bool last_argument_repeats;
	bool fails_as_run; /* it exits with 125 on wrong usage, though its first argument is no
	                      program */
	const char *usage_error; /* the message for a wrong number of arguments, or NULL */

	/* In these texts a newline ends a paragraph, and `backticks` mark literal words. */
	const char *synopsis, *summary, *description, *example;
};

/* Each table ends with an entry that has no name. */
extern const struct command_spec command_table[];
extern const struct option_spec option_table[];

/* Returns whether the command accepts the option. */
static inline bool command_takes(const struct command_spec *command,
                                 const struct option_spec *option)
{
	return option->id == OPTION_HELP || (option->commands & command->option_bit);
}

/* Returns the number of entries in command->arguments. */
static inline int command_argument_specs(const struct command_spec *command)
{
	int count = 0;

	while (count < MAX_ARGUMENT_SPECS && command->arguments[count].kind != VALUE_NONE)
		count++;
	return count;
}

/* Returns whether the arguments are a program to run, as those of `run` and `learn` are. */
static inline bool command_runs_program(const struct command_spec *command)
{
	return command->arguments[0].kind == VALUE_COMMAND;
}
