// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each client gets a connection of its own to the user's agent, because an agent keeps a session's
 * binding, and applies its keys' constraints, by connection. One request is under way at a time.
 */

#include "proxy/ssh/agent.h"

#include "proxy/credentials/helper_client.h"
#include "proxy/http/http.h"
#include "proxy/ssh/filter.h"
#include <event2/bufferevent.h>

#define MAX_AGENT_CLIENTS 64
#define MAX_AGENT_MESSAGE (256 << 10) /* as in OpenSSH */
#define LENGTH_SIZE 4

static const uint8_t failure[] = {0, 0, 0, 1, 5};

struct agent_client {
	struct client client;
	struct bufferevent *sandbox_side, *agent_side;
	struct helper_request *opening;
	struct ssh_binding binding;
	bool awaits_answer;
	bool finished; /* the client will send no more */
};

static void report(const struct client *client, const struct ssh_decision *decision)
{
	const struct ssh_rule *rule = decision->rule ?: client->server->config->ssh_rules.items;
	bool names_host = decision->allowed && rule->is_host;

	client_report(client, decision->allowed ? VERDICT_ALLOW : VERDICT_DENY,
	              (struct report_details){.op = OP_REQUEST,
	                                      .rule = rule->number,
	                                      .host = names_host ? rule->name : NULL,
	                                      .port = names_host ? rule->port : 0,
	                                      .method = decision->action,
	                                      .detail = decision->detail,
	                                      .credential = decision->allowed ? "ssh" : NULL});
}

static void client_close(struct agent_client *client, const char *why)
{
	struct server *server = client->client.server;

	if (why)
		client_fail(&client->client, OP_REQUEST, NULL, why);
	helper_cancel(server->helper, client->opening);
	bufferevent_free(client->sandbox_side);
	if (client->agent_side)
		bufferevent_free(client->agent_side);
	server->ssh_clients--;
	server_connection_ended(server);
	free(client);
}

/* Returns the size of the first message with its length, 0 until it is whole, or -EMSGSIZE. */
static ssize_t next_message(struct evbuffer *input)
{
	uint32_t length;

	if (evbuffer_copyout(input, &length, LENGTH_SIZE) != LENGTH_SIZE)
		return 0;
	length = ntohl(length);
	if (length > MAX_AGENT_MESSAGE)
		return -EMSGSIZE;
	return evbuffer_get_length(input) < LENGTH_SIZE + length ? 0 : LENGTH_SIZE + length;
}

static void take_request(struct agent_client *client, struct evbuffer *input, size_t size)
{
	const uint8_t *message = must(evbuffer_pullup(input, (ssize_t)size));
	struct ssh_decision decision = ssh_filter(
		client->client.server->config, &client->binding,
		(struct wire){.data = message + LENGTH_SIZE, .size = size - LENGTH_SIZE});

	if (decision.action)
		report(&client->client, &decision);
	if (decision.allowed)
		buffer_add(bufferevent_get_output(client->agent_side), message, size);
	else
		buffer_add(bufferevent_get_output(client->sandbox_side), failure, sizeof(failure));
	client->awaits_answer = decision.allowed;
	evbuffer_drain(input, size);
}

static void pump(struct bufferevent *unused, void *context)
{
	struct agent_client *client = context;
	struct evbuffer *input = bufferevent_get_input(client->sandbox_side);
	struct evbuffer *output = bufferevent_get_output(client->sandbox_side);
	ssize_t size = 0;

	if (client->awaits_answer) {
		struct evbuffer *answers = bufferevent_get_input(client->agent_side);

		size = next_message(answers);
		if (size > 0)
			buffer_move(answers, output, size);
		client->awaits_answer = size <= 0;
	}
	/* The next request is read once the last answer has gone out. */
	if (!client->awaits_answer && !evbuffer_get_length(output)) {
		size = next_message(input);
		if (size > 0)
			take_request(client, input, size);
		else if (!size && client->finished)
			size = -EPIPE;
	}
	if (size < 0)
		client_close(client, size == -EMSGSIZE ? "an SSH agent message is too long" : NULL);
}

static void on_event(struct bufferevent *side, short events, void *context)
{
	struct agent_client *client = context;

	client->finished = true;
	if (side == client->sandbox_side && events == (BEV_EVENT_READING | BEV_EVENT_EOF))
		pump(side, client);
	else
		client_close(client, NULL);
}

static void watch(struct agent_client *client, struct bufferevent *side)
{
	bufferevent_setcb(side, pump, pump, on_event, client);
	bufferevent_setwatermark(side, EV_READ, 0, LENGTH_SIZE + MAX_AGENT_MESSAGE);
	bufferevent_enable(side, EV_READ);
}

static void on_agent_opened(const struct helper_message *answer, int fd, void *context)
{
	struct agent_client *client = context;

	client->opening = NULL;
	if (fd < 0) {
		client_close(client, answer->text);
		return;
	}
	client->agent_side = must(
		bufferevent_socket_new(client->client.server->base, fd, BEV_OPT_CLOSE_ON_FREE));
	watch(client, client->agent_side);
	watch(client, client->sandbox_side);
}

void ssh_agent_accept(int listener, short events, void *context)
{
	struct server *server = context;
	_cleanup_close_ int fd = server_accept(server, listener, NULL);
	struct agent_client *client;

	if (fd < 0)
		return;
	if (server->ssh_clients >= MAX_AGENT_CLIENTS) {
		client_fail(&(struct client){.server = server}, OP_REQUEST, NULL,
		            "too many connections to the SSH agent");
		return;
	}
	client = xcalloc(1, sizeof(*client));
	client->client.server = server;
	client->sandbox_side =
		must(bufferevent_socket_new(server->base, TAKE_FD(fd), BEV_OPT_CLOSE_ON_FREE));
	client->opening =
		helper_ask(server->helper, HELPER_OPEN_SSH_AGENT, 0, NULL, on_agent_opened, client);
	server->ssh_clients++;
	server->connections++;
}
