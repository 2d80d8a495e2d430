// SPDX-License-Identifier: GPL-2.0-only
/* cordon-proxy. core/control.h describes its dialogue with cordon, which starts it. */

#include "proxy/core/confine.h"
#include "proxy/core/server.h"
#include "proxy/credentials/helper_client.h"
#include "proxy/tls/authority.h"
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define KEPT_HEAP (4 << 20)

static int send_status(int status)
{
	return message_send(PROXY_SETUP_SOCKET, &status, sizeof(status), NULL, 0, 0);
}

static int make_ca(void)
{
	struct trust_setup setup = {};
	int r = trust_setup_make(&setup);

	if (r >= 0)
		r = send_status(0);
	if (r >= 0)
		r = message_send(PROXY_SETUP_SOCKET, &setup, sizeof(setup), NULL, 0, 0);
	explicit_bzero(&setup, sizeof(setup));
	return r;
}

/* Does all that the confinement would prevent. Takes the descriptors over. */
static int set_up(struct server *server, struct ancillary_data *given)
{
	struct proxy_config *config;
	int helper = -EBADF;
	int r;

	if (given->count < PROXY_FD_LISTENERS)
		return -EBADMSG;
	r = proxy_config_read(given->fds[PROXY_FD_CONFIG], &config);
	if (r < 0)
		return r;
	server->config = config;
	server->synthetic_names = mmap(NULL, sizeof(synthetic_name_table), PROT_READ | PROT_WRITE,
	                               MAP_SHARED, given->fds[PROXY_FD_SYNTHETIC_NAMES], 0);
	if (server->synthetic_names == MAP_FAILED)
		return last_error();
	closep(&given->fds[PROXY_FD_CONFIG]);
	closep(&given->fds[PROXY_FD_SYNTHETIC_NAMES]);

	if (config->secrets && config->secrets->has_helper && given->count > PROXY_FD_LISTENERS)
		helper = given->fds[--given->count];
	if (config->secrets && config->policy.credentials.count) {
		r = authority_load(&config->secrets->ca, &server->authority);
		if (r < 0)
			return r;
	}
	server->control = PROXY_CONTROL_SOCKET;
	server->reports = given->fds[PROXY_FD_REPORTS];
	r = server_init(server, given->fds + PROXY_FD_LISTENERS, given->count - PROXY_FD_LISTENERS);
	if (r < 0)
		return r;
	if (helper >= 0)
		server->helper = helper_client_new(server->base, helper);
	return 0;
}

static int serve(struct ancillary_data *given)
{
	struct server server = {};
	const struct secrets *secrets;
	int r = set_up(&server, given);

	if (r < 0)
		return r;
	secrets = server.config->secrets;
	r = proxy_confine(secrets ? secrets->root_directories : NULL);
	if (r < 0)
		return r;
	r = send_status(0);
	if (r < 0)
		return r;
	/* Clients that already wait come first, in case the sandbox has ended in the meantime. */
	for_each(listener, &server.listeners)
		event_active(listener->readable, EV_READ, 0);
	server_run(&server);
	return 0;
}

static int obey_command(void)
{
	struct ancillary_data given;
	int command;

	if (message_receive(PROXY_SETUP_SOCKET, &command, sizeof(command), &given, 0) !=
	    sizeof(command))
		return -EBADMSG;
	if (command == PROXY_MAKE_CA)
		return make_ca();
	return command == PROXY_SERVE ? serve(&given) : -EBADMSG;
}

int main(void)
{
	int r;

	/* Older kernels name a program that was executed by descriptor after that number. */
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, PROXY_PROGRAM) < 0 ||
	    send_status(PROXY_PROTOCOL) < 0) {
		fputs(PROXY_PROGRAM " is started by cordon, not by hand\n", stderr);
		return EXIT_CORDON;
	}
	/* A transfer fills and empties its buffers all the time. */
	mallopt(M_TRIM_THRESHOLD, KEPT_HEAP);
	r = obey_command();
	if (r < 0)
		send_status(r);
	/* The libraries' exit handlers have nothing to save, and may need refused calls. */
	_exit(r < 0);
}
