// SPDX-License-Identifier: GPL-2.0-only
/* A name server's answer with SRV or TXT records, as it is rewritten for the sandbox. */

#include "fuzz.h"

#include "proxy/dns/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t types[] = {ns_t_srv, ns_t_txt};

	for (size_t i = 0; i < ELEMENTS(types); i++) {
		const uint8_t query[] = {0, 1, 1, 0,   0, 1, 0,        0, 0, 0,
		                         0, 0, 1, 'a', 0, 0, types[i], 0, 1};
		_cleanup_free_ uint8_t *out = xcalloc(NS_PACKETSZ, 1);
		struct question question;
		size_t written;
		ns_msg answer;

		if (dns_parse(query, sizeof(query), &question))
			abort();
		written = dns_answer_records(&question, data, size, out, NS_PACKETSZ);
		assert(written <= NS_PACKETSZ && ns_initparse(out, (int)written, &answer) == 0);
	}
	return 0;
}
