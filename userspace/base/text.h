/* SPDX-License-Identifier: GPL-2.0-only */
/* Bytes from a sandbox, made into text for each kind of reader. Results are allocated. */
#pragma once

#include "base/util.h"

/* For a terminal: controls, direction marks and broken UTF-8 become \xNN. */
char *text_printable(const char *bytes);

/* Valid UTF-8: each broken byte becomes U+FFFD. */
char *text_utf8(const char *bytes);

char *text_hex(const char *bytes);

/* One word for a shell, quoted only if it has to be. */
char *text_shell_word(const char *bytes);

/* A double-quoted YAML scalar. */
char *text_yaml_string(const char *text);

/* The word of a NULL-terminated list that `word` is probably a slip for, or NULL. */
const char *text_nearest(const char *word, const char *const *words);

/* The index of `word` in a NULL-terminated list, or -1. */
int text_index(const char *word, const char *const *words);

/* A decimal number with nothing round it. */
bool text_to_number(const char *text, unsigned long max, unsigned long *ret);

/* FNV-1a. */
uint32_t text_hash(const char *text);
