#include "proto/libs/libraries.h"

#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/paths.h"

#define VENV_CONFIG "pyvenv.cfg"

const char *const cublaslt_sonames[] = {"libcublasLt.so.13", "libcublasLt.so.12", NULL};

static const char *const cudnn_sonames[] = {CUDNN_SONAME, NULL};
static const char *const here[] = {".", NULL};
static const char *const cudnn_subfolders[] = {".", "lib64", "lib", "cudnn/lib", "nvidia/cudnn/lib",
                                               NULL};
static const char *const wheel_subfolders[] = {"nvidia/cudnn/lib", NULL};
/* Relative to cuDNN's folder. */
static const char *const cublaslt_subfolders[] = {".", "../../cu13/lib", "../../cublas/lib", NULL};

/* Sets `path` to the first of `names` in one of the `subfolders`. If the file is a symbolic link it
 * is not followed, so that its neighbours are looked for beside the link. */
static bool find_file(const char *folder, const char *const *subfolders, const char *const *names,
                      char *path)
{
    char joined[PATH_MAX];
    char real[PATH_MAX];

    for (; folder && *folder && *subfolders; subfolders++) {
        if (!path_format(joined, "%s/%s", folder, *subfolders) || !realpath(joined, real))
            continue;
        for (const char *const *name = names; *name; name++)
            if (path_format(path, "%s/%s", real, *name) && access(path, F_OK) == 0)
                return true;
    }
    return false;
}

/* Calls find_file() for each folder of a list that is separated by colons. */
static bool find_in_list(const char *list, const char *const *subfolders, const char *const *names,
                         char *path)
{
    char folder[PATH_MAX];

    while (list && *list) {
        size_t length = strcspn(list, ":");
        if (path_format(folder, "%.*s", (int)length, list) &&
            find_file(folder, subfolders, names, path))
            return true;
        list += length + (list[length] == ':');
    }
    return false;
}

static bool find_on_system(const char *const *names, char *path)
{
    static const char *const lib[] = {"lib64", "lib", "lib/x86_64-linux-gnu",
                                      "lib/aarch64-linux-gnu", NULL};

    return find_in_list(getenv("LD_LIBRARY_PATH"), here, names, path) ||
           find_file(getenv("CUDA_HOME"), lib, names, path) ||
           find_in_list("/usr/local/cuda:/usr/local:/usr:/opt/cuda", lib, names, path);
}

bool libraries_identify(const char *cudnn_path, const char *cublaslt_path, struct library_set *set,
                        struct error *error)
{
    if (!path_format(set->cudnn_path, "%s", cudnn_path) ||
        !path_format(set->cublaslt_path, "%s", cublaslt_path))
        return fail(error, STATUS_INVALID, "a library's path is too long");

    const char **files = cudnn_files_list(cudnn_path, error);
    size_t count = 0;
    while (files && files[count])
        count++;
    bool ok = files && identity_of_files(files, count, set->cudnn_id, error) &&
              identity_of_files(&cublaslt_path, 1, set->cublaslt_id, error);
    free(files);
    return ok;
}

static bool pair_with_cublaslt(const char *cudnn_path, struct library_set *set, struct error *error)
{
    char folder[PATH_MAX];
    char path[PATH_MAX];

    path_beside(folder, cudnn_path, ".");
    if (!find_file(folder, cublaslt_subfolders, cublaslt_sonames, path) &&
        !find_on_system(cublaslt_sonames, path))
        return fail(error, STATUS_INVALID,
                    "there is no libcublasLt.so.13 or .12 beside %s or on the system", cudnn_path);
    return libraries_identify(cudnn_path, path, set, error);
}

bool libraries_in_folder(const char *folder, struct library_set *set, struct error *error)
{
    char path[PATH_MAX];

    if (!find_file(folder, cudnn_subfolders, cudnn_sonames, path))
        return fail(error, STATUS_INVALID, "there is no " CUDNN_SONAME " in %s", folder);
    return pair_with_cublaslt(path, set, error);
}

/* Returns the read end of the interpreter's output, or -1. */
static int start_python(const char *python, pid_t *child, struct error *error)
{
    /* The first entry of sys.path is the working directory, which is no part of the environment. */
    char *const arguments[] = {(char *)python, "-c",
                               "import sys; print(':'.join(filter(None, sys.path)), end='')", NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_set(error, STATUS_FAILED, "cannot run %s: %m", python);
        return -1;
    }
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int code = posix_spawnp(child, python, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (code == 0)
        return ends[0];
    close(ends[0]);
    error_set(error, STATUS_INVALID, "cannot run %s: %s", python, strerror(code));
    return -1;
}

/* Runs the interpreter, and looks for the wheels on its sys.path. */
static bool find_wheels_of_python(const char *python, struct library_set *set, struct error *error)
{
    char folders[8 * PATH_MAX] = "";
    char path[PATH_MAX];
    pid_t child;
    int fd = start_python(python, &child, error);

    if (fd < 0)
        return false;
    FILE *output = fdopen(fd, "r");
    if (output) {
        folders[fread(folders, 1, sizeof folders - 1, output)] = '\0';
        fclose(output);
    } else {
        close(fd);
    }
    waitpid(child, NULL, 0);
    if (!find_in_list(folders, wheel_subfolders, cudnn_sonames, path))
        return fail(
            error, STATUS_INVALID,
            "%s has no cuDNN 9 wheel (nvidia-cudnn-cu13 or -cu12); name a folder with --libs",
            python);
    return pair_with_cublaslt(path, set, error);
}

static bool find_wheel_under(const char *prefix, char *path)
{
    char pattern[PATH_MAX];
    glob_t matches = {0};
    bool found = false;

    if (path_format(pattern, "%s/lib/python3*/*-packages", prefix) &&
        glob(pattern, 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && !found; i++)
            found = find_file(matches.gl_pathv[i], wheel_subfolders, cudnn_sonames, path);
    globfree(&matches);
    return found;
}

/* Looks for the wheel where an interpreter in that folder would, outside a virtual environment. */
static bool find_wheel_of_base_python(const char *folder, char *path)
{
    const char *home = path_from_environment("HOME");
    char joined[PATH_MAX];

    return (home && path_format(joined, "%s/.local", home) && find_wheel_under(joined, path)) ||
           (path_format(joined, "%s/../local", folder) && find_wheel_under(joined, path)) ||
           (path_format(joined, "%s/..", folder) && find_wheel_under(joined, path));
}

/* Says whether a virtual environment was made with --system-site-packages, and if so writes the
 * folder of the interpreter whose packages it sees. */
static bool find_base_python(const char *prefix, char *folder)
{
    char line[PATH_MAX];
    FILE *config = path_format(line, "%s/" VENV_CONFIG, prefix) ? fopen(line, "re") : NULL;
    bool sees_base = false;
    bool has_folder = false;

    while (config && fgets(line, sizeof line, config)) {
        line[strcspn(line, "\n")] = '\0';
        sees_base |= strcmp(line, "include-system-site-packages = true") == 0;
        if (strstr(line, "home = ") == line)
            has_folder = path_format(folder, "%s", line + strlen("home = "));
    }
    if (config)
        fclose(config);
    return sees_base && has_folder;
}

static bool find_wheel_of_environment(const char *prefix, char *path)
{
    char folder[PATH_MAX];

    return find_wheel_under(prefix, path) ||
           (find_base_python(prefix, folder) && find_wheel_of_base_python(folder, path));
}

/* Looks for the wheel where the python3 on PATH would, and in the same order. */
static bool find_wheel_of_path_python(char *path)
{
    static const char *const python[] = {"python3", NULL};
    char program[PATH_MAX];
    char joined[PATH_MAX];

    if (!find_in_list(getenv("PATH"), here, python, program))
        return false;
    if (path_beside(joined, program, "../" VENV_CONFIG) && access(joined, F_OK) == 0)
        return path_beside(joined, program, "..") && find_wheel_of_environment(joined, path);
    return path_beside(joined, program, ".") && find_wheel_of_base_python(joined, path);
}

/* Our own wheel has its programs in PREFIX/lib/python3.N/site-packages/pretune/_native/bin. */
static bool find_wheel_beside_ours(char *path)
{
    char joined[PATH_MAX];
    char folder[PATH_MAX];

    if (!path_beside_program(joined, "../../py.typed") || access(joined, F_OK) != 0)
        return false;
    return (path_beside_program(joined, "../../..") &&
            find_file(joined, wheel_subfolders, cudnn_sonames, path)) ||
           (path_beside_program(joined, "../../../../../..") && find_base_python(joined, folder) &&
            find_wheel_of_base_python(folder, path));
}

bool libraries_of_active_environment(struct library_set *set)
{
    const char *prefix = path_from_environment("VIRTUAL_ENV");
    char path[PATH_MAX];
    struct error ignored;

    if (!prefix)
        prefix = path_from_environment("CONDA_PREFIX");
    return (find_wheel_beside_ours(path) ||
            (prefix ? find_wheel_of_environment(prefix, path) : find_wheel_of_path_python(path))) &&
           pair_with_cublaslt(path, set, &ignored);
}

bool libraries_choose(const char *folder, const char *python, struct library_set *set,
                      struct error *error)
{
    char fetched[PATH_MAX];
    char path[PATH_MAX];

    if (folder && python)
        return fail(error, STATUS_INVALID, "give --libs or --python, not both");
    if (folder)
        return libraries_in_folder(folder, set, error);
    if (python)
        return find_wheels_of_python(python, set, error);
    if (libraries_of_active_environment(set))
        return true;
    /* The build links `vendor` to the folder of the cuDNN that it was compiled against. */
    if (find_on_system(cudnn_sonames, path) || (path_beside_program(fetched, "../vendor") &&
                                                find_file(fetched, here, cudnn_sonames, path)))
        return pair_with_cublaslt(path, set, error);
    return fail(error, STATUS_INVALID,
                "found no cuDNN 9 in the active Python environment or on the system; name one with "
                "--libs DIR or --python EXE");
}

bool libraries_around_cublaslt(const char *cublaslt_path, struct library_set *set,
                               struct error *error)
{
    static const char *const subfolders[] = {".", "../../cudnn/lib", NULL};
    struct library_set chosen;
    char folder[PATH_MAX];

    path_beside(folder, cublaslt_path, ".");
    return (find_file(folder, subfolders, cudnn_sonames, chosen.cudnn_path) ||
            libraries_choose(NULL, NULL, &chosen, error)) &&
           libraries_identify(chosen.cudnn_path, cublaslt_path, set, error);
}
