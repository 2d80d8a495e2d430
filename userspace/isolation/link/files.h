/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A microVM has the host's files by FUSE. cordon-init copies each request from /dev/fuse to a
 * serial port, and the shim's file server answers it there. Each message starts with its own
 * length.
 */
#pragma once

#include <linux/fuse.h>

#define MAX_FILE_DATA (256 << 10)
#define MAX_FILE_MESSAGE (MAX_FILE_DATA + 8192)

/* A guest's pids mean nothing on the host. Where checked writes depend on it, that field has one of
 * these. */
enum file_caller {
	FILE_CALLER_ANY,
	FILE_CALLER_GIT,           /* in a call that could be a checked write */
	FILE_CALLER_GIT_IN_SCRIPT, /* in a rename */
};
