/* What a daemon that is started here would use. */
#include "client/cli/doctor.h"
#include "proto/paths.h"

void check_config(struct exam *exam)
{
    const struct preload_options *given = &exam->options->preload;

    path_format(exam->db_path, "%s", given->db ? given->db : "");
    path_format(exam->profile_path, "%s", given->device_profile ? given->device_profile : "");
}
