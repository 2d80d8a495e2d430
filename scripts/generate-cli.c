// SPDX-License-Identifier: GPL-2.0-only
/*
 * generate-cli man|bash|zsh POLICY_NAME... <FILE
 *
 * Prints FILE with the lines between its two markers made anew from the tables in
 * userspace/cli/command_table.c. The names are those of the shipped policies. `make generated`
 * runs this program, which is not installed.
 */

#include "base/log.h"
#include "cli/command_table.h"
#include <ctype.h>

#define BEGIN_MARKER "BEGIN GENERATED"
#define END_MARKER "END GENERATED"

/* clang-format off */
#define for_each_command(command) \
	for (const struct command_spec *(command) = command_table; (command)->name; (command)++)
#define for_each_option(option, command) \
	for (const struct option_spec *(option) = option_table; (option)->name; (option)++) \
		if (command_takes(command, option))
/* clang-format on */

/* This is the code that completes each kind of value. VALUE_CHOICE is made from its choices. */
static const struct {
	const char *bash, *zsh;
} completers[VALUE_KINDS] = {
	[VALUE_TEXT] = {.bash = ":", .zsh = " "},
	[VALUE_PATH] = {.bash = "_cordon_find -f", .zsh = "_files"},
	[VALUE_DIRECTORY] = {.bash = "_cordon_find -d", .zsh = "_files -/"},
	[VALUE_POLICY] = {.bash = "_cordon_policies", .zsh = "_cordon_policies"},
	[VALUE_HOST] = {.bash = "_cordon_find -A hostname", .zsh = "_hosts"},
	[VALUE_USER] = {.bash = "_cordon_find -u", .zsh = "_users"},
	[VALUE_SANDBOX] = {.bash = "_cordon_ids SANDBOX", .zsh = "{_cordon_ids SANDBOX}"},
	[VALUE_SANDBOX_OR_ATTACHED] = {.bash = "_cordon_ids 'SANDBOX|ATTACHED'",
                                       .zsh = "{_cordon_ids \"SANDBOX|ATTACHED\"}"},
	[VALUE_COMMAND] = {.bash = "_cordon_find -c", .zsh = "_command_names -e"},
};

/* Prints text for roff. Backticks become bold, and a newline starts a paragraph. */
static void man_text(const char *text)
{
	bool bold = false;

	for (; *text; text++) {
		if (*text == '`') {
			bold = !bold;
			fputs(bold ? "\\fB" : "\\fR", stdout);
		} else if (*text == '\n') {
			fputs("\n.PP\n", stdout);
		} else if (*text == '-') {
			fputs("\\-", stdout);
		} else {
			putchar(*text);
		}
	}
}

/* Prints a synopsis with its placeholders in italics and its literal words in bold. */
static void man_synopsis(const char *text)
{
	char font = 0;

	for (; *text; text++) {
		char wanted = 'R';

		if (isupper((unsigned char)*text))
			wanted = 'I';
		else if (islower((unsigned char)*text) || *text == '-')
			wanted = 'B';
		if (wanted != font)
			printf("\\f%c", wanted);
		font = wanted;
		man_text((char[]){*text, 0});
	}
	fputs("\\fR", stdout);
}

static void man_option(const struct option_spec *option)
{
	_cleanup_free_ char *tag = xformat("--%s", option->name);
	_cleanup_free_ char *sentence = xformat("%c%s.", toupper(*option->help), option->help + 1);

	if (option->letter)
		replace(&tag, xformat("-%c, %s", option->letter, tag));
	if (option->value.name)
		replace(&tag, xformat("%s %s", tag, option->value.name));
	puts(".TP");
	man_synopsis(tag);
	putchar('\n');
	man_text(sentence);
	putchar('\n');
}

/* The first command is `run`. The others only name the options that they share with it. */
static void man_options(const struct command_spec *command)
{
	const struct command_spec *first = &command_table[0];
	_cleanup_free_ char *shared = NULL;

	for_each_option(option, command)
	{
		if (option->id == OPTION_HELP)
			continue;
		if (command == first || !command_takes(first, option))
			man_option(option);
		else
			replace(&shared, xformat("%s%s`--%s`", shared ?: "", shared ? ", " : "",
			                         option->name));
	}
	if (shared) {
		printf(".PP\nOptions as for \\fB%s\\fR: ", first->name);
		man_text(shared);
		puts(".");
	}
}

static void generate_man(char **policies)
{
	for_each_command(command)
	{
		printf(".SS \"%s", command->name);
		if (command->synopsis) {
			putchar(' ');
			man_synopsis(command->synopsis);
		}
		puts("\"");
		man_text(command->description);
		putchar('\n');
		man_options(command);
	}
}

/* Prints a function that sets the caller's array `shipped`. bash and zsh both read it. */
static void shell_shipped_policies(char **policies)
{
	fputs("_cordon_shipped() {\n\tshipped=(", stdout);
	for (; *policies; policies++)
		printf("%s%s", *policies, policies[1] ? " " : "");
	puts(")\n}");
}

/* Prints the body of a branch of `case` that completes the value. */
static void bash_value(const struct value_spec *value)
{
	if (value->kind == VALUE_CHOICE)
		printf(") _cordon_offer %s ;;\n", value->choices);
	else
		printf(") %s ;;\n", completers[value->kind].bash);
}

/* Commands may each have a row for one option, and `case` takes a pattern only once. */
static bool has_earlier_row(const struct option_spec *option)
{
	for (const struct option_spec *earlier = option_table; earlier < option; earlier++)
		if (streq(earlier->name, option->name) && earlier->value.kind != VALUE_NONE)
			return true;
	return false;
}

static void bash_options(void)
{
	puts("\n# Offers the options of command $1.\n_cordon_options() {\n\tcase $1 in");
	for_each_command(command)
	{
		printf("\t%s) _cordon_offer", command->name);
		for_each_option(option, command) printf(" --%s", option->name);
		puts(" ;;");
	}
	puts("\tesac\n}\n\n# Offers the values of option $1.\n"
	     "_cordon_value() {\n\tcase $1 in");
	for (const struct option_spec *option = option_table; option->name; option++) {
		if (option->value.kind == VALUE_NONE || has_earlier_row(option))
			continue;
		printf("\t--%s", option->name);
		if (option->letter)
			printf(" | -%c", option->letter);
		bash_value(&option->value);
	}
	puts("\tesac\n}");
}

static void bash_arguments(void)
{
	puts("\n# Offers the argument of command $1 that has $2 others before it.\n"
	     "_cordon_argument() {\n\tcase $1:$2 in");
	for_each_command(command)
	{
		int count = command_argument_specs(command);

		for (int i = 0; i < count; i++) {
			if (i == count - 1 && command->last_argument_repeats &&
			    !command_runs_program(command))
				printf("\t%s:*", command->name);
			else
				printf("\t%s:%d", command->name, i);
			bash_value(&command->arguments[i]);
		}
		if (command_runs_program(command))
			printf("\t%s:*) %s ;;\n", command->name, completers[VALUE_PATH].bash);
	}
	puts("\tesac\n}");
}

static void bash_word_lists(void)
{
	fputs("\n# Sets the caller's lists of commands, of those that run a program, and of the "
	      "options\n"
	      "# that take a value.\n_cordon_words() {\n\tcommands=(",
	      stdout);
	for_each_command(command) printf(" %s", command->name);
	fputs(" )\n\truns_program='", stdout);
	for_each_command(command) if (command_runs_program(command)) printf(" %s", command->name);
	fputs(" '\n\ttakes_value='", stdout);
	for (const struct option_spec *option = option_table; option->name; option++) {
		if (option->value.kind == VALUE_NONE)
			continue;
		printf(" --%s", option->name);
		if (option->letter)
			printf(" -%c", option->letter);
	}
	puts(" '\n}");
}

static void generate_bash(char **policies)
{
	shell_shipped_policies(policies);
	bash_word_lists();
	bash_options();
	bash_arguments();
}

/* Prints text inside single quotes, with a backslash before `special` and without backticks. */
static void zsh_text(const char *text, const char *special)
{
	for (; *text; text++) {
		if (strchr(special, *text))
			putchar('\\');
		if (*text == '\'')
			fputs("'\\''", stdout);
		else if (*text != '`')
			putchar(*text);
	}
}

/* Prints the ":MESSAGE:ACTION" that ends a specification for _arguments. */
static void zsh_value(const struct value_spec *value)
{
	putchar(':');
	zsh_text(value->name, ":");
	if (value->kind == VALUE_CHOICE)
		printf(":(%s)", value->choices);
	else
		printf(":%s", completers[value->kind].zsh);
}

static void zsh_option(const struct command_spec *command, const struct option_spec *option)
{
	bool has_value = option->value.kind != VALUE_NONE;

	/* The prefix says that the option repeats, or lists in parentheses what it rules out. */
	fputs("\t\t'", stdout);
	if (option->id == OPTION_POLICY || option->id == OPTION_POLICY_LIST) {
		putchar('*');
	} else if (option->id == OPTION_HELP) {
		fputs("(- : *)", stdout);
	} else if (option->exclusive) {
		putchar('(');
		for_each_option(other, command) if (other->exclusive) printf(" --%s", other->name);
		putchar(')');
	} else if (option->letter) {
		printf("(-%c --%s)", option->letter, option->name);
	}
	if (option->letter)
		printf("'{-%c%s,--%s%s}'[", option->letter, has_value ? "+" : "", option->name,
		       has_value ? "=" : "");
	else
		printf("--%s%s[", option->name, has_value ? "=" : "");
	zsh_text(option->help, "[]");
	putchar(']');
	if (has_value)
		zsh_value(&option->value);
	puts("'");
}

static void zsh_arguments(const struct command_spec *command)
{
	int count = command_argument_specs(command);

	for (int i = 0; i < count; i++) {
		/* "(-)" rules out further options. */
		printf("\t\t'%s", command->options_anywhere ? "" : "(-)");
		if (i == count - 1 && command->last_argument_repeats &&
		    !command_runs_program(command))
			putchar('*');
		else
			printf("%d", i + 1);
		zsh_value(&command->arguments[i]);
		puts("'");
	}
	if (command_runs_program(command))
		puts("\t\t'*::argument:_normal'");
}

static void generate_zsh(char **policies)
{
	shell_shipped_policies(policies);
	puts("\n_cordon_commands() {\n\tlocal -a subcommands=(");
	for_each_command(command)
	{
		printf("\t\t'%s:", command->name);
		zsh_text(command->summary, "");
		puts("'");
	}
	puts("\t)\n\t_describe command subcommands\n}\n\n"
	     "# Sets the caller's array `specs` to what _arguments needs for command $1.\n"
	     "_cordon_specs() {\n\tcase $1 in");
	for_each_command(command)
	{
		printf("\t%s) specs=(\n", command->name);
		for_each_option(option, command) zsh_option(command, option);
		zsh_arguments(command);
		puts("\t\t) ;;");
	}
	puts("\tesac\n}");
}

/* Copies the standard input, with the output of `generate` between the markers. */
static int replace_section(void (*generate)(char **policies), char **policies)
{
	_cleanup_free_ char *line = NULL;
	bool inside = false, replaced = false;
	size_t size = 0;

	while (getline(&line, &size, stdin) >= 0) {
		if (inside && strstr(line, END_MARKER)) {
			generate(policies);
			inside = false;
			replaced = true;
		}
		if (!inside)
			fputs(line, stdout);
		if (strstr(line, BEGIN_MARKER))
			inside = true;
	}
	if (inside || !replaced)
		return log_error(EINVAL,
		                 "the input needs the lines " BEGIN_MARKER " and " END_MARKER);
	if (ferror(stdin) || fflush(stdout) || ferror(stdout))
		return log_error(errno, "cannot copy the file: %m");
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*generate)(char **policies);
	} formats[] = {
		{.name = "man", .generate = generate_man},
		{.name = "bash", .generate = generate_bash},
		{.name = "zsh", .generate = generate_zsh},
	};

	for (size_t i = 0; argc >= 2 && i < ELEMENTS(formats); i++)
		if (streq(argv[1], formats[i].name))
			return replace_section(formats[i].generate, argv + 2) < 0 ? EXIT_FAILURE
			                                                          : EXIT_SUCCESS;
	log_notice("usage: generate-cli man|bash|zsh POLICY_NAME... <FILE");
	return EXIT_FAILURE;
}
