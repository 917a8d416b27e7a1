/* This is the format of cudnn-frontend's graphs, which are JSON objects on one line or many, among
 * other text. This file finds the objects, and frontend_graph.h reads each one. An object's end is
 * found by counting braces, so that only one object is in memory at a time. */
#include <stdlib.h>
#include <string.h>

#include "client/formats/format.h"
#include "client/formats/frontend_graph.h"
#include "proto/base/limits.h"
#include "proto/base/text.h"

struct object_text {
    size_t line; /* where the object starts */
    size_t depth;
    size_t length;
    bool has_nodes;
    bool has_mark;
    char prefix[64]; /* what a launcher puts before each line */
    char text[MAX_LIST_LINE_BYTES + 1];
};

static bool is_graph(const struct object_text *object)
{
    return object->has_nodes && object->has_mark;
}

static char *line_of(const struct object_text *object, struct error *error)
{
    json_error_t flaw;

    if (object->length == MAX_LIST_LINE_BYTES) {
        error_set(error, STATUS_INVALID, "the graph's JSON is longer than the limit of %s",
                  text_size(MAX_LIST_LINE_BYTES).text);
        return NULL;
    }
    json_t *graph = json_loads(object->text, 0, &flaw);
    char *line = graph ? frontend_graph_line(graph, error) : NULL;
    if (!graph)
        error_set(error, STATUS_INVALID, "the graph's JSON is %s: %s",
                  object->depth ? "cut short" : "malformed", flaw.text);
    json_decref(graph);
    return line;
}

/* Hashes the object without its "gid", a serial number that says nothing of the problem. */
static uint64_t key_of(const struct object_text *object)
{
    const char *text = object->text;
    const char *serial = strstr(text, "\"gid\"");

    if (!serial)
        return recent_key(text, 0);
    return recent_key(serial + strcspn(serial, ",}"),
                      recent_key_of(text, (size_t)(serial - text), 0));
}

static void end_object(void *state, struct findings *findings)
{
    struct object_text *object = state;
    uint64_t key = is_graph(object) ? key_of(object) : 0;
    struct error error;

    if (is_graph(object) && findings_is_new(findings, key)) {
        char *line = line_of(object, &error);
        if (line)
            findings_add(findings, object->line, line);
        else
            findings_refuse(findings, object->line, key, &error);
        free(line);
    }
    object->depth = object->length = 0;
    object->has_nodes = object->has_mark = false;
}

/* Appends the text up to the brace that ends the object, and returns the rest. */
static const char *append_text(struct object_text *object, const char *text)
{
    char *added = object->text + object->length;
    bool in_string = false;
    bool is_escaped = false;

    for (bool goes_on = *text; goes_on; goes_on = *++text && object->depth > 0) {
        if (object->length < MAX_LIST_LINE_BYTES)
            object->text[object->length++] = *text;
        if (!in_string)
            object->depth += (size_t)((*text == '{') - (*text == '}'));
        in_string ^= *text == '"' && !is_escaped;
        is_escaped = *text == '\\' && !is_escaped;
    }
    object->text[object->length] = '\0';
    object->has_nodes |= strstr(added, "\"nodes\"") != NULL;
    object->has_mark |=
        strstr(added, "\"compute_data_type\"") || strstr(added, "\"cudnn_frontend_version\"");
    return text;
}

static const char *find_object(const char *text)
{
    while ((text = strchr(text, '{')) && !strchr("\"", text[1 + strspn(text + 1, BLANKS)]))
        text++;
    return text;
}

static char last_sign(const struct object_text *object)
{
    size_t length = object->length;

    while (length > 1 && strchr(BLANKS, object->text[length - 1]))
        length--;
    return object->text[length - 1];
}

/* Returns the line without its prefix if it can be more of the open object, and otherwise NULL. */
static const char *continuation(const struct object_text *object, const char *line)
{
    size_t prefix = strlen(object->prefix);
    const char *text = line + (strncmp(line, object->prefix, prefix) == 0 ? prefix : 0);
    const char *first = text + strspn(text, BLANKS);

    if (*first == '{')
        return strchr(":,[", last_sign(object)) ? text : NULL;
    return strchr("\"}],", *first) || !first[strspn(first, BLANKS "[]{,.+-0123456789eEnul")] ? text
                                                                                             : NULL;
}

static bool read_line(void *state, const char *line, struct findings *findings)
{
    struct object_text *object = state;
    const char *rest = object->depth > 0 ? continuation(object, line) : NULL;
    bool is_ours = strstr(line, "[cudnn_frontend]");

    /* Any other line is the program's own, unless it starts an object in place of this one. */
    if (!rest && (rest = find_object(line)))
        end_object(object, findings);
    while (rest) {
        if (object->depth == 0) {
            object->line = findings->line;
            snprintf(object->prefix, sizeof object->prefix, "%.*s", (int)(rest - line), line);
        }
        rest = append_text(object, rest);
        is_ours |= is_graph(object);
        if (object->depth == 0)
            end_object(object, findings);
        rest = find_object(rest);
    }
    return is_ours;
}

const struct format frontend_format = {
    .name = "cudnn-frontend",
    .hint = "cudnn-frontend logs only the graphs of its Graph class; cuDNN's own log has all",
    .read = read_line,
    .state_bytes = sizeof(struct object_text),
    .finish = end_object,
};
