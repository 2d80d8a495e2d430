// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/secrets.h"

#include <ctype.h>
#include <resolv.h>
#include <time.h>

void secret_free(char *text)
{
	if (text)
		explicit_bzero(text, strlen(text));
	free(text);
}

void secrets_free(struct secrets *secrets)
{
	if (!secrets)
		return;
	for_each(header, &secrets->headers) {
		free(header->credential);
		free(header->name);
		secret_free(header->value);
	}
	free(secrets->headers.items);
	explicit_bzero(&secrets->ca, sizeof(secrets->ca));
	for_each(known, &secrets->ssh_host_keys) {
		free(known->host);
		free(known->key);
	}
	free(secrets->ssh_host_keys.items);
	free(secrets->ssh_socket);
	free(secrets->roots);
	free(secrets->root_directories);
	free(secrets);
}

const char *secret_trim(char *text, size_t size)
{
	if (size > MAX_SECRET)
		return "is longer than 16 KiB, which is the limit";
	while (size && (text[size - 1] == '\n' || text[size - 1] == '\r'))
		text[--size] = 0;
	if (memchr(text, '\n', size) || memchr(text, '\r', size))
		return "has a line break inside";
	if (strspn(text, " \t") == size)
		return "is empty";
	for (size_t i = 0; i < size; i++)
		if (iscntrl((unsigned char)text[i]))
			return "has a control character inside";
	if (text[0] == ' ' || text[size - 1] == ' ')
		return "starts or ends with a space";
	return NULL;
}

static char *basic_value(const char *user, const char *secret)
{
	_cleanup_(secret_freep) char *pair = xformat("%s:%s", user, secret);
	size_t encoded_size = 4 * (strlen(pair) / 3 + 1) + 1;
	char *value = xcalloc(strlen("Basic ") + encoded_size, 1);

	b64_ntop((uint8_t *)pair, strlen(pair), stpcpy(value, "Basic "), encoded_size);
	return value;
}

static char *fill_in(const char *template, const char *secret)
{
	size_t most_marks = strlen(template) / strlen(SECRET_MARK);
	char *value = xcalloc(strlen(template) + most_marks * strlen(secret) + 1, 1), *out = value;

	for (template += strspn(template, " "); *template;) {
		const char *rest = startswith(template, SECRET_MARK);

		out = rest ? stpcpy(out, secret) : mempcpy(out, template, 1);
		template = rest ?: template + 1;
	}
	while (out[-1] == ' ')
		*--out = 0;
	return value;
}

char *secret_header_value(const struct credential *credential, const char *secret)
{
	const char *template = credential_text(credential, FIELD_HEADER);
	const char *user = credential_text(credential, FIELD_BASIC);

	if (template)
		return fill_in(strchr(template, ':') + 1, secret);
	return user ? basic_value(user, secret) : xstrdup(secret);
}

struct secret_header *secrets_add(struct secrets *secrets, const struct credential *credential,
                                  const char *secret)
{
	const char *template = credential_text(credential, FIELD_HEADER) ?: "Authorization";
	struct secret_header header = {
		.credential = xstrdup(credential_text(credential, FIELD_NAME)),
		.name = xstrndup(template, strcspn(template, ":")),
		.value = secret_header_value(credential, secret),
	};

	if (credential_text(credential, FIELD_FROM_FILE))
		header.renewal = RENEW_AT_EACH_USE;
	else if (credential_text(credential, FIELD_FROM_COMMAND))
		header.renewal = RENEW_WHEN_DUE;
	vec_push(&secrets->headers, header);
	return &secrets->headers.items[secrets->headers.count - 1];
}

uint64_t wall_clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

const struct secret_header *secrets_find(const struct secrets *secrets,
                                         const struct credential *credential)
{
	for_each(header, &secrets->headers)
		if (streq(header->credential, credential_text(credential, FIELD_NAME)))
			return header;
	return NULL;
}
