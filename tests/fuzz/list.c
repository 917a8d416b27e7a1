/* A file of problems, in the format that PRETUNE_FUZZ_FORMAT names, or else in any. */
#include <sys/mman.h>
#include <unistd.h>

#include "client/formats/lists.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    int fd = memfd_create("list", 0);
    char *path = must_format("/proc/self/fd/%d", fd);
    struct problem_list list = {0};

    HOLDS(write(fd, data, bytes) == (ssize_t)bytes);
    lists_read(&list, &path, 1, getenv("PRETUNE_FUZZ_FORMAT"));
    for (size_t i = 0; i < list.count; i++) {
        struct problem_key key;
        struct error error;
        HOLDS(key_read(list.items[i]->text, &key, &error));
        check_round_trip(&key);
        key_free(&key);
    }
    problem_list_free(&list);
    free(path);
    close(fd);
    return 0;
}
