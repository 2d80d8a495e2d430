// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/s3_copy.h"

#define BUCKET_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

/* If the host is BUCKET.s3.REST or BUCKET.s3-REST, returns what follows the bucket, or else NULL.
 */
static const char *after_bucket(const char *host)
{
	const char *last = NULL;

	for (const char *at = host; (at = strstr(at, ".s3")); at++)
		if (at[3] == '.' || at[3] == '-')
			last = at;
	return last;
}

/* Whether the request's own path starts with this bucket. */
static bool is_in_bucket(const struct http_head *head, const char *bucket, size_t length)
{
	return !strncmp(head->target + 1, bucket, length) && head->target[1 + length] == '/';
}

bool s3_copy_is_covered(const struct policy *policy, const struct credential *credential,
                        const char *host, uint16_t port, const struct http_head *head)
{
	const char *value, *endpoint = after_bucket(host);
	size_t count = http_find(head, "x-amz-copy-source", &value), length;
	struct request request = {
		.host = host, .port = port, .method = "GET", .placeholders = UINT64_MAX};
	_cleanup_free_ char *source = NULL, *source_host = NULL;
	struct credential_match match;

	if (count != 1)
		return !count;
	/* The value is [/]BUCKET/KEY[?versionId=ID], and some clients escape its slashes. */
	source = xformat("/%s", value + (*value == '/'));
	path_unescape_slashes(source);
	length = strspn(source + 1, BUCKET_BYTES);
	if (!length || source[1 + length] != '/')
		return false;
	request.target = source;
	if (endpoint) {
		source_host = xformat("%.*s%s", (int)length, source + 1, endpoint);
		request.host = source_host;
		request.target += 1 + length;
	} else if (!endswith(host, ".amazonaws.com") && !is_in_bucket(head, source + 1, length)) {
		/* Another provider's host may stand for one bucket, with no sign of that. */
		return false;
	}
	match = request_match(policy, &request);
	return !match.refusal && match.credential == credential;
}
