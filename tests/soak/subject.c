// SPDX-License-Identifier: GPL-2.0-only
/*
 * subject [ATTEMPT ARGUMENT]...
 *
 * Makes the attempts, and prints a line with the errno of each. It does so again for each byte on
 * its input, and ends with that.
 */

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PAUSE_USEC 30000

static int try_open(const char *path, int flags)
{
	int fd = open(path, flags | O_NOCTTY, 0600);

	return fd < 0 ? errno : close(fd);
}

/* It leaves a file, which is named after the sandbox. */
static int try_litter(const char *directory)
{
	char path[256];

	snprintf(path, sizeof(path), "%s/litter-%s", directory, getenv("CORDON_SANDBOX") ?: "free");
	return try_open(path, O_WRONLY | O_CREAT);
}

static int try_echo(const char *endpoint)
{
	struct addrinfo *found, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
	char host[64], port[8], byte = '!';
	int fd, r;

	if (sscanf(endpoint, "%63[^:]:%7s", host, port) != 2)
		return EINVAL;
	r = getaddrinfo(host, port, &hints, &found);
	if (r)
		return r == EAI_NONAME ? ENXIO : ENETDOWN;
	errno = ECONNRESET;
	fd = socket(AF_INET, SOCK_STREAM, 0);
	if (connect(fd, found->ai_addr, found->ai_addrlen) < 0 ||
	    send(fd, &byte, 1, MSG_NOSIGNAL) != 1 || recv(fd, &byte, 1, 0) != 1)
		r = errno;
	close(fd);
	freeaddrinfo(found);
	return r;
}

static int attempt(const char *what, const char *argument)
{
	if (!strcmp(what, "read"))
		return try_open(argument, O_RDONLY);
	if (!strcmp(what, "write"))
		return try_open(argument, O_WRONLY);
	if (!strcmp(what, "litter"))
		return try_litter(*argument ? argument : getenv("TMPDIR") ?: "/var/tmp");
	return !strcmp(what, "echo") ? try_echo(argument) : EINVAL;
}

int main(int argc, char **argv)
{
	char byte;

	do {
		for (int i = 1; i + 1 < argc; i += 2)
			printf("%d ", attempt(argv[i], argv[i + 1]));
		printf("%s\n", getenv("CORDON_SANDBOX") ?: "free");
		fflush(stdout);
	} while (read(STDIN_FILENO, &byte, 1) == 1 && usleep(PAUSE_USEC) == 0);
	return 0;
}
