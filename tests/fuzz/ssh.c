// SPDX-License-Identifier: GPL-2.0-only
/* One connection's requests to the SSH agent, each after its length. */

#include "fuzz.h"

#include "proxy/ssh/filter.h"
#include "proxy/ssh/host_key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct ssh_rule rules[] = {{.text = "git"}, {.text = "host", .is_host = true}};
	static struct ssh_host_key key = {
		.host = "host",
		.key = "AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea"};
	static struct secrets secrets = {.ssh_host_keys = {.items = &key, .count = 1}};
	static struct proxy_config config = {.ssh_rules = {.items = rules, .count = 2},
	                                     .secrets = &secrets};
	struct wire input = {.data = data, .size = size}, parts = input;
	struct wire any_key = wire_string(&parts), signature = wire_string(&parts);
	struct ssh_binding binding = {};

	host_key_verify(any_key, signature, parts);
	for (struct wire request; request = wire_string(&input), !request.failed;) {
		struct ssh_decision decision = ssh_filter(&config, &binding, request);

		/* The fuzzer cannot sign as the host, so it gets only lists and git's signatures.
		 */
		assert(!binding.host);
		if (decision.allowed && request.data[0] != 11)
			assert(decision.rule == rules &&
			       memmem(request.data, request.size, "SSHSIG\0\0\0\3git", 13));
	}
	return 0;
}
