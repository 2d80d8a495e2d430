// SPDX-License-Identifier: GPL-2.0-only
/*
 * For test_races.py: the host takes a file out of reach and back, in one way after another, while a
 * sandbox keeps opening it. An attempt that no change overlaps has one right answer.
 */

#include "base/util.h"
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum phase {
	ALLOWED,
	LEAVING,
	DENIED,
	RETURNING,
	PHASES,
};

/* Both sides map this. */
struct board {
	atomic_ulong phase, attempts;
	atomic_bool over;
};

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
	static const char *const renames[][2] = {
		{"open/top", "vault/top"},              /* above the mount */
		{"open/top/mnt/a", "open/top/mnt/key"}, /* beneath it */
		{"open/top/mnt/a/b", "open/top/mnt/a/key"},
	};

	way %= ELEMENTS(renames) + 1;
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

		while (board->attempts < seen + 3 && !board->over)
			sched_yield();
		board->phase++;
		need(change(round / 2, round % 2));
		board->phase++;
	}
}

static void watch(struct board *board, unsigned long attempts)
{
	int directory = need(open("open/top/mnt/a/b", O_PATH));
	long through = 0, refused = 0;

	while (board->attempts < attempts) {
		unsigned long phase = board->phase;
		_cleanup_close_ int fd = openat(directory, "plain", O_RDONLY);
		bool seen = fstatat(directory, "plain", &(struct stat){}, 0) == 0;

		if (phase == board->phase) {
			through += phase % PHASES == DENIED && (fd >= 0 || seen);
			refused += phase % PHASES == ALLOWED && (fd < 0 || !seen);
		}
		if (++board->attempts % 4 == 0)
			sched_yield();
	}
	board->over = true;
	printf("%ld got through, %ld wrongly refused, %lu changes\n", through, refused,
	       board->phase / 2);
}

int main(int argc, char **argv)
{
	int fd = need(open("open/board", O_RDWR | O_CREAT, 0666));
	struct board *board;

	need(ftruncate(fd, sizeof(*board)));
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	need(board == MAP_FAILED ? -1 : 0);
	if (argc == 2)
		watch(board, strtoul(argv[1], NULL, 10));
	else
		drive(board);
	return 0;
}
