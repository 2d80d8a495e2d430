// SPDX-License-Identifier: GPL-2.0-only

#include "run/name.h"

#include "audit/event.h"
#include "base/text.h"
#include "run/control_client.h"
#include <ctype.h>

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool sandbox_text_is_id(const char *text)
{
	return strlen(text) == ID_SIZE - 1 && !text[strspn(text, "0123456789abcdef")];
}

int sandbox_name_check(const char *name)
{
	if (!isalnum((unsigned char)name[0]) || name[strspn(name, NAME_BYTES)] ||
	    strlen(name) > MAX_SANDBOX_NAME)
		return log_error(
			EINVAL,
			"'%s' cannot be a name; use up to %d letters, digits, dots, dashes "
			"and underscores, and start with a letter or a digit",
			name, MAX_SANDBOX_NAME);
	if (sandbox_text_is_id(name))
		return log_error(EINVAL, "'%s' cannot be a name, as it looks like an id", name);
	return 0;
}

uid_t sandbox_name_owner(void)
{
	unsigned long uid;

	return !geteuid() && text_to_number(getenv("SUDO_UID") ?: "", UINT32_MAX - 1, &uid)
	               ? uid
	               : geteuid();
}

void sandbox_ids_list(strings *out)
{
	_cleanup_fclose_ FILE *table = fopen("/proc/self/net/unix", "re");
	char line[512];

	while (table && fgets(line, sizeof(line), table)) {
		const char *name = strstr(line, " " CONTROL_SOCKET_PREFIX);
		const char *id = name ? name + strlen(" " CONTROL_SOCKET_PREFIX) : "";

		line[strcspn(line, "\n")] = 0;
		if (sandbox_text_is_id(id) && !strings_have(out, id))
			vec_push(out, xstrdup(id));
	}
}
