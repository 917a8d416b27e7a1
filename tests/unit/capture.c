/* What the capture makes of the attributes that cuDNN has gained since 9.19. */
#include "proto/problem/capture.h"

#include <stdlib.h>
#include <string.h>

#include "proto/cudnn/captured.h"
#include "tests/unit/helpers.h"

/* clang-format off */
#define TENSOR(uid, more) \
    "[17,[900,3,32],[901,1,0],[902,3,8,8,1,1],[903,3,8,1,1,1],[906,3," uid "]" more "],"
#define CONV(in_tensor, in_graph) \
    "[[1,[100,1,0],[101,7,1],[102,3,1,1],[103,3,1,1],[104,3,0,0],[105,3,0,0],[106,3,2]]," \
    TENSOR("119", "") TENSOR("120", in_tensor) TENSOR("121", "") \
    "[10,[702,15,0],[703,15,1],[704,15,2],[705,15,3]],[15,[801,15,4]" in_graph "]]"
#define RESHAPE(mode) \
    "[" TENSOR("1", "") TENSOR("2", "") "[31,[2200,15,0],[2201,15,1],[2202,31," mode "]]," \
    "[15,[801,15,2]]]"
#define ATTENTION_WITH_INNER_GRAPH \
    "[" TENSOR("1", "") TENSOR("2", "") "[45,[3100,15,0],[3101,15,1]],[15,[801,15,2]]," \
    "[41,[2811,15,3],[2812,3,1],[2813,3,2]],[15,[801,15,4]]]"
/* clang-format on */

/* Returns the line, which must be one that can be read, or else why there is none. */
static const char *captured(const char *json)
{
    static char result[1024];
    json_t *descriptors = json_loads(json, 0, NULL);
    struct node *node = captured_to_node(descriptors);
    struct error error;
    char *line = capture_graph(node, &error);

    snprintf(result, sizeof result, "%s", line ? line : error.message);
    if (line)
        parsed(result);
    free(line);
    node_release(node);
    json_decref(descriptors);
    return result;
}

Test(capture, a_new_attribute_keeps_a_convolution_from_being_a_plain_one)
{
    cr_expect(strstr(captured(CONV("", "")), "conv_forward "));
    cr_expect_str_eq(captured(CONV(",[914,3,4]", "")), "graph " CONV(",[914,3,4]", ""));
    cr_expect_str_eq(captured(CONV("", ",[806,32,20]")), "graph " CONV("", ",[806,32,20]"));
}

Test(capture, a_reshape_keeps_its_mode)
{
    cr_expect_str_eq(captured(RESHAPE("0")), "graph " RESHAPE("0"));
    cr_expect_str_eq(captured(RESHAPE("1")), "graph " RESHAPE("1"));
    cr_expect_eq(captured_value_bytes(34), 0, "no version has this type yet");
}

Test(capture, shapes_that_may_be_overridden_and_inner_graphs_are_refused)
{
    cr_expect_str_eq(captured(CONV("", ",[805,2,1]")),
                     "the graph has shapes that each launch may override");
    cr_expect_str_eq(captured(ATTENTION_WITH_INNER_GRAPH),
                     "the graph has an operation that holds another graph");
}
