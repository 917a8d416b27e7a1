/* This is the format of MIOpenDriver's command lines, which may stand alone, in a script or in
 * MIOpen's log. This file finds the commands, and miopen_command.h reads each one. A command is
 * held until the next line shows that it has ended. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "client/formats/format.h"
#include "client/formats/miopen_command.h"

#define PROGRAM "MIOpenDriver"
#define NO_BREAK_SPACE "\xc2\xa0" /* as web pages have */
#define COMMAND_ENDS "|;&\"'`\x1b"

struct commands {
    bool has_command;
    bool goes_on;     /* its last line ended in a backslash */
    const char *flaw; /* why it cannot be read, or NULL */
    struct miopen_command command;
    struct miopen_order earlier;
};

/* ---- Finding a command ---- */

/* Tells a command from prose that mentions the program: its first word is followed by an option or,
 * unless `needs_option`, by the end of the line. */
static bool is_command(const char *text, bool needs_option)
{
    size_t length = strcspn(text, BLANKS);
    const char *next = text + length + strspn(text + length, BLANKS);

    return length > 0 && ((next[0] == '-' && !strchr(BLANKS, next[1])) ||
                          (!needs_option && (*next == '\0' || *next == '\\')));
}

/* Says whether the first word is "conv", alone or with a type that ends in its width, as in
 * "convfp16". */
static bool is_convolution(const char *command)
{
    size_t length = strcspn(command, BLANKS);

    return strncasecmp(command, "conv", 4) == 0 &&
           (length == 4 || isdigit((unsigned char)command[length - 1]));
}

/* Says whether the command is a convolution, a fused one or a product. Any other holds no problem.
 */
static bool holds_problem(const char *command)
{
    return is_convolution(command) || strncasecmp(command, "gemm", 4) == 0 ||
           strncasecmp(command, "CBAInfer", 8) == 0;
}

/* Returns what follows the program's name, or NULL if the line has no command. A list of
 * convolutions may leave the name out. */
static const char *find_command(const char *line)
{
    const char *first = line + strspn(line, BLANKS);
    const char *comment = strstr(line, " # ");

    for (const char *at = line; (at = strcasestr(at, PROGRAM)) && !(comment && comment < at);) {
        at += strcspn(at, BLANKS);
        at += strspn(at, BLANKS);
        if (is_command(at, false))
            return at;
    }
    return is_convolution(first) && !isdigit((unsigned char)first[4]) && is_command(first, true)
               ? first
               : NULL;
}

/* Says whether the line is the rest of a command that a terminal or an editor has wrapped. It then
 * starts with an option, or with the end of a number, and holds nothing but options and values. */
static bool is_wrapped_rest(const char *line)
{
    int options = 0;
    int values = 0;

    for (const char *at = line; *(at += strspn(at, BLANKS)); at += strcspn(at, BLANKS)) {
        char word[32];
        snprintf(word, sizeof word, "%.*s", (int)strcspn(at, BLANKS "="), at);
        bool is_option = miopen_command_is_option(word);
        options += is_option;
        values = is_option ? 0 : values + 1;
        if (values > 1 || (options == 0 && !isdigit((unsigned char)*word)))
            return false;
    }
    return options > 0 && !find_command(line) && !strcasestr(line, PROGRAM);
}

/* ---- Holding a command until it has ended ---- */

static void append(struct commands *commands, const char *text)
{
    char *held = commands->command.text;
    size_t used = strlen(held);

    text += used == 0 ? strspn(text, BLANKS) : 0;
    size_t length = strcspn(text, COMMAND_ENDS);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    commands->goes_on = length > 0 && text[length - 1] == '\\';
    if (used + length < MIOPEN_COMMAND_BYTES)
        snprintf(held + used, MIOPEN_COMMAND_BYTES - used, "%.*s", (int)length - commands->goes_on,
                 text);
    else
        commands->flaw = "the command is longer than the limit of 4 KiB";
    if (strstr(text, NO_BREAK_SPACE))
        commands->flaw = "the command has a no-break space; use plain ones";
}

static void end_command(void *state, struct findings *findings)
{
    struct commands *commands = state;
    struct miopen_command *command = &commands->command;
    struct error error;

    if (!commands->has_command)
        return;
    commands->has_command = false;
    if (!commands->flaw && !holds_problem(command->text))
        return;
    const char *flaw =
        commands->goes_on ? "the command ends in a backslash, so it was cut short" : commands->flaw;
    uint64_t key = recent_key(command->text, command->is_logged);
    if (flaw)
        error_set(&error, STATUS_INVALID, "%s", flaw);
    if (flaw || (findings_is_new(findings, key) &&
                 !miopen_command_read(command, &commands->earlier, findings, &error)))
        findings_refuse(findings, command->line, key, &error);
}

static bool read_more(void *state, const char *line, struct findings *findings)
{
    struct commands *commands = state;

    if (!commands->has_command)
        return false;
    if (commands->goes_on && !strcasestr(line, PROGRAM)) {
        append(commands, line);
        return true;
    }
    if (holds_problem(commands->command.text) && is_wrapped_rest(line)) {
        commands->flaw =
            "the command goes on in the next line; join them, or end it with a backslash";
        return true;
    }
    end_command(commands, findings);
    return false;
}

static bool read_line(void *state, const char *line, struct findings *findings)
{
    struct commands *commands = state;
    const char *found = strstr(line, NO_BREAK_SPACE) ? strcasestr(line, PROGRAM) : NULL;

    found = found ? found : find_command(line);
    if (!found)
        return strstr(line, "MIOpen(");
    commands->has_command = true;
    commands->flaw = NULL;
    commands->command.line = findings->line;
    commands->command.is_logged = strstr(line, "[LogCmd");
    commands->command.text[0] = '\0';
    append(commands, found);
    return true;
}

const struct format miopen_format = {
    .name = "miopen",
    .hint = "MIOpen logs its convolutions with MIOPEN_ENABLE_LOGGING_CMD=1",
    .read = read_line,
    .read_more = read_more,
    .state_bytes = sizeof(struct commands),
    .finish = end_command,
};
