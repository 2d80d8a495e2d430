// SPDX-License-Identifier: GPL-2.0-only
/*
 * cordon-shim [COMMAND...]
 *
 * With --isolation, this is the first process of the sandbox. It forks the server, and then stands
 * in for the command, as `cordon exec` does for its own. A lasting sandbox has no command, and only
 * the server. Whoever takes either over from the other kernel is still in the sandbox.
 */

#include "base/log.h"
#include "isolation/link/settings.h"
#include "isolation/shim/server.h"
#include "spawner/caller/caller.h"
#include <fcntl.h>
#include <sys/prctl.h>

int main(int argc, char **argv)
{
	int ready[2];
	pid_t server;

	if (fcntl(SHIM_SETTINGS_FD, F_GET_SEALS) < 0) {
		log_notice(SHIM_PROGRAM " is started by cordon, and is of no use alone");
		return EXIT_CORDON;
	}
	prctl(PR_SET_NAME, SHIM_PROGRAM);
	if (argc < 2)
		return server_main(SHIM_CALLER_FD);
	server = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
	if (server < 0) {
		log_message(errno, "cannot start the sandbox's kernel: %m");
		return EXIT_CORDON;
	}
	if (!server) {
		close(SHIM_CALLER_FD);
		return server_main(ready[1]);
	}
	close(ready[1]);
	close(SHIM_SPAWNER_FD);
	if (read(ready[0], &(int){0}, sizeof(int)) != 0)
		return EXIT_CORDON;
	return caller_run(&(struct exec_options){.arguments = argv + 1},
	                  &(struct monitor_link){
				  .channel = SHIM_CALLER_FD, .user = getuid(), .is_isolated = true})
	        .status;
}
