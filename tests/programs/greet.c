// SPDX-License-Identifier: GPL-2.0-only
/* Prints the greeting of a host's port 7002. Built once for each resolver: glibc, musl and c-ares.
 */

#include <netdb.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#define PORT "7002"

static int greet(const struct sockaddr *address, socklen_t size)
{
	int fd = socket(address->sa_family, SOCK_STREAM, 0);
	char line[6];

	return connect(fd, address, size) < 0 ||
	       recv(fd, line, sizeof(line), MSG_WAITALL) != sizeof(line) ||
	       write(STDOUT_FILENO, line, sizeof(line)) < 0;
}

#ifdef WITH_C_ARES

#include <ares.h>

static void on_answer(void *result, int status, int timeouts, struct ares_addrinfo *found)
{
	*(int *)result =
		status != ARES_SUCCESS || greet(found->nodes->ai_addr, found->nodes->ai_addrlen);
}

int main(int argc, char **argv)
{
	ares_channel channel;
	int result = -1;

	if (argc != 2 || ares_init(&channel) != ARES_SUCCESS)
		return 2;
	ares_getaddrinfo(channel, argv[1], PORT,
	                 &(struct ares_addrinfo_hints){.ai_family = AF_UNSPEC}, on_answer, &result);
	while (result < 0) {
		fd_set readable = {}, writable = {};
		int count = ares_fds(channel, &readable, &writable);

		select(count, &readable, &writable, NULL, &(struct timeval){1});
		ares_process(channel, &readable, &writable);
	}
	return result;
}

#else

int main(int argc, char **argv)
{
	struct addrinfo *found;

	return argc != 2 || getaddrinfo(argv[1], PORT, NULL, &found) ||
	       greet(found->ai_addr, found->ai_addrlen);
}

#endif
