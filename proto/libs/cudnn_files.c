#include "proto/libs/cudnn_files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/paths.h"

#define PART_PATTERN "libcudnn_*.so.9"
#define UNUSED_PART "libcudnn_adv.so.9"

const char *const cudnn_basic_parts[] = {
    "libcudnn_graph.so.9",
    "libcudnn_engines_precompiled.so.9",
    "libcudnn_engines_runtime_compiled.so.9",
    "libcudnn_heuristic.so.9",
    "libcudnn_ops.so.9",
    "libcudnn_cnn.so.9",
    NULL,
};

#define BASIC_COUNT (COUNT_OF(cudnn_basic_parts) - 1)

static int is_other_part(const struct dirent *entry)
{
    if (fnmatch(PART_PATTERN, entry->d_name, 0) != 0)
        return false;
    for (size_t i = 0; i < BASIC_COUNT; i++)
        if (strcmp(entry->d_name, cudnn_basic_parts[i]) == 0)
            return false;
    return strcmp(entry->d_name, UNUSED_PART) != 0;
}

/* alphasort() follows the locale, which an identity must not depend on. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* The paths lie after the pointers. A link that leads nowhere is what is left of another version.
 */
static const char **make_list(const char *cudnn_path, struct dirent *const *others,
                              size_t other_count, struct error *error)
{
    size_t most = 1 + BASIC_COUNT + other_count;
    const char **files = calloc(most + 1, sizeof *files + PATH_MAX);
    size_t count = 0;

    if (!files) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        return NULL;
    }
    char *path = (char *)(files + most + 1);
    bool fits = path_format(path, "%s", cudnn_path);
    files[count++] = path;
    for (size_t i = 0; fits && i < BASIC_COUNT + other_count; i++) {
        bool is_basic = i < BASIC_COUNT;
        path += PATH_MAX;
        fits = path_beside(path, cudnn_path,
                           is_basic ? cudnn_basic_parts[i] : others[i - BASIC_COUNT]->d_name);
        if (is_basic || access(path, F_OK) == 0)
            files[count++] = path;
    }
    if (fits)
        return files;
    free(files);
    error_set(error, STATUS_INVALID, "a library's path is too long");
    return NULL;
}

/* A folder that cannot be listed counts as one with the basic parts alone. */
const char **cudnn_files_list(const char *cudnn_path, struct error *error)
{
    char folder[PATH_MAX];
    struct dirent **others = NULL;
    int count = path_beside(folder, cudnn_path, ".")
                    ? scandir(folder, &others, is_other_part, compare_names)
                    : -1;
    const char **files = make_list(cudnn_path, others, count > 0 ? (size_t)count : 0, error);

    for (int i = 0; i < count; i++)
        free(others[i]);
    free(others);
    return files;
}
