/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Saved guests are kept in the user's state directory, which no sandbox can write. Each is one
 * sparse file: the memory, and then the VMM's state. Nothing here logs.
 */
#pragma once

#include "isolation/microvm/vmm.h"

/* Copies the guest at `path` into the memfds. */
int guest_store_load(const char *path, const struct saved_guest *guest);

/* Keeps a copy at `path`, whole or not at all, and removes the least recently used of the others.
 */
int guest_store_save(const char *path, const struct saved_guest *guest);
