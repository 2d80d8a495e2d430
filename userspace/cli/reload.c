// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "backend/bpf/admin.h"

int command_reload(const struct command_line *line)
{
	bool force = option_is_given(line, OPTION_FORCE);
	int r = option_is_given(line, OPTION_CHECK) ? bpf_check_reload(force, stdout)
	                                            : bpf_reload(force);

	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
