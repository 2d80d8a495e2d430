/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A sandbox's name is a second address of its control socket. So the kernel keeps names unique, and
 * frees one when its sandbox ends. Each user has names of their own.
 */
#pragma once

#include "base/util.h"
#include <sys/types.h>

/* Whether the text has the form of an id, which no name has. */
bool sandbox_text_is_id(const char *text);

/* Logs why a text cannot be a name. */
int sandbox_name_check(const char *name);

/* The user whose names count: the caller, or under sudo whoever invoked it. */
uid_t sandbox_name_owner(void);

/* Appends the id of each sandbox that has a control socket, whoever's it is. */
void sandbox_ids_list(strings *out);
