// SPDX-License-Identifier: GPL-2.0-only

#include "cli/cli.h"

#include "sandbox/lease.h"

static const char help[] =
	"Usage: cordon unload\n"
	"\n"
	"Removes cordon's programs and maps from the kernel, where they stay between runs.\n"
	"Refuses while a sandbox exists.\n"
	"\n"
	"Example: sudo cordon unload\n";

int command_unload(int argc, char **argv)
{
	int r = options_read_none(argc, argv, help);

	if (!r && optind < argc)
		r = log_error(EINVAL, "unload takes no arguments");
	if (r)
		return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;
	return leases_unload() < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
