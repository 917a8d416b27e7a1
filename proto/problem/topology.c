#include "proto/problem/topology.h"

#include <ctype.h>
#include <string.h>

#include "proto/cudnn/captured.h"

static bool holds_sizes(const char *word)
{
    static const char *const names[] = {
        " x=", " k=", " c=", " x_strides=", " w_strides=", " y_strides="};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(word, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* "x=8x64x56x56" becomes "x=?x?x?x?". */
static char *of_named(const char *canonical)
{
    char *topology = strdup(canonical);
    char *next = topology;
    bool open = false;

    for (const char *at = canonical; topology && *at; at++) {
        open = *at == ' ' ? holds_sizes(at) : open;
        if (!open || !isdigit((unsigned char)*at))
            *next++ = *at;
        else if (next[-1] != '?')
            *next++ = '?';
    }
    if (topology)
        *next = '\0';
    return topology;
}

/* Each size and stride becomes 1 if it is 1, and otherwise 0, which keeps the layout and what is
 * broadcast apart. */
static char *of_captured(const char *json)
{
    static const int names[] = {CAPTURED_DIMENSIONS, CAPTURED_STRIDES};
    struct error ignored;
    json_t *descriptors = captured_parse(json, &ignored);
    json_t *descriptor;
    size_t index;

    json_array_foreach (descriptors, index, descriptor) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            json_t *attribute = captured_attribute(descriptor, names[i]);
            for (size_t at = 2; at < json_array_size(attribute); at++)
                json_integer_set(json_array_get(attribute, at),
                                 captured_number(attribute, at) == 1);
        }
    }
    char *topology = captured_format(descriptors);
    json_decref(descriptors);
    return topology;
}

char *topology_of(const char *canonical)
{
    const char *json = captured_in_line(canonical);

    return json ? of_captured(json) : of_named(canonical);
}

bool topology_kernels_are_verified(ProtobufCBinaryData kernels)
{
    size_t length = strlen(VERIFIED_KERNELS_START);

    return kernels.len > length && memcmp(kernels.data, VERIFIED_KERNELS_START, length) == 0;
}
