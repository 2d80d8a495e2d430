/* SPDX-License-Identifier: GPL-2.0-only */
/* HTTP messages, whichever version carries them. A message's head is its start line and headers. */
#pragma once

#include "base/util.h"
#include <event2/buffer.h>

#define MAX_HTTP_HEAD (64 << 10)
#define MAX_HTTP_HEADERS 1024

struct header {
	char *name, *value;
	bool secret;
};

/* The head of a request or a response, or trailers. */
struct http_head {
	char *method, *target;
	unsigned status;
	char *reason;
	VEC(struct header) headers;
	size_t size; /* in bytes, as it was received */
	bool is_1_0;
};

/* Frees what the head holds, and wipes its secret headers. */
void http_clear(struct http_head *head);

/* Appends a copy of a header. */
void http_add(struct http_head *head, const char *name, const char *value);

/* Puts a copy of a header in place of all of that name. A `secret` one is wiped when freed. */
void http_set(struct http_head *head, const char *name, const char *value, bool secret);

/* Compares a header's name. Case is ignored, and _ counts as -, because CGI makes them one. */
bool http_name_is(const struct header *header, const char *name);

/* Removes every header for which http_name_is() holds. */
void http_remove(struct http_head *head, const char *name);

/*
 * Counts the headers of this name, ignoring case. `ret_value` gets the last one's value, or NULL.
 */
size_t http_find(const struct http_head *head, const char *name, const char **ret_value);

/* Whether `token` is in the comma-separated list that the headers of this name make up. */
bool http_lists(const struct http_head *head, const char *name, const char *token);

/* Whether a request's target has only visible bytes, and no fragment. */
bool http_target_is_valid(const char *target);

/* http1_read.c is the proxy's only parser of HTTP/1. */

enum framing {
	FRAMING_LENGTH,
	FRAMING_CHUNKED,
	FRAMING_CLOSE, /* a response that lasts as long as the connection */
};

enum http_step {
	HTTP_MORE, /* nothing happens without more input */
	HTTP_HEAD,
	HTTP_DATA,
	HTTP_END,
	HTTP_BAD,
};

/* Reads one HTTP/1 message. It starts as zeros, but for the first three members. */
struct http_reader {
	bool response;
	bool bodiless; /* the message is the response to HEAD */
	/*
	 * The caller reads no further than HTTP_HEAD, and passes the original bytes on. So the
	 * body's framing is not examined, a line may end without CR, and the target may hold a
	 * fragment.
	 */
	bool head_only;

	struct http_head head, trailers;
	enum framing framing;
	uint64_t left; /* of the body, or of the chunk */
	const char *fault;
	int state;
	size_t searched; /* of the input, for a line's end */
};

/* Consumes `input` up to the next step. With HTTP_DATA, bytes have been added to `body`. */
enum http_step http_read(struct http_reader *reader, struct evbuffer *input, struct evbuffer *body);

/* Frees what the reader holds, and makes it ready for the next message. */
void http_reader_reset(struct http_reader *reader);

/* http1_write.c writes each message anew from its parsed form. */

/* Writes the head of a request if it has a method, and otherwise that of a response. */
void http_write_head(struct evbuffer *output, const struct http_head *head);

/* Moves all of `body` to the output, as one chunk if the framing has chunks. */
void http_write_body(struct evbuffer *output, enum framing framing, struct evbuffer *body);

/* Ends a chunked body with its trailers. Other bodies need no end. */
void http_write_end(struct evbuffer *output, enum framing framing,
                    const struct http_head *trailers);

/* Removes the headers that are about one connection. Those that frame the body stay. */
void http_drop_hop_headers(struct http_head *head);

/* These wrappers exit when memory runs out, so that no stream goes on with a gap. */

static inline void buffer_add(struct evbuffer *buffer, const void *data, size_t size)
{
	must(evbuffer_add(buffer, data, size) == 0 ? buffer : NULL);
}

static inline void buffer_move(struct evbuffer *from, struct evbuffer *to, size_t size)
{
	must(evbuffer_remove_buffer(from, to, size) >= 0 ? to : NULL);
}

#define buffer_printf(buffer, ...)                                                                 \
	must(evbuffer_add_printf(buffer, __VA_ARGS__) >= 0 ? (buffer) : NULL)

static inline void buffer_empty(struct evbuffer *buffer)
{
	evbuffer_drain(buffer, SIZE_MAX);
}

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free)
