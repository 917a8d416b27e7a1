/* These are the commands of this folder, for the table in main.c. The other commands are in run/,
 * stats/ and doctor/.
 *
 * A command gets options that main.c has checked against its row, prints its own results and
 * errors, and returns the exit code. It is in the file of its name unless a comment names
 * another. */
#pragma once

#include "client/cli/base/cli.h"

int command_tune(const struct options *options);
int command_get(const struct options *options);   /* tune.c */
int command_pin(const struct options *options);   /* tune.c */
int command_unpin(const struct options *options); /* pin_ban.c */
int command_ban(const struct options *options);   /* pin_ban.c */
int command_unban(const struct options *options); /* pin_ban.c */
int command_explain(const struct options *options);
int command_knobs(const struct options *options);
int command_warm(const struct options *options);
int command_problems(const struct options *options);
int command_retune(const struct options *options);
int command_list(const struct options *options);
int command_clear(const struct options *options);
int command_status(const struct options *options); /* status_stop.c */
int command_stop(const struct options *options);   /* status_stop.c */
int command_libs(const struct options *options);
int command_export(const struct options *options); /* export_import.c */
int command_import(const struct options *options); /* export_import.c */
