#include "daemon/base/json_file.h"

#include <errno.h>
#include <string.h>

#include "proto/base/text.h"

json_t *json_file_load(const char *path, json_error_t *flaw)
{
    FILE *file = fopen(path, "re");
    /* fscanf() consumes a byte order mark if there is one. */
    bool readable = file && !(fscanf(file, UTF8_BOM) == EOF && ferror(file));
    json_t *value = readable ? json_loadf(file, JSON_REJECT_DUPLICATES, flaw) : NULL;

    if (!readable) {
        *flaw = (json_error_t){0};
        snprintf(flaw->text, sizeof flaw->text, "%s", strerror(errno));
    }
    if (file)
        fclose(file);
    return value;
}
