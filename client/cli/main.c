/* This is the entry point of `pretune`, the command-line client. It parses the command line, looks
 * the command up in the table below, checks that the options and arguments fit its row, and runs
 * it. The help comes from the same table. */
#include <string.h>

#include "client/cli/base/cli.h"
#include "client/cli/base/terminal.h"
#include "client/cli/commands/commands.h"
#include "client/cli/daemon/temporary_daemon.h"
#include "client/cli/doctor/doctor.h"
#include "client/cli/last/last.h"
#include "client/cli/run/commands.h"
#include "client/cli/stats/commands.h"
#include "proto/base/version.h"

/* This bit of a command's groups stands for no option. */
#define NEEDS_NO_DAEMON (1U << 31)

/* The groups of options that several commands take together. */
#define ASKS (TAKES_REQUEST | TAKES_TARGET)
#define NARROWS (TAKES_TYPE | TAKES_LIST | TAKES_FORMAT)
/* A command that only reads the cache works without a running daemon too. */
#define READS (TAKES_FILTER | TAKES_DATABASE | NEEDS_NO_DAEMON)
#define CHOOSES (TAKES_ENGINE | TAKES_TARGET)

static const struct command {
    const char *name;
    const char *arguments; /* NULL if it takes none; in brackets if they are optional */
    const char *summary;
    unsigned groups;
    int (*run)(const struct options *options);
} commands[] = {
    {"run", "-- PROGRAM...", "run a program with tuned, already compiled kernels",
     TAKES_PRELOAD | TAKES_CACHE_DIR, command_run},
    {"env", NULL, "print the variables that do the same, for eval", TAKES_PRELOAD, command_env},
    {"last", NULL, "show your last run's costliest problems, and the GPU time that was saved",
     TAKES_LAST, command_last},
    {"tune", "PROBLEM", "answer from the cache, or tune; with --engine, measure that choice",
     ASKS | TAKES_WAITING | TAKES_ENGINE, command_tune},
    {"get", "PROBLEM", "answer from the cache only; exit 3 on a miss", ASKS, command_get},
    {"warm", "FILE...", "tune lists of problems; - is standard input",
     ASKS | TAKES_WAITING | TAKES_MISSED | TAKES_FORMAT | TAKES_SHARD, command_warm},
    {"problems", "FILE...", "print each distinct problem once, in canonical form",
     TAKES_FORMAT | TAKES_SHARD, command_problems},
    {"stats", NULL, "show hits, misses, tuning time and gains by type, and the queue",
     READS | TAKES_TYPE | TAKES_STATS, command_stats},
    {"list", NULL, "show the entries; with --json, their whole rankings",
     READS | NARROWS | TAKES_MATCH | TAKES_SORT | TAKES_BUNDLE, command_list},
    {"report", NULL, "write the statistics, your last run and the entries as one HTML page",
     READS | TAKES_TYPE | TAKES_REPORT, command_report},
    {"explain", "PROBLEM", "show why each candidate won or lost; for a miss, the nearest entry",
     ASKS, command_explain},
    {"knobs", "PROBLEM", "list the engines, best first, and their knobs", TAKES_TARGET,
     command_knobs},
    {"pin", "PROBLEM", "always serve --engine, or else the present answer", ASKS | TAKES_ENGINE,
     command_pin},
    {"unpin", "PROBLEM", "go back to the ranking", TAKES_TARGET, command_unpin},
    {"ban", "PROBLEM", "never serve --engine with the knobs given", CHOOSES, command_ban},
    {"unban", "PROBLEM", "lift the bans of --engine, or else all of the problem's", CHOOSES,
     command_unban},
    {"export", "FILE", "write entries, plans and bans as a bundle; - is standard output",
     READS | NARROWS | TAKES_PLANS, command_export},
    {"import", "FILE...", "merge bundles or folders of them, all or nothing; - is standard input",
     NARROWS | TAKES_FILTER | TAKES_PLANS | TAKES_DRY_RUN, command_import},
    {"retune", NULL, "tune the problems of the build --from with the present one, or else afresh",
     ASKS | NARROWS | TAKES_WAITING | TAKES_FROM, command_retune},
    {"clear", NULL, "remove the entries that list would show, and their plans; the counts stay",
     NARROWS | TAKES_FILTER | TAKES_MATCH | TAKES_BANS, command_clear},
    {"status", NULL, "show the daemon, its database, GPUs, backlog and clients", TAKES_DATABASE,
     command_status},
    {"stop", NULL, "stop the daemon; its results and its backlog stay", TAKES_DATABASE,
     command_stop},
    {"libs", "[add|remove DIR]",
     "list or change the libraries that the daemon tunes with for any user", 0, command_libs},
    {"doctor", NULL, "check the driver, GPUs, libraries, socket and database; exit 1 on a fault",
     TAKES_TARGET | TAKES_DOCTOR, command_doctor},
};

static void print_command_help(const struct command *command)
{
    printf("Usage: pretune %s [OPTION]... %s\n  %s\n\nOptions:\n", command->name,
           command->arguments ? command->arguments : "", command->summary);
    options_print(command->groups | TAKES_GLOBAL);
}

static void print_help(void)
{
    char left[64];

    puts("Usage: pretune [OPTION]... COMMAND ...\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        snprintf(left, sizeof left, "%s %s", commands[i].name,
                 commands[i].arguments ? commands[i].arguments : "");
        printf("  %-23s %s\n", left, commands[i].summary);
    }
    puts("\nOptions (pretune COMMAND --help shows more):");
    options_print(TAKES_GLOBAL);
    puts("\nProblems:\n"
         "  conv_forward x=128x64x56x56 k=64 filter=3x3 pad=1 dtype=f16 layout=nhwc\n"
         "  matmul m=4096 n=16 k=14336 trans=tn dtype=bf16 epilogue=bias\n"
         "  transpose x=128x256x56x56 perm=0,2,3,1 dtype=f16\n"
         "\nExit codes: 0 done, 1 failed, 2 bad usage or input, 3 miss, 69 no daemon");
}

static bool check_usage(const struct command *command, const struct options *options,
                        struct error *error)
{
    if (!options->command)
        return fail(error, STATUS_INVALID, "give a command; see pretune --help");
    if (!command)
        return fail(error, STATUS_INVALID, "\"%.60s\" is not a command; see pretune --help",
                    options->command);
    if (command->arguments && *command->arguments != '[' && options->argument_count == 0 &&
        !options->missed)
        return fail(error, STATUS_INVALID, "%s needs %s", command->name, command->arguments);
    if (!command->arguments && options->argument_count > 0)
        return fail(error, STATUS_INVALID, "%s takes no argument such as \"%.60s\"", command->name,
                    options->arguments[0]);
    return options_check(options, command->groups | TAKES_GLOBAL, error);
}

/* Says whether standard output may have its control characters escaped. A bundle, an HTML page,
 * JSON and the shell's variables must keep their bytes. */
static bool prints_plain_text(const struct command *command, const struct options *options)
{
    return command && !options->json && command->run != command_env &&
           command->run != command_export && (command->run != command_report || options->output) &&
           !(options->output && strcmp(options->output, "-") == 0);
}

static int run_command(const struct command *command, struct options *options)
{
    struct temporary_daemon daemon = {0};
    struct error error;
    bool ok = check_usage(command, options, &error) &&
              (!(command->groups & NEEDS_NO_DAEMON) ||
               temporary_daemon_provide(&daemon, options, &error));
    int code = ok ? command->run(options) : cli_fail(options, &error);

    temporary_daemon_end(&daemon);
    return code;
}

static int run(struct options *options)
{
    const struct command *command = NULL;

    for (size_t i = 0; options->command && i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, options->command) == 0)
            command = &commands[i];
    if (prints_plain_text(command, options))
        terminal_escape_output();
    if (options->version)
        puts("pretune " VERSION);
    else if (options->help && command)
        print_command_help(command);
    else if (options->help)
        print_help();
    else
        return run_command(command, options);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    struct options options;
    struct error error;

    terminal_escape_errors();
    int code =
        options_parse(argc, argv, &options, &error) ? run(&options) : cli_fail(&options, &error);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("pretune: cannot write the output");
        return EXIT_FAILED;
    }
    return code;
}
