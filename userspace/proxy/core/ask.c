// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/core/ask.h"

#include "base/file.h"
#include "base/message.h"
#include "proxy/core/server.h"

#define MAX_RESOLV_CONF (64 << 10)

/*
 * With the option ndots, a resolver tries "example.com.corp.example" before "example.com". An
 * address for the first would keep the client from ever asking for the name that it means.
 */
static bool is_tried_before_the_real_name(const char *name)
{
	_cleanup_free_ char *text = NULL;
	char *rest, *line, *words;

	if (file_read("/etc/resolv.conf", MAX_RESOLV_CONF, &text, NULL) < 0 ||
	    !strstr(text, "ndots:"))
		return false;
	for (rest = text; (line = strsep(&rest, "\n"));) {
		const char *word = strtok_r(line, " \t", &words);

		if (!word || (!streq(word, "search") && !streq(word, "domain")))
			continue;
		while ((word = strtok_r(NULL, " \t", &words))) {
			char domain[1 + HOST_SIZE] = ".";

			if (host_normalize(word, strlen(word), domain + 1) &&
			    endswith(name, domain) &&
			    memchr(name, '.', strlen(name) - strlen(domain)))
				return true;
		}
	}
	return false;
}

int ask_socket(const struct server *server)
{
	if (!policy_asks(&server->config->policy) || !server->listeners.count)
		return -EBADF;
	return server->listeners.items[server->listeners.count - 1].fd;
}

bool ask_covers_lookup(const struct client *client, const char *name, uint32_t rule)
{
	return policy_asks(&client->server->config->policy) && rule == BUILTIN_UNLISTED && *name &&
	       !is_tried_before_the_real_name(name);
}

bool ask_about_connection(const struct client *client, int fd, const struct endpoint *destination,
                          const char *name, uint32_t rule)
{
	int channel = ask_socket(client->server);
	struct unlisted_connection message;

	if (channel < 0 || rule != BUILTIN_UNLISTED || client->was_asked_about)
		return false;
	memset(&message, 0, sizeof(message));
	message.destination = *destination;
	message.client_port = client->port;
	snprintf(message.name, sizeof(message.name), "%s", name);
	return message_send(channel, &message, sizeof(message), &fd, 1, MSG_DONTWAIT) >= 0;
}
