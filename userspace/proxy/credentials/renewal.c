// SPDX-License-Identifier: GPL-2.0-only

#include "proxy/credentials/renewal.h"

#include "base/process.h"
#include "proxy/credentials/helper_client.h"
#include <sys/param.h>

/* A sandbox can provoke 401s at will. They run a command five times, and then once in ten seconds.
 */
#define RETRY_BURST 5
#define RETRY_INTERVAL_MS 10000ULL

struct renewal {
	struct server *server;
	struct secret_header *secret;
	struct waiter_list waiters;
	bool under_way, failed;
	bool doubted;       /* the secret was rejected, or could not be renewed */
	uint64_t booked_ms; /* each retry moves this on by the interval */
};

static struct renewal *renewal_of(struct server *server, size_t credential)
{
	struct renewal *renewal;

	assert(credential < server->config->secrets->headers.count);
	if (!server->renewals)
		server->renewals = xcalloc(MAX_CREDENTIALS, sizeof(*renewal));
	renewal = &server->renewals[credential];
	renewal->server = server;
	renewal->secret = &server->config->secrets->headers.items[credential];
	return renewal;
}

static bool take_retry(struct renewal *renewal)
{
	uint64_t now = monotonic_now();

	if (renewal->booked_ms > now + (RETRY_BURST - 1) * RETRY_INTERVAL_MS)
		return false;
	renewal->booked_ms = MAX(renewal->booked_ms, now) + RETRY_INTERVAL_MS;
	return true;
}

static bool is_due(struct renewal *renewal)
{
	const struct secret_header *secret = renewal->secret;

	if (secret->renewal != RENEW_WHEN_DUE)
		return secret->renewal == RENEW_AT_EACH_USE;
	return (secret->expires && wall_clock_now() >= secret->expires) ||
	       (renewal->doubted && take_retry(renewal));
}

static void take_answer(struct renewal *renewal, const struct helper_message *answer)
{
	struct secret_header *secret = renewal->secret;
	_cleanup_free_ char *why = NULL;

	if (answer->error < 0 && !renewal->failed) {
		why = xformat("%s is not renewed: %s", secret->credential, answer->text);
		client_fail(&(struct client){.server = renewal->server}, OP_REQUEST, NULL, why);
	}
	renewal->failed = renewal->doubted = answer->error < 0;
	secret->expires = renewal->failed ? 0 : answer->expires;
	if (renewal->failed || streq(secret->value, answer->text))
		return;
	secret_free(secret->value);
	secret->value = xstrdup(answer->text);
	secret->generation++;
}

static void on_answer(const struct helper_message *answer, int fd, void *context)
{
	struct renewal *renewal = context;
	struct waiter_list ready = {};
	struct renewal_waiter *waiter;

	closep(&fd);
	take_answer(renewal, answer);
	renewal->under_way = false;
	/* A callback may cancel other waiters, or add one that is for the next renewal. */
	while ((waiter = LIST_FIRST(&renewal->waiters))) {
		LIST_REMOVE(waiter, siblings);
		LIST_INSERT_HEAD(&ready, waiter, siblings);
	}
	while ((waiter = LIST_FIRST(&ready)))
		renewal_wake(waiter);
}

bool renewal_await(struct server *server, size_t credential, struct renewal_waiter *waiter,
                   void (*done)(void *context), void *context)
{
	struct renewal *renewal = server->helper ? renewal_of(server, credential) : NULL;

	if (!renewal || (!renewal->under_way && !is_due(renewal)))
		return false;
	if (!TAKE_AS(renewal->under_way, true))
		helper_ask(server->helper, HELPER_FETCH, credential, NULL, on_answer, renewal);
	renewal_enlist(&renewal->waiters, waiter, done, context);
	return true;
}

void renewal_enlist(struct waiter_list *list, struct renewal_waiter *waiter,
                    void (*done)(void *context), void *context)
{
	assert(!waiter->done);
	waiter->done = done;
	waiter->context = context;
	LIST_INSERT_HEAD(list, waiter, siblings);
}

void renewal_wake(struct renewal_waiter *waiter)
{
	void (*done)(void *) = waiter->done;

	renewal_cancel(waiter);
	done(waiter->context);
}

void renewal_cancel(struct renewal_waiter *waiter)
{
	if (TAKE_PTR(waiter->done))
		LIST_REMOVE(waiter, siblings);
}

void renewal_note_rejection(struct server *server, size_t credential)
{
	if (server->helper)
		renewal_of(server, credential)->doubted = true;
}
