/* SPDX-License-Identifier: GPL-2.0-only */
/* A monitor is the parent of one command of `cordon exec`, and the leader of its session. */
#pragma once

/* Serves the socket to `cordon exec`, with all signals blocked. Returns an exit status. */
int monitor_main(int channel);
