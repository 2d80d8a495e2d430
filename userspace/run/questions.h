/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Puts a run's refusals to `cordon watch`, and the connections that wait under `ask` also to the
 * policy's program. All refusals that have the same remedy are one question.
 *
 * A watcher has a SOCK_SEQPACKET socket, each message on which is one JSON object:
 *
 *   to it    {"question": N, "event": {...}, "waits": B, "for_this_run": B}; the event is as in
 *            `why --json`, and can be allowed only if it has a remedy
 *   to it    {"closed": N, "result": TEXT}
 *   from it  {"question": N, "answer": "once" or "always" or "no"}
 */
#pragma once

#include "run/control_socket.h"

#define MAX_WATCH_MESSAGE (128 << 10)

/*
 * Starts to follow the control socket's summary, and sets control->questions. It must be called
 * before the proxy starts, with a compiled plan. Logs its failures.
 */
int questions_open(struct control_socket *control, struct proxy_options *proxy_options);
void questions_free(struct questions *questions);

/* Returns a descriptor that is readable when questions_serve() has work. */
int questions_fd(const struct questions *questions);
void questions_serve(struct questions *questions);

/*
 * Returns a socket for a watcher that is known to be outside. *ret_text gets a JSON object with the
 * `terminals` that the sandbox can print to. Logs its failures.
 */
int questions_add_watcher(struct questions *questions, char **ret_text);

/* After each change of rules: closes the questions that they answer, and lets their connections go
 * on. */
void questions_follow_new_rules(struct questions *questions);
