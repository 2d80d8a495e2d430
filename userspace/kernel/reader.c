// SPDX-License-Identifier: GPL-2.0-only

#include "kernel/kernel.h"

#include <bpf/libbpf.h>

#define BATCH 4096

struct reader {
	struct ring_buffer *buffer;
	record_fn *handle;
	void *context;
	int left;
};

static int on_record(void *context, void *data, size_t size)
{
	struct reader *reader = context;

	if (size >= offsetof(struct record, text))
		reader->handle(data, size, reader->context);
	return --reader->left ? 0 : -EAGAIN;
}

int reader_open(int fd, struct reader **ret)
{
	_cleanup_free_ struct reader *reader = xcalloc(1, sizeof(*reader));

	reader->buffer = ring_buffer__new(fd, on_record, reader, NULL);
	if (!reader->buffer)
		return log_error(errno, "cannot map the ring buffer: %m");
	*ret = TAKE_PTR(reader);
	return 0;
}

void reader_close(struct reader *reader)
{
	if (reader)
		ring_buffer__free(reader->buffer);
	free(reader);
}

bool reader_drain(struct reader *reader, record_fn *handle, void *context)
{
	*reader = (struct reader){reader->buffer, handle, context, BATCH};
	return ring_buffer__consume(reader->buffer) == -EAGAIN;
}
