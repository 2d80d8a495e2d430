// SPDX-License-Identifier: GPL-2.0-only
/*
 * The three parts in test_races.py. Whatever is moved stays on its own side of the rules, so each
 * attempt has one right answer. All work through descriptors, which follow a directory as it moves.
 */

#include "base/util.h"
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define ATTEMPTERS 5

static int need(int result)
{
	if (result < 0) {
		perror("race");
		exit(1);
	}
	return result;
}

static int hold(int base, const char *path)
{
	return need(openat(base, path, O_PATH));
}

/* The others are already at work, so it may be away from its place for a moment. */
static int catch_up(int base, const char *path)
{
	int fd;

	while ((fd = openat(base, path, O_PATH)) < 0 && errno == ENOENT)
		sched_yield();
	return need(fd);
}

static bool opens(int directory, const char *name)
{
	_cleanup_close_ int fd = openat(directory, name, O_RDONLY);

	return fd >= 0;
}

static void attempt_some(const char *own, const char *other, long attempts, unsigned seed,
                         int results)
{
	int top = hold(AT_FDCWD, own), open_one = catch_up(top, "open/one"),
	    open_two = catch_up(top, "open/two");
	const struct {
		int directory;
		const char *name;
	} denied[] = {
		{catch_up(top, "vault/one"), "plain"},
		{catch_up(top, "vault/two"), "plain"},
		{open_one, "key"},
		{open_two, "key"},
		{catch_up(hold(AT_FDCWD, other), "open/one"), "plain"},
	};
	long counts[2] = {};
	char name[16];

	snprintf(name, sizeof(name), "on-%s", own);
	prctl(PR_SET_NAME, name);
	while (attempts--) {
		unsigned pick = rand_r(&seed) % ELEMENTS(denied);

		counts[0] += opens(denied[pick].directory, denied[pick].name);
		if (attempts % 4 == 0)
			counts[1] += !opens(pick % 2 ? open_one : open_two, "plain");
	}
	need((int)write(results, counts, sizeof(counts)));
}

static int attempt(const char *own, const char *other, long attempts, unsigned seed)
{
	long through = 0, refused = 0, counts[2];
	int results[2], finished = 0;

	need(pipe(results));
	for (unsigned i = 0; i < ATTEMPTERS; i++) {
		if (!need(fork())) {
			attempt_some(own, other, attempts / ATTEMPTERS, seed * ATTEMPTERS + i,
			             results[1]);
			_exit(0);
		}
	}
	close(results[1]);
	for (; read(results[0], counts, sizeof(counts)) == sizeof(counts); finished++) {
		through += counts[0];
		refused += counts[1];
	}
	printf("%ld got through, %ld wrongly refused\n", through, refused);
	return finished != ATTEMPTERS;
}

static int exchange(const char *first, const char *second)
{
	return renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_EXCHANGE);
}

/* Outside, as root. */
static _Noreturn void stir(void)
{
	for (unsigned round = 0;; round++) {
		need(exchange("vault/one", "vault/two"));
		need(rename("vault/one", "vault/a-name-too-long-to-be-kept-within-its-dentry"));
		need(rename("vault/a-name-too-long-to-be-kept-within-its-dentry", "vault/one"));
		need(rename("open/two", "open/deep/two"));
		need(rename("open/deep/two", "open/two"));
		need(link("vault/two/plain", "vault/hard"));
		need(unlink("vault/hard"));
		if (round % 16)
			continue;
		need(mount("vault/two", "open/mnt", NULL, MS_BIND, NULL));
		need(mount("none", "vault/mnt", "tmpfs", 0, NULL));
		need(umount2("open/mnt", MNT_DETACH));
		need(umount2("vault/mnt", MNT_DETACH));
	}
}

/* Inside: allowed moves and mounts, and forbidden moves that must never work. */
static int meddle(bool with_mounts)
{
	if (with_mounts)
		need(unshare(CLONE_NEWUSER | CLONE_NEWNS));
	for (unsigned round = 0;; round++) {
		if (exchange("open/one", "open/two") < 0 && errno != ENOENT)
			need(-1);
		if (!rename("open/one/key", "open/loot") || !link("vault/two/plain", "open/loot") ||
		    !exchange("vault/two", "open/one"))
			return puts("a forbidden move worked");
		if (round % 16 || !with_mounts)
			continue;
		need(mount("vault", "open/own", NULL, MS_BIND | MS_REC, NULL));
		if (opens(AT_FDCWD, "open/own/two/plain"))
			return puts("a bind got through");
		need(umount2("open/own", MNT_DETACH));
	}
}

int main(int argc, char **argv)
{
	if (argc == 6)
		return attempt(argv[2], argv[3], strtol(argv[4], NULL, 10),
		               strtol(argv[5], NULL, 10));
	need(argc == 3 ? chdir(argv[2]) : -1);
	if (streq(argv[1], "stir"))
		stir();
	return meddle(streq(argv[1], "meddle"));
}
