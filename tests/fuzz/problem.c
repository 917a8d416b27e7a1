/* One problem's text. */
#include "proto/problem/topology.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *line = must(strndup((const char *)data, bytes));
    struct error error = {STATUS_OK, ""};
    struct problem_key key;

    if (key_read(line, &key, &error)) {
        check_round_trip(&key);
        if (key.dynamic)
            free(topology_of(key.canonical));
        key_free(&key);
    } else {
        HOLDS(error.status != STATUS_OK && *error.message);
    }
    free(line);
    return 0;
}
