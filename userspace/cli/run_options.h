/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the options that `run`, `learn` and `explain` share into a plan and run_options. */
#pragma once

#include "cli/command_line.h"
#include "run/run.h"

/* Loads the policies, adds the other options to them, and locates the plan. Logs its failures. */
int options_make_plan(const struct command_line *line, struct plan *plan);

/* Logs why a text is no value for --env. */
int option_check_variable(const char *text);

/* Returns the command to run, with the options that are no part of the policy. Call it first, as
 * options_make_plan() may change the directory. */
struct run_options options_for_run(const struct command_line *line);
