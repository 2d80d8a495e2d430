/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps secrets fresh. A source is consulted only when a request needs it: a file before each use,
 * and a command once its secret has expired or a server has rejected it. Requests wait meanwhile.
 * If renewal fails, that is reported, and the old secret stays in use.
 */
#pragma once

#include "proxy/core/server.h"
#include <sys/queue.h>

struct renewal_waiter {
	LIST_ENTRY(renewal_waiter) siblings;
	void (*done)(void *context); /* NULL unless it waits */
	void *context;
};

LIST_HEAD(waiter_list, renewal_waiter);

/*
 * Renews a credential's secret if that is due. Returns false if it is not. Otherwise calls `done`
 * later, from the event loop, whether renewal has worked or not.
 */
bool renewal_await(struct server *server, size_t credential, struct renewal_waiter *waiter,
                   void (*done)(void *context), void *context);

/* Puts a waiter on a list. */
void renewal_enlist(struct waiter_list *list, struct renewal_waiter *waiter,
                    void (*done)(void *context), void *context);

/* Takes a waiter off its list, and calls it. */
void renewal_wake(struct renewal_waiter *waiter);

/* Stops waiting, if the waiter does. */
void renewal_cancel(struct renewal_waiter *waiter);

/* Notes that a server has answered 401 to the credential's present secret. */
void renewal_note_rejection(struct server *server, size_t credential);
