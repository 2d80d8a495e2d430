// SPDX-License-Identifier: GPL-2.0-only

#include "cli/cli.h"

#include "daemon/daemon.h"

static const char help[] =
	"Usage: cordon daemon [--policies DIR] [--audit FILE]\n"
	"\n"
	"Serves `cordon run` for all users, attaches the policies in DIR to their cgroups, and\n"
	"writes every event to the journal. Enforcement goes on when it ends.\n"
	"\n"
	"      --policies DIR  default: " DEFAULT_POLICIES "\n"
	"      --audit FILE    also append events to FILE as JSON lines\n"
	"\n"
	"Example: sudo cordon daemon --audit /var/log/cordon/audit.jsonl\n";

int command_daemon(int argc, char **argv)
{
	static const struct option known[] = {
		{"help", no_argument, NULL, 'h'},
		{"policies", required_argument, NULL, OPTION_OWN},
		{"audit", required_argument, NULL, OPTION_AUDIT},
		{},
	};
	_cleanup_(given_options_clear) given_options given = {};
	const char *policies = DEFAULT_POLICIES, *audit_file = NULL;
	int r = options_read(argc, argv, known, help, &given);

	if (!r && optind < argc)
		r = log_error(EINVAL, "daemon takes no arguments; a folder goes after --policies");
	if (r)
		return exit_for_options(r);
	for_each(option, &given)
		*(option->code == OPTION_AUDIT ? &audit_file : &policies) = option->value;
	return daemon_run(policies, audit_file);
}
