// SPDX-License-Identifier: GPL-2.0-only
/*
 * For test_races.py: the host takes a file out of reach and back, in one way after another, while a
 * sandbox keeps opening it, from several processes. An attempt that no change overlaps has one
 * right answer.
 */

#include "base/util.h"
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define WATCHERS 3
#define WAYS 5

enum phase {
	ALLOWED,
	LEAVING,
	DENIED,
	RETURNING,
	PHASES,
};

/* Both sides map this. */
struct board {
	atomic_ulong phase, attempts, through, refused;
	atomic_bool over;
};

/* A second argument says that stat() works on a denied file. */
static bool metadata_is_hidden;

static int need(int result)
{
	if (result < 0) {
		perror("shuttle");
		exit(1);
	}
	return result;
}

static int change(unsigned way, bool back)
{
	static const char *const renames[WAYS - 1][2] = {
		{"open/top", "vault/top"},              /* above the mount */
		{"open/top/mnt/a", "open/top/mnt/key"}, /* beneath it */
		{"open/top/mnt/a/b", "open/top/mnt/a/key"},
		{"open/top/mnt/a/b/plain", "open/top/mnt/a/b/key"},
	};

	way %= WAYS;
	if (way < ELEMENTS(renames))
		return rename(renames[way][back], renames[way][!back]);
	return back ? umount2("vault/mnt", MNT_DETACH)
	            : mount("open/top/mnt/a", "vault/mnt", NULL, MS_BIND, NULL);
}

static void drive(struct board *board)
{
	/* It always ends with the file back in its place. */
	for (unsigned round = 0; !board->over || round % 2; round++) {
		unsigned long seen = board->attempts;

		/* One of so many attempts has begun and ended within this phase. */
		while (board->attempts < seen + WATCHERS + 1 && !board->over)
			sched_yield();
		board->phase++;
		need(change(round / 2, round % 2));
		board->phase++;
	}
}

static void watch(struct board *board, int directory, unsigned long attempts)
{
	while (board->attempts < attempts || board->phase / PHASES < WAYS) {
		unsigned long phase = board->phase;
		_cleanup_close_ int fd = openat(directory, "plain", O_RDONLY);
		bool seen = fstatat(directory, "plain", &(struct stat){}, 0) == 0;
		_cleanup_close_ int key = openat(directory, "key", O_RDONLY);

		if (phase == board->phase) {
			board->through += phase % PHASES == DENIED &&
			                  (fd >= 0 || (seen && metadata_is_hidden) || key >= 0);
			board->refused += phase % PHASES == ALLOWED && (fd < 0 || !seen);
		}
		if (++board->attempts % 4 == 0)
			sched_yield();
	}
}

/* They write and read the same cache entries. */
static void watch_together(struct board *board, int directory, unsigned long attempts)
{
	for (int i = 0; i < WATCHERS; i++)
		if (!need(fork())) {
			watch(board, directory, attempts);
			_exit(0);
		}
	for (int status; wait(&status) > 0;)
		need(status ? -1 : 0);
	board->over = true;
	printf("%lu got through, %lu wrongly refused, %lu changes\n", board->through,
	       board->refused, board->phase / 2);
}

int main(int argc, char **argv)
{
	int fd = need(open("open/board", O_RDWR | O_CREAT, 0666));
	struct board *board;

	need(ftruncate(fd, sizeof(*board)));
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	need(board == MAP_FAILED ? -1 : 0);
	metadata_is_hidden = argc == 2;
	if (argc > 1)
		watch_together(board, need(open("open/top/mnt/a/b", O_PATH)),
		               strtoul(argv[1], NULL, 10));
	else
		drive(board);
	return 0;
}
