/* `pretune problems` reads lists and logs, and prints each distinct problem once. It needs no
 * daemon. */
#include "client/cli/base/output.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/shard.h"

int command_problems(const struct options *options)
{
    struct problem_list list = {0};
    struct error error;

    if (!shard_read_lists(&list, options, &error))
        return cli_fail(options, &error);
    if (options->json) {
        json_t *problems = json_array();
        for (size_t i = 0; i < list.count; i++)
            json_array_append_new(problems, json_string(list.items[i]->text));
        output_json(problems);
    } else {
        for (size_t i = 0; i < list.count; i++)
            puts(list.items[i]->text);
    }
    problem_list_free(&list);
    return list.bad_count ? EXIT_USAGE : EXIT_DONE;
}
