/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

/*
 * Mounts the host's files at `path`, and starts the threads that copy between /dev/fuse and the
 * port. `proc` is the guest's /proc. Logs its failures.
 */
int file_relay_start(const char *path, int port, int proc);
