// SPDX-License-Identifier: GPL-2.0-only
/*
 * cost PATH: the nanoseconds that each of four operations takes, as JSON. Under QEMU's -icount, a
 * nanosecond is an instruction.
 *
 * cost --landlock WRITABLE... -- READABLE... -- COMMAND...: runs a command under Landlock.
 */

#include "base/util.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#define BATCHES 5
#define ALL_ACCESS ((LANDLOCK_ACCESS_FS_REFER << 1) - 1)
#define READING                                                                                    \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

static const char *path;
static struct sockaddr_in server = {AF_INET};

static int need(long result)
{
	if (result < 0) {
		perror("cost");
		exit(1);
	}
	return (int)result;
}

static void do_open(void)
{
	close(need(open(path, O_RDONLY)));
}

static void do_stat(void)
{
	need(stat(path, &(struct stat){}));
}

static int listener;

static void do_connect(void)
{
	_cleanup_close_ int client = need(socket(AF_INET, SOCK_STREAM, 0));

	need(connect(client, (struct sockaddr *)&server, sizeof(server)));
	close(need(accept(listener, NULL, NULL)));
}

static void do_start(void)
{
	if (!need(fork()))
		need(execl("/proc/self/exe", "cost", NULL));
	need(wait(NULL));
}

/* The least of several batches, since whatever else runs can only add. */
static long measure(void (*operation)(void), long rounds)
{
	long least = INT64_MAX;

	for (int batch = 0; batch < BATCHES; batch++) {
		struct timespec before, after;
		long each;

		clock_gettime(CLOCK_MONOTONIC, &before);
		for (long i = 0; i < rounds; i++)
			operation();
		clock_gettime(CLOCK_MONOTONIC, &after);
		each = ((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec -
		        before.tv_nsec) /
		       rounds;
		least = each < least ? each : least;
	}
	return least;
}

/* Up to the next "--". Returns what follows that. */
static char **allow(int rules, char **words, uint64_t access)
{
	while (!streq(*words, "--")) {
		struct landlock_path_beneath_attr rule = {access,
		                                          need(open(*words++, O_PATH | O_CLOEXEC))};

		need(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
	}
	return words + 1;
}

static int run_under_landlock(char **words)
{
	struct landlock_ruleset_attr handled = {ALL_ACCESS};
	int rules = need(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0));

	words = allow(rules, allow(rules, words, ALL_ACCESS), READING);
	need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	need(syscall(SYS_landlock_restrict_self, rules, 0));
	return need(execvp(*words, words));
}

int main(int argc, char **argv)
{
	socklen_t size = sizeof(server);

	if (argc == 1)
		return 0;
	if (argc > 2)
		return run_under_landlock(argv + 2);
	path = argv[1];
	server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = need(socket(AF_INET, SOCK_STREAM, 0));
	need(bind(listener, (struct sockaddr *)&server, size));
	need(listen(listener, 1));
	need(getsockname(listener, (struct sockaddr *)&server, &size));
	printf("{\"open\": %ld, \"stat\": %ld, ", measure(do_open, 400), measure(do_stat, 400));
	printf("\"connect\": %ld, \"fork+exec\": %ld}\n", measure(do_connect, 40),
	       measure(do_start, 4));
	return 0;
}
