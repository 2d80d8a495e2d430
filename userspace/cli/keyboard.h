/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads single keys from the standard input, and only those that a person has pressed on purpose.
 */
#pragma once

#include "base/util.h"

struct keyboard {
	bool is_open;
	unsigned device; /* of the terminal */
	uint64_t deaf_until;
};

/* Turns off echo and line editing, if the standard input and output are a terminal. */
void keyboard_open(struct keyboard *keyboard);

/* Restores the terminal. A fatal signal does that too. */
void keyboard_close(struct keyboard *keyboard);

/* Ignores keys for less than a person needs to read a new prompt. */
void keyboard_ignore_briefly(struct keyboard *keyboard);

/* Returns a key, -EIO at a hang-up, or 0 for a burst such as a paste or an escape sequence. */
int keyboard_read(struct keyboard *keyboard);

/* Returns the terminal's width. */
unsigned keyboard_columns(void);
