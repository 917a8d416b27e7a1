/* `pretune env` prints the variables that make a program run with the preload, as shell commands or
 * as JSON. Like `pretune run`, it starts a daemon if none answers. */
#include "client/cli/base/output.h"
#include "client/cli/run/commands.h"
#include "client/cli/run/launch.h"

/* The value goes in single quotes, inside which a shell reads everything but a quote as text. */
static void print_export(const struct variable *variable)
{
    printf("export %s='", variable->name);
    for (const char *c = variable->value; *c; c++) {
        if (*c == '\'')
            fputs("'\\'", stdout);
        putchar(*c);
    }
    puts("'");
}

int command_env(const struct options *options)
{
    struct launch launch;
    struct error error;
    bool ok = launch_prepare(&launch, options, NULL, &error);
    json_t *object = ok && options->json ? json_object() : NULL;

    for (size_t i = 0; ok && i < launch.variable_count; i++) {
        if (object)
            json_object_set_new(object, launch.variables[i].name,
                                json_string(launch.variables[i].value));
        else
            print_export(&launch.variables[i]);
    }
    if (object)
        output_json(object);
    launch_free(&launch);
    return ok ? EXIT_DONE : cli_fail(options, &error);
}
