// SPDX-License-Identifier: GPL-2.0-only

#include "cli/commands.h"

#include "base/process.h"
#include "cli/run_options.h"
#include "run/control_client.h"
#include "run/detach.h"
#include "run/mcp/server.h"

int command_mcp(const struct command_line *line)
{
	_cleanup_close_ int self = process_open(getpid());
	_cleanup_(plan_clear) struct plan plan = {};
	struct run_options options = options_for_run(line);
	char id[ID_SIZE];
	int r;

	if (self < 0) {
		log_message(self, "cannot tie a sandbox to this process: %m");
		return EXIT_CORDON;
	}
	options.owner = self;
	if (options_make_plan(line, &plan) < 0 || start_sandbox(&plan, &options, id) < 0)
		return EXIT_CORDON;
	r = mcp_serve(&(struct mcp_server){
		.sandbox = id, .directory = plan.scope.directory, .version = cordon_version});
	control_stop(id);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
