// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/dns/dns.h"

#include <ctype.h>
#include <resolv.h>

#define TTL_SECONDS 60
#define SRV_FIXED_SIZE 6 /* priority, weight and port */

/* These flags are in the header's third byte, but for the last, which is in its fourth. */
#define FLAG_RESPONSE 0x80
#define FLAG_OPCODE 0x78
#define FLAG_TRUNCATED 0x02
#define FLAG_RECURSION_DESIRED 0x01
#define FLAG_RECURSION_AVAILABLE 0x80

static char *append_label(char *out, const uint8_t *label, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (isascii(label[i]) && (isalnum(label[i]) || label[i] == '-' || label[i] == '_'))
			*out++ = (char)tolower(label[i]);
		else
			out += sprintf(out, "\\%03u", label[i]);
	*out = 0;
	return out;
}

const char *dns_parse(const uint8_t *message, size_t size, struct question *ret)
{
	size_t at = NS_HFIXEDSZ;
	char *name = ret->name;
	bool odd;

	ret->size = 0;
	ret->type = 0;
	*name = 0;
	if (size < NS_HFIXEDSZ || (message[2] & FLAG_RESPONSE))
		return "not a DNS query";
	ret->size = NS_HFIXEDSZ;
	memcpy(ret->message, message, NS_HFIXEDSZ);
	if ((message[2] & FLAG_OPCODE) || message[4] || message[5] != 1)
		return "not one DNS question";

	/* There is nothing before a question that compression could point to. */
	for (; at < size && message[at]; at += 1 + message[at]) {
		size_t end = at + 1 + message[at];

		if (message[at] > NS_MAXLABEL || end > size || end >= NS_HFIXEDSZ + NS_MAXCDNAME)
			return "malformed DNS name";
		name = append_label(name == ret->name ? name : stpcpy(name, "."), message + at + 1,
		                    message[at]);
	}
	if (at + 1 + NS_QFIXEDSZ > size)
		return "truncated DNS question";
	ret->size = at + 1 + NS_QFIXEDSZ;
	memcpy(ret->message, message, ret->size);
	odd = strchr(ret->name, '\\');
	if (!message[at + 3] && message[at + 4] == ns_c_in)
		ret->type = message[at + 1] << 8 | message[at + 2];
	return odd ? "not a host name" : NULL;
}

size_t dns_answer(struct question *question, ns_rcode code, const struct address *address)
{
	uint8_t *message = question->message, *out = message + question->size;
	union socket_address bytes;
	bool ipv4;

	message[2] = FLAG_RESPONSE | (message[2] & (FLAG_OPCODE | FLAG_RECURSION_DESIRED));
	message[3] = FLAG_RECURSION_AVAILABLE | code;
	memset(message + 4, 0, NS_HFIXEDSZ - 4);
	message[5] = question->size > NS_HFIXEDSZ;
	if (!address)
		return question->size;

	ipv4 = address_is_ipv4(address);
	endpoint_to_socket(&(struct endpoint){.address = *address}, &bytes);
	message[7] = 1;
	NS_PUT16(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, out);
	NS_PUT16(ipv4 ? ns_t_a : ns_t_aaaa, out);
	NS_PUT16(ns_c_in, out);
	NS_PUT32(TTL_SECONDS, out);
	NS_PUT16(ipv4 ? NS_INADDRSZ : NS_IN6ADDRSZ, out);
	out = ipv4 ? mempcpy(out, &bytes.ipv4.sin_addr, NS_INADDRSZ)
	           : mempcpy(out, &bytes.ipv6.sin6_addr, NS_IN6ADDRSZ);
	return out - message;
}

/* Copies a record's data, with no pointer into its message. Returns the size, or -1 if it is bad.
 */
static int copy_data(const ns_msg *message, const ns_rr *record, uint8_t ret[NS_MAXMSG])
{
	const uint8_t *data = ns_rr_rdata(*record);
	char target[NS_MAXDNAME];
	int size;

	memcpy(ret, data, ns_rr_rdlen(*record));
	if (ns_rr_type(*record) != ns_t_srv)
		return ns_rr_rdlen(*record);
	if (ns_rr_rdlen(*record) <= SRV_FIXED_SIZE ||
	    dn_expand(ns_msg_base(*message), ns_msg_end(*message), data + SRV_FIXED_SIZE, target,
	              sizeof(target)) < 0)
		return -1;
	size = dn_comp(target, ret + SRV_FIXED_SIZE, NS_MAXCDNAME, NULL, NULL);
	return size < 0 ? -1 : SRV_FIXED_SIZE + size;
}

size_t dns_answer_records(struct question *question, const uint8_t *response, size_t size,
                          uint8_t *out, size_t room)
{
	static uint8_t data[NS_MAXMSG];
	ns_msg message;
	bool parsed = ns_initparse(response, (int)size, &message) == 0;
	size_t empty = dns_answer(question, parsed ? ns_r_noerror : ns_r_servfail, NULL);
	uint8_t *end = mempcpy(out, question->message, empty);
	unsigned count = 0;
	ns_rr record;

	assert(room >= NS_PACKETSZ);
	for (int i = 0; parsed && ns_parserr(&message, ns_s_an, i, &record) == 0; i++) {
		int length = ns_rr_type(record) == question->type
		                     ? copy_data(&message, &record, data)
		                     : -1;

		if (length < 0)
			continue;
		if ((size_t)(end - out) + NS_INT16SZ + NS_RRFIXEDSZ + length > room) {
			out[2] |= FLAG_TRUNCATED;
			return empty;
		}
		NS_PUT16(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ, end);
		NS_PUT16(question->type, end);
		NS_PUT16(ns_c_in, end);
		NS_PUT32(TTL_SECONDS, end);
		NS_PUT16(length, end);
		end = mempcpy(end, data, length);
		count++;
	}
	ns_put16(count, out + 6);
	return end - out;
}

/* The list is closed, since a label of the sandbox's choosing would carry data to a name server. */
const char *dns_service_host(const char *name)
{
	static const char *const services[] = {
		"mongodb", "postgresql", "mysql",       "mysqlx",      "redis",
		"amqp",    "amqps",      "kafka",       "etcd-client", "etcd-client-ssl",
		"ldap",    "ldaps",      "kerberos",    "http",        "https",
		"grpclb",  "imap",       "imaps",       "submission",  "submissions",
		"sip",     "sips",       "xmpp-client", "matrix",
	};

	for (size_t i = 0; name[0] == '_' && i < ELEMENTS(services); i++) {
		const char *host = startswith(startswith(name + 1, services[i]) ?: "", "._tcp.");

		if (host)
			return host;
	}
	return name;
}
