// SPDX-License-Identifier: GPL-2.0-only
/*
 * A JKS file is a magic number, a version and a count, then the entries, and then a SHA-1 over the
 * password, a fixed phrase and all that came before. Numbers are big-endian, and a text has a
 * length of 16 bits. No library but Java's own writes the format.
 */

#include "host/java_trust_store.h"

#include <resolv.h>
#include <sha1.h>

#define JKS_MAGIC 0xfeedfeed
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_PHRASE "Mighty Aphrodite"
#define USUAL_PASSWORD "changeit" /* it guards nothing, but some programs assume it */
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"

static void put_number(FILE *out, uint64_t number, int bytes)
{
	while (bytes--)
		fputc((int)(number >> 8 * bytes & 0xff), out);
}

static void put_text(FILE *out, const char *text)
{
	put_number(out, strlen(text), 2);
	fputs(text, out);
}

/* Returns false, and writes nothing, if the text is not base64. */
static bool put_certificate(FILE *out, const char *body, uint32_t index)
{
	_cleanup_free_ char *base64 = xstrndup(body, strcspn(body, "-"));
	_cleanup_free_ char *alias = xformat("cordon-%u", index);
	_cleanup_free_ uint8_t *der = xcalloc(strlen(base64) + 1, 1);
	int size = b64_pton(base64, der, strlen(base64));

	if (size <= 0)
		return false;
	put_number(out, JKS_TRUSTED_CERTIFICATE, 4);
	put_text(out, alias);
	put_number(out, 0, 8); /* the time of its creation */
	put_text(out, "X.509");
	put_number(out, size, 4);
	fwrite(der, 1, size, out);
	return true;
}

static void put_digest(FILE *out, const char *contents, size_t size)
{
	uint8_t digest[SHA1_DIGEST_LENGTH];
	SHA1_CTX sha1;

	SHA1Init(&sha1);
	/* The password counts as UTF-16. */
	for (const char *letter = USUAL_PASSWORD; *letter; letter++)
		SHA1Update(&sha1, (uint8_t[]){0, *letter}, 2);
	SHA1Update(&sha1, (const uint8_t *)JKS_PHRASE, strlen(JKS_PHRASE));
	SHA1Update(&sha1, (const uint8_t *)contents, size);
	SHA1Final(digest, &sha1);
	fwrite(digest, 1, sizeof(digest), out);
}

void java_trust_store_write(const char *pem, FILE *out)
{
	_cleanup_free_ char *entries = NULL, *contents = NULL;
	size_t entries_size, size;
	FILE *stream = must(open_memstream(&entries, &entries_size));
	uint32_t count = 0;

	while ((pem = strstr(pem, PEM_BEGIN))) {
		pem += strlen(PEM_BEGIN);
		count += put_certificate(stream, pem, count);
	}
	fclose(stream);

	stream = must(open_memstream(&contents, &size));
	put_number(stream, JKS_MAGIC, 4);
	put_number(stream, JKS_VERSION, 4);
	put_number(stream, count, 4);
	fwrite(must(entries), 1, entries_size, stream);
	fclose(stream);
	fwrite(must(contents), 1, size, out);
	put_digest(out, contents, size);
}
