// SPDX-License-Identifier: GPL-2.0-only
/*
 * A sandbox may reopen its standard streams, as /dev/stdout for example. A run's streams are
 * recorded when it starts.
 *
 * Each service in a slice has its own streams, so these are read from its descriptor table. BPF
 * cannot take a reference: another thread can close the file meanwhile, and from Linux 6.7 its
 * memory can be reused at once. So while `stream_readers` counts any reader, each freed file
 * increments a counter in `free_counters`, chosen by its address. A reader discards its result if
 * that counter has changed.
 */

#include "fs/file.h"

#define FREE_COUNTERS 1024

static __u64 stream_readers, free_counters[FREE_COUNTERS];

static __always_inline __u64 *free_counter(const struct file *file)
{
	return &free_counters[hash_pointer(file, 0, FREE_COUNTERS)];
}

__hidden void streams_file_freed(struct file *file)
{
	if (!*(volatile __u64 *)&stream_readers)
		return;
	__sync_fetch_and_add(free_counter(file), 1);
	write_barrier();
}

static __always_inline __u32 current_mode(int fd, struct inode *inode)
{
	struct file *file = current_file(fd);
	__u32 mode = 0;
	__u64 seen = 0;

	if (KERNEL_READ(file, f_inode) != inode)
		return 0;
	__sync_fetch_and_add(&stream_readers, 1);
	memory_barrier(&seen);
	seen = *(volatile __u64 *)free_counter(file);
	read_barrier();
	if (current_file(fd) == file && KERNEL_READ(file, f_inode) == inode)
		mode = KERNEL_READ(file, f_mode);
	if (!seq_read_valid(free_counter(file), seen))
		mode = 0;
	__sync_fetch_and_add(&stream_readers, -1);
	return mode;
}

__noinline int streams_mode(struct sandbox *sandbox, __u64 inode)
{
	__u64 number = KERNEL_READ((struct inode *)inode, i_ino);
	__u32 mode = 0;

	for (int fd = 0; sandbox && inode && fd < 3; fd++) {
		const struct stream *stream = &sandbox->streams[fd];

		if (sandbox->attached)
			mode |= current_mode(fd, (void *)inode);
		else if (stream->inode == inode && stream->number == number)
			mode |= stream->mode;
	}
	return (int)mode & (FMODE_READ | FMODE_WRITE);
}
