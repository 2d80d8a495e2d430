/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * `run` tells cordon-shim what to start in a list of KEY=VALUE texts, in which a key may repeat.
 * The shim adds what only it knows, and sends the list to cordon-init before anything else. Nothing
 * here logs.
 */
#pragma once

#include "base/util.h"

#define SHIM_PROGRAM "cordon-shim"
#define INIT_PROGRAM "cordon-init"

/* Init prints this on the console of a microVM that can be saved. */
#define INIT_BOOTED "cordon-init has booted"

/* The descriptors with which the shim starts. */
enum {
	SHIM_SPAWNER_FD = 3, /* the spawner's socket to `run` */
	SHIM_CALLER_FD, /* to a monitor, for `run`'s command; without a command, see child_exec() */
	SHIM_SETTINGS_FD,
	SHIM_MEMORY_FD, /* this and the next hold a saved guest, and are left to the runtime */
	SHIM_STATE_FD,
	SHIM_FDS_END,
};

/* The runtime is the program that runs the other kernel. The shim gives it these sockets. */
enum {
	RUNTIME_LINK_FD = 0,
	RUNTIME_FILES_FD = 3, /* to the file server */
	RUNTIME_CONTROL_FD,
};

/* For the shim. */
#define SET_ARGUMENT "argument"   /* each word of the runtime's command line */
#define SET_ADVICE "advice"       /* what to say if the runtime does not start */
#define SET_CONTROL "control"     /* what to write to RUNTIME_CONTROL_FD */
#define SET_DIRECTORY "directory" /* each one to make first */
#define SET_FILE "file"           /* a file to write first */
#define SET_CONTENTS "contents"   /* of that file */
#define SET_SERVE_FILES "serve_files"

/* For init, from `run`. */
#define SET_ROOT "root"
#define SET_IN_PLACE "in_place" /* each directory that stays the host's under SET_ROOT */
#define SET_MODULES "modules"   /* the directory of the kernel's modules */
#define SET_PIDS "pids"
#define SET_CONTROL_SOCKET                                                                         \
	"control_socket" /* the abstract name at which `cordon why` is answered */

/* For init, from the shim. */
#define SET_VARIABLE "variable"
#define SET_CWD "cwd"
#define SET_UID "uid"
#define SET_GID "gid"
#define SET_GROUP "group"
#define SET_HOSTNAME "hostname"
#define SET_OPEN_FILES "open_files"
#define SET_MAX_OPEN_FILES "max_open_files"
#define SET_SEED "seed"
#define SET_NANOSECONDS "nanoseconds"

void settings_add(strings *settings, const char *key, const char *format, ...) _printf_(3, 4);

/* Returns the key's next value from *position on, or NULL. */
const char *settings_next(const strings *settings, const char *key, size_t *position);

/* These return the key's first value, or else NULL and 0. */
const char *settings_get(const strings *settings, const char *key);
uint64_t settings_number(const strings *settings, const char *key);

/* Loops over the values of a key. */
#define settings_for_each(value, settings, key)                                                    \
	for (size_t position_ = 0; ((value) = settings_next(settings, key, &position_));)

/* These write and read a list, and block until that is done. */
int settings_write(const strings *settings, int fd);
int settings_read(int fd, strings *out);
