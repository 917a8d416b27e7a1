/* This module reads the options of one MIOpenDriver command, and reports a convolution problem for
 * each of its directions. It keeps no state. */
#pragma once

#include "client/formats/findings.h"

#define MIOPEN_COMMAND_BYTES 4096

struct miopen_command {
    size_t line;    /* where it starts */
    bool is_logged; /* MIOpen's log has written it, which differs from the driver's own usage */
    char
        text[MIOPEN_COMMAND_BYTES]; /* from the word after the program's name, such as "convfp16" */
};

/* The options that a command has, in its order. */
struct miopen_order {
    size_t count;
    uint8_t options[64];
};

/* Says whether the word is an option of a convolution, such as "-H" or "--in_h". */
bool miopen_command_is_option(const char *word);

/* Overwrites the command's text. `earlier` starts as all zeros, and carries what is needed from one
 * command of a file to the next. */
bool miopen_command_read(struct miopen_command *command, struct miopen_order *earlier,
                         struct findings *findings, struct error *error);
