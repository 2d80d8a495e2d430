// SPDX-License-Identifier: GPL-2.0-only
/*
 * The signature is a chain of HMACs over a canonical form of the request: its method, path, sorted
 * query, some sorted headers, and the body's hash. The server builds the same form, so each rule of
 * spelling here is one of AWS's.
 */

#include "proxy/credentials/sigv4.h"

#include "proxy/credentials/secrets.h"
#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DIGEST_SIZE SHA256_DIGEST_LENGTH
#define DATE_LENGTH 8 /* of YYYYMMDD */

static bool is_s3(const struct sigv4_scope *scope)
{
	return streq(scope->service, "s3") || startswith(scope->service, "s3-") ||
	       streq(scope->service, "s3express");
}

/* An empty list allows any word. If the client has given none, a list of one supplies it. */
static bool choose(const entries *listed, char word[SIGV4_WORD_SIZE])
{
	if (!*word && listed->count == 1)
		snprintf(word, SIGV4_WORD_SIZE, "%s", listed->items[0].text);
	for_each(entry, listed)
		if (streq(entry->text, word))
			return true;
	return *word && !listed->count;
}

const char *sigv4_find_scope(const struct credential *credential, const struct http_head *request,
                             struct sigv4_scope *ret)
{
	struct sigv4_scope scope = {};
	const char *signature, *payload;

	if (http_find(request, "authorization", &signature) && startswith(signature, "AWS4-") &&
	    sscanf(signature, ALGORITHM " Credential=%*[^/]/%*[0-9]/%64[a-z0-9-]/%64[a-z0-9-]",
	           scope.region, scope.service) != 2)
		return "the client's signature is not " ALGORITHM;
	if (!choose(&credential->fields[FIELD_AWS_SERVICE], scope.service))
		return "aws.service does not list this service";
	if (!choose(&credential->fields[FIELD_AWS_REGION], scope.region))
		return "aws.region does not list this region";

	/* S3 checks the body against this header itself, so the body can stream. */
	if (is_s3(&scope) && http_find(request, "x-amz-content-sha256", &payload))
		snprintf(scope.payload, sizeof(scope.payload), "%s", payload);
	if (http_find(request, "x-amz-content-sha256", &payload) &&
	    startswith(payload, "STREAMING-AWS4"))
		return "a body whose chunks are signed one by one cannot be signed again";
	*ret = scope;
	return NULL;
}

static void to_hex(const uint8_t digest[DIGEST_SIZE], char ret[SIGV4_WORD_SIZE])
{
	for (size_t i = 0; i < DIGEST_SIZE; i++)
		snprintf(ret + 2 * i, 3, "%02x", digest[i]);
}

static void hash(const void *data, size_t size, char ret[SIGV4_WORD_SIZE])
{
	uint8_t digest[DIGEST_SIZE];

	to_hex(must(SHA256(data ?: "", size, digest)), ret);
}

void sigv4_hash_body(struct sigv4_scope *scope, const void *body, size_t size)
{
	hash(body, size, scope->payload);
}

static char *append_encoded(char *out, unsigned char byte)
{
	if (byte && isascii(byte) && (isalnum(byte) || strchr("-_.~", byte)))
		return mempcpy(out, &byte, 1);
	return out + sprintf(out, "%%%02X", byte);
}

/* S3 signs the path as it is sent. Other services fold slashes, and encode the path once more. */
static char *canonical_path(const char *target, const struct sigv4_scope *scope)
{
	size_t length = strcspn(target, "?");
	char *path = xcalloc(3 * length + 1, 1), *out = path;

	for (size_t i = 0; i < length; i++) {
		if (is_s3(scope) || (target[i] == '/' && (!i || target[i - 1] != '/')))
			*out++ = target[i];
		else if (target[i] != '/')
			out = append_encoded(out, target[i]);
	}
	return path;
}

/* Returns "NAME VALUE" in the one encoding that AWS signs. The space sorts before any name. */
static char *canonical_parameter(const char *text)
{
	char *parameter = xcalloc(3 * strlen(text) + 2, 1), *out = parameter;
	const char *equals = strchr(text, '=');

	for (const char *at = text; *at; at++) {
		if (at == equals) {
			*out++ = ' ';
		} else if (*at == '%' && isxdigit((unsigned char)at[1]) &&
		           isxdigit((unsigned char)at[2])) {
			out = append_encoded(out, strtoul((char[]){at[1], at[2], 0}, NULL, 16));
			at += 2;
		} else {
			out = append_encoded(out, *at == '+' ? ' ' : *at);
		}
	}
	if (!equals)
		*out = ' ';
	return parameter;
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void write_query(struct evbuffer *out, const char *target)
{
	_cleanup_free_ char *copy = xstrdup(startswith(strchrnul(target, '?'), "?") ?: "");
	_cleanup_(strings_clear) strings parameters = {};
	char *rest = copy;

	for (const char *each; (each = strsep(&rest, "&"));)
		if (*each)
			vec_push(&parameters, canonical_parameter(each));
	vec_sort(&parameters, compare_strings);
	for_each(parameter, &parameters) {
		*strchrnul(*parameter, ' ') = '=';
		buffer_printf(out, "%s%s", parameter == parameters.items ? "" : "&", *parameter);
	}
}

/* HTTP/2 sends the host as :authority. */
static const char *name_of(const struct header *header)
{
	return streq(header->name, ":authority") ? "host" : header->name;
}

static void list_signed_names(const struct http_head *request, strings *names)
{
	for_each(header, &request->headers) {
		_cleanup_free_ char *name = xstrdup(name_of(header));

		for (char *at = name; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if ((startswith(name, "x-amz-") || streq(name, "host") ||
		     streq(name, "content-type") || streq(name, "content-md5")) &&
		    !strings_have(names, name))
			vec_push(names, TAKE_PTR(name));
	}
	vec_sort(names, compare_strings);
}

/* Writes all values of one name on one line, with each run of blanks as one space. */
static void write_header(struct evbuffer *out, const struct http_head *request, const char *name)
{
	const char *separator = ":";

	buffer_printf(out, "%s", name);
	for_each(header, &request->headers) {
		if (strcasecmp(name_of(header), name) != 0)
			continue;
		buffer_printf(out, "%s", TAKE_AS(separator, ","));
		for (const char *at = header->value; *at;) {
			size_t length = strcspn(at, " \t");

			buffer_add(out, at, length);
			at += length + strspn(at + length, " \t");
			buffer_add(out, " ", *at ? 1 : 0);
		}
	}
	buffer_printf(out, "\n");
}

/* Hashes the canonical request. Returns the names of the headers in it, joined by semicolons. */
static char *hash_request(const struct http_head *request, const struct sigv4_scope *scope,
                          char ret[SIGV4_WORD_SIZE])
{
	_cleanup_(evbuffer_freep) struct evbuffer *text = must(evbuffer_new());
	_cleanup_free_ char *path = canonical_path(request->target, scope);
	_cleanup_(strings_clear) strings names = {};
	char *list = xstrdup("");

	buffer_printf(text, "%s\n%s\n", request->method, path);
	write_query(text, request->target);
	buffer_printf(text, "\n");
	list_signed_names(request, &names);
	for_each(name, &names) {
		write_header(text, request, *name);
		replace(&list, xformat("%s%s%s", list, *list ? ";" : "", *name));
	}
	buffer_printf(text, "\n%s\n%s", list, scope->payload);
	hash(must(evbuffer_pullup(text, -1)), evbuffer_get_length(text), ret);
	return list;
}

/* Each text is signed with the previous result as the key. */
static void chain_hmacs(const char *secret_key, const char *const *texts, char ret[SIGV4_WORD_SIZE])
{
	_cleanup_(secret_freep) char *first = xformat("AWS4%s", secret_key);
	uint8_t key[DIGEST_SIZE], next[DIGEST_SIZE];

	for (const char *const *text = texts; *text; text++) {
		must(HMAC(EVP_sha256(), text == texts ? (void *)first : key,
		          text == texts ? (int)strlen(first) : DIGEST_SIZE, (const uint8_t *)*text,
		          strlen(*text), next, NULL));
		memcpy(key, next, DIGEST_SIZE);
	}
	to_hex(key, ret);
}

void sigv4_sign(struct http_head *request, const struct sigv4_scope *scope, const char *keys,
                time_t now)
{
	_cleanup_(secret_freep) char *copy = xstrdup(keys), *authorization = NULL;
	char *token = copy, stamp[sizeof("YYYYMMDDTHHMMSSZ")], digest[SIGV4_WORD_SIZE];
	const char *key_id = strsep(&token, " "), *secret_key = strsep(&token, " ") ?: "";
	_cleanup_free_ char *date = NULL, *path = NULL, *names = NULL, *summary = NULL;
	struct tm fields;

	assert(*scope->payload);
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &fields));
	date = xstrndup(stamp, DATE_LENGTH);
	http_set(request, "x-amz-date", stamp, false);
	http_remove(request, "x-amz-security-token");
	if (token)
		http_set(request, "x-amz-security-token", token, true);
	if (is_s3(scope))
		http_set(request, "x-amz-content-sha256", scope->payload, false);

	names = hash_request(request, scope, digest);
	path = xformat("%s/%s/%s/aws4_request", date, scope->region, scope->service);
	summary = xformat(ALGORITHM "\n%s\n%s\n%s", stamp, path, digest);
	chain_hmacs(secret_key,
	            (const char *[]){date, scope->region, scope->service, "aws4_request", summary,
	                             NULL},
	            digest);
	authorization = xformat(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
	                        key_id, path, names, digest);
	http_set(request, "authorization", authorization, true);
	explicit_bzero(copy, strlen(keys));
}
