/* SPDX-License-Identifier: GPL-2.0-only */
/* Grants that would let a sandbox escape. `check` warns of these, and `learn` leaves them out. */
#pragma once

#include "audit/unsafe_paths.h"
#include "policy/resolve/path_match.h"
#include "tools/draft.h"

/* Lists the sockets that lead out of a sandbox, with their aliases on this host. */
void unsafe_sockets_list(const struct scope *scope, lines *out);

/* Returns the service in that list which a socket pattern or @NAME reaches, or NULL. */
const char *unsafe_socket_service(const lines *unsafe_sockets, const char *pattern);
