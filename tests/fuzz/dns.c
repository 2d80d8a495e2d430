// SPDX-License-Identifier: GPL-2.0-only

#include "fuzz.h"

#include "policy/match/names.h"
#include "proxy/dns/dns.h"
#include <resolv.h>

/* Takes the input as a name server's response too. What the sandbox is given must parse. */
static void pass_records_on(struct question question, const uint8_t *data, size_t size)
{
	uint8_t answer[NS_PACKETSZ];
	size_t length = dns_answer_records(&question, data, size, answer, sizeof(answer));
	ns_msg message;

	assert(length <= sizeof(answer) && ns_initparse(answer, (int)length, &message) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t query[] = "\0\0\1\0\0\1\0\0\0\0\0\0\1a\0\0\41\0\1";
	struct address address = synthetic_address(0, true);
	struct question question;
	char host[HOST_SIZE];

	if (!dns_parse(data, size, &question) && *question.name)
		assert(host_normalize(question.name, strlen(question.name), host) &&
		       streq(host, question.name));
	if (question.size)
		assert(dns_answer(&question, ns_r_noerror, &address) <= sizeof(question.message));
	if (!dns_parse(query, sizeof(query) - 1, &question)) {
		question.type = size && data[0] & 1 ? ns_t_srv : ns_t_txt;
		pass_records_on(question, data, size);
	}
	return 0;
}
