/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Widens a running sandbox, and takes that back. The caller has checked that the request comes from
 * outside. These functions log their failures.
 */
#pragma once

#include "run/control_socket.h"

/* The text of a reply to a grant or a revocation. An earlier release ignores what it does not know.
 */
#define GRANT_DONE "done"

/*
 * Puts the entries in force, and with `save` keeps them for the project's later runs. Fails with
 * -EALREADY if none would change anything.
 */
int grants_add(struct control_socket *control, const widening_entries *entries, bool save);

/* Removes entries that options or grants have given, also from those that are saved. */
int grants_revoke(struct control_socket *control, const widening_entries *entries);

/* In a request, each option's name is the key of an array of its values. */
json_t *grants_to_json(const widening_entries *entries);
int grants_from_json(json_t *object, widening_entries *out);
