// SPDX-License-Identifier: GPL-2.0-only

#include "base/log.h"
#include "spawner/protocol.h"
#include "spawner/spawner.h"
#include <sys/socket.h>

int main(void)
{
	if (getsockopt(SPAWNER_SOCKET, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) <
	    0) {
		log_notice(SPAWNER_PROGRAM " is started by cordon, and is of no use alone");
		return EXIT_CORDON;
	}
	return spawner_main();
}
