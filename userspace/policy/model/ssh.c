// SPDX-License-Identifier: GPL-2.0-only

#include "policy/model/ssh.h"

int ssh_host_parse(const char *text, struct ssh_host *ret, char **cause)
{
	struct destination where;
	int r;

	if (strchr(text, '@') && !strstr(text, "://"))
		return fail(cause, EINVAL, "'%s' has a user; write only the host", text);
	r = destination_parse(text, false, &where, cause);
	if (r < 0)
		return r;
	if (strpbrk(text, "*/") || where.ports[0].first != where.ports[0].last)
		return fail(cause, EINVAL,
		            "'%s' stands for several servers, and each has its own key; list them",
		            text);
	snprintf(ret->name, sizeof(ret->name), "%.*s", HOST_SIZE - 1,
	         where.type == DESTINATION_ADDRESSES ? address_format(&where.first).text
	                                             : where.name);
	ret->port = where.port_given ? where.ports[0].first : SSH_PORT;
	return 0;
}
