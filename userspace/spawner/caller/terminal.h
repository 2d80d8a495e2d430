/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A process can use job control only on the terminal of its own session, and the sandbox is in
 * another session than `cordon exec`. So the command gets a pseudo-terminal, and `cordon exec`
 * copies between the two. The sandbox never holds the caller's. Nothing here logs.
 */
#pragma once

#include "spawner/caller/relay.h"
#include "spawner/protocol.h"

struct terminal {
	int input, output; /* the caller's; negative if it has none */
	int controlling;   /* /dev/tty, if it had to be opened */
	int master;
	struct termios saved;
	bool taken;       /* it is in raw mode, and the keys go to the command */
	bool shared;      /* other commands of a pipeline may print to it */
	int typed_signal; /* that the last keys stood for, or 0 */
	struct relay keys, screen;
};

/* Finds the caller's terminal, if `wanted`, and fills in what a request says about it. */
void terminal_find(struct terminal *terminal, bool wanted, struct spawn_request *request);

/*
 * Takes over a descriptor that the sandbox has sent. Returns -ENOTTY unless it is a master, or the
 * socket that stands for one which is relayed from another kernel.
 */
int terminal_attach(struct terminal *terminal, int master, bool is_relayed);

/* Starts to pass keys on. Returns false if `cordon exec` is in the background. */
bool terminal_take(struct terminal *terminal);

/* Gives the terminal its earlier settings back, and leaves its keys alone. */
void terminal_release(struct terminal *terminal);

/* These do as relay_step() for terminal->keys and terminal->screen. */
void terminal_step_keys(struct terminal *terminal);
size_t terminal_step_screen(struct terminal *terminal);

void terminal_clear(struct terminal *terminal);
