/* SPDX-License-Identifier: GPL-2.0-only */
/* The entry points that command_table.c refers to. */
#pragma once

#include "cli/command_line.h"

/* scripts/stamp-version.sh generates the definition. */
extern const char cordon_version[];

/* Each runs its command, with the number of arguments already checked, and returns the status. */
int command_run(const struct command_line *line);
int command_start(const struct command_line *line);
int command_exec(const struct command_line *line);
int command_changes(const struct command_line *line); /* diff, apply and snapshot */
int command_restore(const struct command_line *line);
int command_mcp(const struct command_line *line);
int command_check(const struct command_line *line);
int command_explain(const struct command_line *line);
int command_learn(const struct command_line *line);
int command_tighten(const struct command_line *line);
int command_import(const struct command_line *line);
int command_status(const struct command_line *line);
int command_log(const struct command_line *line);
int command_stop(const struct command_line *line);
int command_grant(const struct command_line *line);
int command_revoke(const struct command_line *line);
int command_trust(const struct command_line *line);
int command_watch(const struct command_line *line);
int command_why(const struct command_line *line);
int command_daemon(const struct command_line *line);
int command_reload(const struct command_line *line);
int command_doctor(const struct command_line *line);
int command_unload(const struct command_line *line);
