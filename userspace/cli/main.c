// SPDX-License-Identifier: GPL-2.0-only

#include "base/text.h"
#include "cli/commands.h"
#include "cli/help.h"
#include <fcntl.h>

/*
 * Opens /dev/null on each closed standard stream, so that no file of ours gets its number. With
 * O_CLOEXEC, the confined command finds the stream closed again.
 */
static int reserve_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    (errno != EBADF || open("/dev/null", O_RDWR | O_CLOEXEC) != fd))
			return log_error(errno, "cannot reserve descriptor %d: %m", fd);
	return 0;
}

/* Turns success into failure if output was lost, so that a truncated policy is never trusted. */
static int flush_output(int status)
{
	if ((fflush(stdout) == 0 && !ferror(stdout)) || status)
		return status;
	log_message(errno, "cannot write to the standard output: %m");
	return EXIT_FAILURE;
}

static const struct command_spec *find_command(const char *name)
{
	for (const struct command_spec *command = command_table; command->name; command++)
		if (streq(command->name, name))
			return command;
	return NULL;
}

static int reject_command(const char *name)
{
	VEC(const char *) names = {};

	for (const struct command_spec *command = command_table; command->name; command++)
		vec_push(&names, command->name);
	vec_push(&names, NULL);
	log_notice("unknown command '%s'; try `cordon %s`", name,
	           text_nearest(name, names.items) ?: "--help");
	free(names.items);
	return EXIT_USAGE;
}

static int dispatch(const struct command_spec *command, int argc, char **argv)
{
	_cleanup_(command_line_clear) struct command_line line = {};

	if (command_line_parse(&line, command, argc, argv) < 0)
		return command_usage_status(command);
	if (option_is_given(&line, OPTION_HELP)) {
		help_print_command(command);
		return EXIT_SUCCESS;
	}
	return command->run(&line);
}

int main(int argc, char **argv)
{
	const struct command_spec *command;

	if (reserve_streams() < 0)
		return EXIT_CORDON;
	if (argc < 2) {
		help_print_overview(stderr);
		return EXIT_USAGE;
	}
	if (argc == 3 && streq(argv[1], "help") && find_command(argv[2])) {
		argv[1] = argv[2];
		argv[2] = "--help";
	}
	if (streq(argv[1], "--help") || streq(argv[1], "-h") || streq(argv[1], "help")) {
		help_print_overview(stdout);
		return EXIT_SUCCESS;
	}
	if (streq(argv[1], "--version")) {
		printf("cordon %s\n", cordon_version);
		return flush_output(EXIT_SUCCESS);
	}
	command = find_command(argv[1]);
	if (!command)
		return reject_command(argv[1]);
	return flush_output(dispatch(command, argc - 1, argv + 1));
}
