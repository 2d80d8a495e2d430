/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What faults.py shares with the two injectors. While it is armed, the first point that has never
 * failed does so, and disarms it. Repeating a start until none is left thus fails each in turn.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define POINTS (1 << 16)
#define CALLS 512

struct faults {
	uint32_t armed;  /* the number of this start, or 0 */
	uint32_t passed; /* points in this start so far */
	uint32_t known;  /* so many at its beginning need not be looked at */
	uint32_t error;  /* of a system call. With 0 they are only counted */
	int32_t only;    /* the one system call to stop at, which is much faster; or -1 */
	uint32_t made[CALLS];
	char fault[236]; /* what failed */
	uint64_t failed[POINTS];
};

static inline struct faults *faults_open(void)
{
	int fd = open(getenv("FAULTS") ?: "", O_RDWR);
	void *faults = mmap(NULL, sizeof(struct faults), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (faults == MAP_FAILED)
		abort();
	close(fd);
	return faults;
}

static inline uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* Where a key is in a table of POINTS, or where it belongs. */
static inline uint64_t *place_of(uint64_t *table, uint64_t key)
{
	uint64_t i = key % POINTS;

	while (table[i] && table[i] != key)
		i = (i + 1) % POINTS;
	return &table[i];
}

static inline bool is_due(struct faults *faults, uint64_t point)
{
	uint64_t *place = place_of(faults->failed, point);

	if (*place || !__atomic_exchange_n(&faults->armed, 0, __ATOMIC_SEQ_CST))
		return false;
	*place = point;
	return true;
}
