// SPDX-License-Identifier: GPL-2.0-only

#include "author/saved.h"

#include "base/file.h"
#include <iconv.h>

#define UTF8_MARK "\xef\xbb\xbf"

static bool starts(const char *bytes, size_t size, const char *magic, size_t length)
{
	return size >= length && !memcmp(bytes, magic, length);
}

/* All our formats start with an ASCII character, so its NULs tell even where there is no mark. */
static const char *wide_encoding(const char *bytes, size_t size)
{
	if (starts(bytes, size, "\xff\xfe\0\0", 4))
		return "UTF-32LE";
	if (starts(bytes, size, "\0\0\xfe\xff", 4))
		return "UTF-32BE";
	if (starts(bytes, size, "\xff\xfe", 2) || (size >= 2 && bytes[0] && !bytes[1]))
		return "UTF-16LE";
	if (starts(bytes, size, "\xfe\xff", 2) || (size >= 2 && !bytes[0] && bytes[1]))
		return "UTF-16BE";
	return NULL;
}

static int narrow(const char *encoding, const char *bytes, size_t size, char *out, size_t *room)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	int r = 0;

	if ((intptr_t)converter == -1)
		return last_error();
	/* EINVAL is half a character at the end. What was cut short there is the parser's to say.
	 */
	if (iconv(converter, (char **)&bytes, &size, &out, room) == SIZE_MAX && errno != EINVAL)
		r = last_error();
	iconv_close(converter);
	return r;
}

int saved_decode(const char *label, const char *bytes, size_t size, char **ret, size_t *ret_size,
                 char **error)
{
	const char *encoding = wide_encoding(bytes, size);
	size_t capacity = encoding ? 2 * size : size, room = capacity;
	_cleanup_free_ char *text = NULL;

	if (starts(bytes, size, "\x1f\x8b", 2) || starts(bytes, size, "\x28\xb5\x2f\xfd", 4) ||
	    starts(bytes, size, "\xfd\x37zXZ", 5) || starts(bytes, size, "PK\3\4", 4))
		return fail(error, EINVAL, "%s is compressed; unpack it first", label);
	text = xcalloc(capacity + 1, 1);
	if (!encoding)
		memcpy(text, bytes, size);
	else if (narrow(encoding, bytes, size, text, &room) < 0)
		return fail(error, EINVAL, "%s starts as %s, but is not; save it as UTF-8", label,
		            encoding);
	else
		size = capacity - room;
	if (startswith(text, UTF8_MARK)) {
		size -= strlen(UTF8_MARK);
		memmove(text, text + strlen(UTF8_MARK), size + 1);
	}
	*ret = TAKE_PTR(text);
	if (ret_size)
		*ret_size = size;
	return 0;
}

int saved_read(const char *path, size_t limit, char **ret, size_t *ret_size, char **error)
{
	_cleanup_free_ char *bytes = NULL;
	size_t size = 0;
	int r = streq(path, "-") ? fd_read(STDIN_FILENO, limit, &bytes, &size)
	                         : file_read(path, limit, &bytes, &size);

	if (r == -EFBIG)
		return fail(error, r, "%s is larger than %zu MiB, which is the limit", path,
		            limit >> 20);
	if (r < 0)
		return fail(error, r, "cannot read %s: %m", path);
	return saved_decode(path, bytes, size, ret, ret_size, error);
}
