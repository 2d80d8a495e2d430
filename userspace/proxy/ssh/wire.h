/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads SSH's data types (RFC 4251, section 5). */
#pragma once

#include "base/util.h"

/*
 * Bytes that are yet to be read. Reading past their end sets `failed` and gives zeros, so a parser
 * needs only one check, at its end.
 */
struct wire {
	const uint8_t *data;
	size_t size;
	bool failed;
};

static inline struct wire wire_take(struct wire *wire, size_t size)
{
	struct wire part = {.data = wire->data, .size = size};

	wire->failed |= size > wire->size;
	if (wire->failed)
		return (struct wire){.data = wire->data, .failed = true};
	wire->data += size;
	wire->size -= size;
	return part;
}

/* Reads a big-endian number of `size` bytes, at most four. */
static inline uint32_t wire_number(struct wire *wire, size_t size)
{
	struct wire bytes = wire_take(wire, size);
	uint32_t number = 0;

	for (size_t i = 0; i < bytes.size; i++)
		number = number << 8 | bytes.data[i];
	return number;
}

static inline struct wire wire_string(struct wire *wire)
{
	return wire_take(wire, wire_number(wire, 4));
}

/* Whether all the bytes have been read, and no more than that. */
static inline bool wire_is_finished(const struct wire *wire)
{
	return !wire->failed && !wire->size;
}

static inline bool wire_equals(struct wire wire, const void *data, size_t size)
{
	return !wire.failed && wire.size == size && !memcmp(wire.data, data, size);
}

static inline bool wire_is(struct wire wire, const char *text)
{
	return wire_equals(wire, text, strlen(text));
}
