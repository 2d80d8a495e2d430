// SPDX-License-Identifier: GPL-2.0-only

#include "policy/model/destination.h"

#include "base/log.h"
#include "base/text.h"
#include <ctype.h>

#define MAX_LABEL 63

bool host_normalize(const char *text, size_t length, char ret[HOST_SIZE])
{
	size_t label = 0;

	if (length && text[length - 1] == '.')
		length--;
	if (length >= HOST_SIZE)
		return false;
	for (size_t i = 0; i < length; i++) {
		unsigned char byte = text[i];

		if (byte == '.' ? !label
		                : !isascii(byte) || (!isalnum(byte) && byte != '-' && byte != '_'))
			return false;
		label = byte == '.' ? 0 : label + 1;
		if (label > MAX_LABEL)
			return false;
		ret[i] = (char)tolower(byte);
	}
	ret[length] = 0;
	return label;
}

static int parse_ports(char *text, struct destination *destination, char **cause)
{
	unsigned long first = 1, last = UINT16_MAX;
	char *dash = strchr(text, '-');

	if (dash)
		*dash = 0;
	if ((dash || !streq(text, "*")) &&
	    (!text_to_number(text, UINT16_MAX, &first) ||
	     !text_to_number(dash ? dash + 1 : text, UINT16_MAX, &last) || !first || first > last))
		return fail(cause, EINVAL, "bad port; write PORT, LOW-HIGH or *, from 1 to 65535");
	destination->ports[0] = (struct ports){.first = first, .last = last};
	destination->port_ranges = 1;
	return 0;
}

static int parse_addresses(char *text, struct destination *destination, char **cause)
{
	char *slash = strchr(text, '/');
	unsigned long width = strchr(text, ':') ? 128 : 32, bits = width;
	struct address address;

	if (slash)
		*slash = 0;
	if (!address_parse(text, &address))
		return fail(cause, EINVAL,
		            "'%s' is no address; write one as 203.0.113.7 or [2001:db8::7]", text);
	if (slash && !text_to_number(slash + 1, width, &bits))
		return fail(cause, EINVAL, "bad prefix length; write /0 to /%lu", width);
	address_span(&address, 128 - width + bits, &destination->first, &destination->last);
	if (!address_equal(&address, &destination->first))
		return fail(cause, EINVAL,
		            "%s/%lu starts inside its range; write %s/%lu, or drop the /%lu", text,
		            bits, address_format(&destination->first).text, bits, bits);
	if (bits == width && address_is_unspecified(&address))
		return fail(cause, EINVAL,
		            "%s is no destination; write localhost, or * for everywhere", text);
	destination->type = DESTINATION_ADDRESSES;
	return 0;
}

static int parse_name(const char *text, struct destination *destination, char **cause)
{
	const char *name = startswith(text, "*.") ?: text;

	destination->type = DESTINATION_NAME;
	if (streq(text, "*")) {
		stpcpy(destination->name, "*");
		return 0;
	}
	if (host_normalize(name, strlen(name),
	                   stpcpy(destination->name, name == text ? "" : "*."))) {
		if (streq(destination->name, "localhost"))
			destination->type = DESTINATION_LOCALHOST;
		return 0;
	}
	for (const char *byte = name; *byte; byte++)
		if (!isascii(*byte))
			return fail(cause, EINVAL, "'%s' is not ASCII; write its xn-- form", text);
	if (strchr(name, '*') || name[0] == '.')
		return fail(cause, EINVAL,
		            "'%s' is no pattern; a wildcard comes first, as in \"*.example.com\"",
		            text);
	if (strchr(name, '/'))
		return fail(cause, EINVAL, "'%s' has a path; write only the host", text);
	return fail(cause, EINVAL,
	            "'%s' is no host name; write one per entry, of letters, digits, - and dots",
	            text);
}

/* Splits HOST[:PORT] in place, and removes the brackets of [::/0]:80 or [::]/0:80. */
static int split(char *text, char **ret_port, char **cause)
{
	char *rest = text, *colon;

	if (text[0] == '[') {
		rest = strchr(text, ']');
		if (!rest || (rest[1] && rest[1] != ':' && rest[1] != '/') ||
		    !memchr(text, ':', rest - text))
			return fail(cause, EINVAL,
			            "brackets hold an IPv6 address, as in \"[::1]:8080\"");
		memmove(rest, rest + 1, strlen(rest));
		memmove(text, text + 1, strlen(text));
		rest--;
	}
	colon = strchr(rest, ':');
	if (colon && strchr(colon + 1, ':'))
		return fail(cause, EINVAL, "IPv6 goes in brackets, as in \"[2001:db8::1]:443\"");
	if (colon)
		*colon++ = 0;
	*ret_port = colon;
	return 0;
}

/* Explains that a host was expected. The message leaves out the URL's user and password. */
static int refuse_url(const char *url, const char *authority, char **cause)
{
	size_t length = strcspn(authority, "/?#");
	const char *at = memrchr(authority, '@', length), *host = at ? at + 1 : authority;

	return fail(cause, EINVAL, "'%.*s%s%s' is a URL; write only its host: %.*s",
	            (int)(authority - url), url, at ? "***@" : "", host,
	            (int)(authority + length - host), host);
}

int destination_parse(const char *text, bool every_port, struct destination *ret, char **cause)
{
	struct destination destination = {.ports = {{80, 80}, {443, 443}}, .port_ranges = 2};
	_cleanup_free_ char *host = xstrdup(text);
	const char *scheme = strstr(text, "://");
	char *port, everything[] = "*";
	int r;

	if (scheme)
		return refuse_url(text, scheme + strlen("://"), cause);
	r = split(host, &port, cause);
	if (r < 0)
		return r;
	destination.port_given = port;
	if (text[0] == '[' || (*host && !host[strspn(host, "0123456789./")]))
		r = parse_addresses(host, &destination, cause);
	else
		r = parse_name(host, &destination, cause);
	if (r >= 0 && (port || every_port))
		r = parse_ports(port ?: everything, &destination, cause);
	if (r >= 0)
		*ret = destination;
	return r;
}

int destination_check_type(const char *text, enum destination_type type, char **cause)
{
	struct destination destination;
	int r = destination_parse(text, true, &destination, cause);

	if (r < 0 || destination.type == type)
		return r;
	if (type == DESTINATION_NAME)
		return fail(cause, EINVAL, "'%s' is reached directly anyway; list only names",
		            text);
	return fail(cause, EINVAL, "'%s' is no range; write one as 10.0.0.0/8", text);
}

int synthetic_range_parse(const char *text, uint32_t *ret, char **cause)
{
	struct destination range;
	int r = destination_parse(text, false, &range, cause);

	if (r < 0)
		return r;
	if (range.type != DESTINATION_ADDRESSES || range.port_given ||
	    !address_is_ipv4(&range.first) ||
	    range.last.low - range.first.low != SYNTHETIC_ADDRESSES - 1 ||
	    address_is_loopback(&range.first) || address_is_link_local(&range.first) ||
	    (address_is_private(&range.first) && !address_is_synthetic(&range.first)))
		return fail(cause, EINVAL,
		            "synthetic takes a public IPv4 range with a /15, as in 11.0.0.0/15");
	*ret = address_is_synthetic(&range.first) ? 0 : (uint32_t)range.first.low;
	return 0;
}

static bool percent_decode(const char *text, size_t length, char *out, size_t size)
{
	for (size_t i = 0; i < length; i++, out++, size--) {
		*out = text[i];
		if (text[i] == '%') {
			if (i + 2 >= length || !isxdigit((unsigned char)text[i + 1]) ||
			    !isxdigit((unsigned char)text[i + 2]))
				return false;
			*out = (char)strtoul((char[]){text[i + 1], text[i + 2], 0}, NULL, 16);
			i += 2;
		}
		if (!*out || size < 2)
			return false;
	}
	*out = 0;
	return true;
}

/* No message here repeats the URL, which may hold a password. */
int upstream_parse(const char *url, struct upstream *ret, char **cause)
{
	const char *authority = startswith(url, "http://"), *at;
	_cleanup_free_ char *host = NULL, *ignored = NULL;
	struct upstream upstream = {};
	struct destination where;

	if (!authority)
		return fail(cause, EINVAL, "upstream takes http://[USER:PASSWORD@]HOST:PORT");
	at = strrchr(authority, '@');
	if (at && (!memchr(authority, ':', at - authority) ||
	           !percent_decode(authority, at - authority, upstream.credentials,
	                           sizeof(upstream.credentials))))
		return fail(cause, EINVAL,
		            "bad USER:PASSWORD in upstream; keep it under 512 bytes, and write %% "
		            "as %%25");
	host = xstrdup(at ? at + 1 : authority);
	if (endswith(host, "/"))
		host[strlen(host) - 1] = 0;
	if (destination_parse(host, false, &where, &ignored) < 0 || strpbrk(host, "*/") ||
	    where.ports[0].first != where.ports[0].last)
		return fail(cause, EINVAL, "bad host or port in upstream; write http://HOST:PORT");
	snprintf(upstream.host, sizeof(upstream.host), "%.*s", HOST_SIZE - 1,
	         where.type == DESTINATION_ADDRESSES ? address_format(&where.first).text
	                                             : where.name);
	upstream.port = where.ports[0].first;
	*ret = upstream;
	return 0;
}

char *upstream_redact(const char *url)
{
	const char *at = strrchr(url, '@'),
		   *colon = at ? strchr(url + strlen("http://"), ':') : NULL;

	return colon ? xformat("%.*s:***%s", (int)(colon - url), url, at) : xstrdup(url);
}
