/* The log never gives the address of the descriptor that a call is for, but prints all that it
 * holds. So a thread is taken to fill one descriptor of a type at a time, and a link is found as
 * the part that is new when its owner is next printed. */
#include "client/formats/cudnn_replay.h"

#include <float.h>

#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_ports.h"
#include "proto/types/words.h"

#define MAX_DRAFTS 4096
#define MAX_FINISHED 8192
#define MAX_PORTS 64
#define LOGGED_DIGITS 6

#define TENSOR "CUDNN_BACKEND_TENSOR_DESCRIPTOR"

#define CUT_SHORT "a record of the graph was cut short"
#define MISSING "the log lacks the calls that made this graph"
#define TANGLED "the program fills several descriptors of a type at once, which the log mixes up"

struct made {
    struct node *node;
    const char *flaw;
};

struct draft {
    struct made made;
    int type;
    bool has_displaced; /* one that was not finished */
    struct {
        int32_t name;
        int64_t count; /* 0 unless a link is yet to be found */
        uint64_t type; /* of what it links to, or 0 for a list of operations */
        size_t old_count;
        uint64_t old_ports[MAX_PORTS];
    } link;
};

/* A draft starts with one too. */
static void release(void *made)
{
    node_release(((struct made *)made)->node);
    free(made);
}

struct replay replay_new(void)
{
    return (struct replay){{MAX_DRAFTS, release, NULL}, {MAX_FINISHED, release, NULL}};
}

void replay_free(struct replay *replay)
{
    recent_free(&replay->drafts);
    recent_free(&replay->finished);
}

static void restart(struct draft *draft)
{
    draft->made = (struct made){must(node_new(draft->type)), NULL};
    draft->link.count = 0;
}

static void spoil(struct draft *draft, const char *flaw)
{
    if (!draft->made.flaw)
        draft->made.flaw = flaw;
}

void replay_create(struct replay *replay, const struct record *record)
{
    const struct field *field = field_find(record->fields, "descriptorType");
    char name[128];
    int64_t type;

    if (!field_number(field, &type) || !captured_describes_graph(type) ||
        sscanf(field->value, "%127s", name) != 1)
        return;
    uint64_t key = recent_key(name, record->thread);
    struct draft *draft = recent_get(&replay->drafts, key);
    if (!draft) {
        draft = NEW(struct draft);
        recent_put(&replay->drafts, key, draft);
    }
    draft->has_displaced = node_next(draft->made.node, NULL);
    node_release(draft->made.node);
    draft->type = (int)type;
    restart(draft);
}

/* A tensor that is not set yet is printed too. */
static bool is_part(const struct field *field)
{
    int64_t uid = 0;

    if (field_is(field, TENSOR))
        field_number(field_find(field, "uid"), &uid);
    return uid != -1 && strncmp(field->type, "CUDNN_BACKEND_", strlen("CUDNN_BACKEND_")) == 0;
}

static uint64_t key_of_port(const struct field *part)
{
    return recent_key(part->name, 0);
}

static bool is_linked_now(const struct draft *draft, const struct field *part)
{
    if (!is_part(part) || (draft->link.type && recent_key(part->type, 0) != draft->link.type))
        return false;
    for (size_t i = 0; i < draft->link.old_count; i++)
        if (draft->link.old_ports[i] == key_of_port(part))
            return false;
    return true;
}

static void await_link(struct draft *draft, const struct field *call, int32_t name, int64_t count)
{
    const struct field *printed = field_find(call, "descriptor");
    const struct field *first = field_find(call, "[0]");

    draft->link.name = name;
    draft->link.count = count;
    draft->link.type =
        first && name != CUDNN_ATTR_OPERATIONGRAPH_OPS ? recent_key(first->type, 0) : 0;
    draft->link.old_count = 0;
    for (const struct field *each = NULL; (each = field_next(printed, each));)
        if (field_is(each, TENSOR) && is_part(each) && draft->link.old_count < MAX_PORTS)
            draft->link.old_ports[draft->link.old_count++] = key_of_port(each);
}

static struct node *find_part(const struct replay *replay, uint64_t process, struct draft *draft,
                              const struct field *part)
{
    const struct made *made = recent_get(&replay->finished, field_key(part) ^ process);

    spoil(draft, made ? made->flaw : MISSING);
    return made ? made->node : NULL;
}

static void set(struct draft *draft, int32_t name, int32_t type, int64_t count,
                const union node_value *values)
{
    if (!draft->made.flaw && !node_set(&draft->made.node, name, type, count, values))
        must(NULL);
}

static void find_link(const struct replay *replay, uint64_t process, struct draft *draft,
                      const struct field *printed)
{
    union node_value values[CAPTURED_MAX_VALUES];
    int64_t count = 0;

    for (const struct field *part = NULL; (part = field_next(printed, part));)
        if (is_linked_now(draft, part) && count < CAPTURED_MAX_VALUES)
            values[count++].part = find_part(replay, process, draft, part);
    if (count != draft->link.count)
        spoil(draft, count < draft->link.count ? REPLAY_UNPRINTED : TANGLED);
    set(draft, draft->link.name, CAPTURED_LINK, count, values);
}

/* Which of these are printed depends on the mode, which may be set last. */
static void link_pointwise(const struct replay *replay, uint64_t process, struct draft *draft,
                           const struct field *printed)
{
    static const struct spelling ports[] = {
        {"pwDesc", CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR},
        {"xDesc", CUDNN_ATTR_OPERATION_POINTWISE_XDESC},
        {"bDesc", CUDNN_ATTR_OPERATION_POINTWISE_BDESC},
        {"tDesc", CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
        {"yDesc", CUDNN_ATTR_OPERATION_POINTWISE_YDESC},
        {"dxDesc", CUDNN_ATTR_OPERATION_POINTWISE_DXDESC},
        {"dyDesc", CUDNN_ATTR_OPERATION_POINTWISE_DYDESC},
    };

    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        const struct field *part = field_find(printed, ports[i].name);
        if (part && is_part(part))
            set(draft, ports[i].value, CAPTURED_LINK, 1,
                &(union node_value){.part = find_part(replay, process, draft, part)});
    }
}

/* The draft that the record prints, with any link found. NULL if there is none. */
static struct draft *draft_of(const struct replay *replay, const struct record *record,
                              const struct field *printed)
{
    struct draft *draft =
        printed ? recent_get(&replay->drafts, recent_key(printed->type, record->thread)) : NULL;

    if (draft && draft->link.count > 0) {
        find_link(replay, record->process, draft, printed);
        draft->link.count = 0;
    }
    return draft;
}

/* False if the log may have rounded it. A ReLU's upper clip is the largest number of a type. */
static bool read_real(const char *text, int64_t type, int64_t *bits)
{
    char shorter[32];
    double wide = strcmp(text, "3.40282e+38") == 0    ? FLT_MAX
                  : strcmp(text, "1.79769e+308") == 0 ? DBL_MAX
                                                      : strtod(text, NULL);
    float narrow = (float)wide;
    int32_t narrow_bits;

    memcpy(bits, &wide, sizeof wide);
    memcpy(&narrow_bits, &narrow, sizeof narrow);
    if (type == CAPTURED_FLOAT)
        *bits = narrow_bits;
    snprintf(shorter, sizeof shorter, "%.*g", LOGGED_DIGITS - 1, wide);
    return wide == FLT_MAX || wide == DBL_MAX || strtod(shorter, NULL) == wide;
}

/* Returns the flaw, if there is one. A fraction is two values. */
static const char *read_value(const struct field *field, int64_t type, union node_value *values)
{
    if (!field || !*field->value)
        return CUT_SHORT;
    if (type == CAPTURED_FLOAT || type == CAPTURED_DOUBLE)
        return read_real(field->value, type, &values->number)
                   ? NULL
                   : "the log rounds a constant of the graph; pretune run --record keeps it";
    if (type == CAPTURED_FRACTION && strchr(field->value, ':')) {
        values[0].number = strtoll(strchr(field->value, ':') + 1, NULL, 10);
        values[1].number = strtoll(strrchr(field->value, ':') + 1, NULL, 10);
        return NULL;
    }
    return field_number(field, &values->number) ? NULL : "the log has no number for an attribute";
}

static void set_values(struct draft *draft, const struct field *call, int32_t name, int64_t type,
                       int64_t count)
{
    union node_value values[2 * CAPTURED_MAX_VALUES] = {0};
    const struct field *field = field_find(call, "elementCount");
    int64_t width = type == CAPTURED_FRACTION ? 2 : 1;

    for (int64_t i = 0; i < count && !draft->made.flaw; i++) {
        field = field_next(call, field);
        spoil(draft, read_value(field, type, &values[i * width]));
    }
    set(draft, name, (int32_t)type, count * width, values);
}

void replay_set(struct replay *replay, const struct record *record)
{
    const struct field *call = record->fields;
    struct draft *draft = draft_of(replay, record, field_find(call, "descriptor"));
    int64_t name;
    int64_t type;
    int64_t count;

    if (!draft || draft->made.flaw)
        return;
    if (!field_number(field_find(call, "attributeName"), &name) ||
        !field_number(field_find(call, "attributeType"), &type) ||
        !field_number(field_find(call, "elementCount"), &count))
        spoil(draft, CUT_SHORT);
    else if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE || count == 0)
        return;
    else if (captured_value_bytes(type) == 0 || count < 0 || count > CAPTURED_MAX_VALUES)
        spoil(draft, "the graph has an attribute that is a pointer or of an unknown type");
    else if (node_find(draft->made.node, (int32_t)name))
        spoil(draft, TANGLED);
    else if (type != CAPTURED_LINK)
        set_values(draft, call, (int32_t)name, type, count);
    else if (draft->type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        await_link(draft, call, (int32_t)name, count);
}

static void keep(struct replay *replay, uint64_t key, struct made made)
{
    struct made *kept = NEW(struct made);

    *kept = (struct made){node_hold(made.node), made.flaw};
    recent_put(&replay->finished, key, kept);
}

struct node *replay_finalize(struct replay *replay, const struct record *record,
                             struct error *error)
{
    const struct field *printed = field_find(record->fields, "descriptor");
    const struct field *uid = field_find(printed, "uid");
    struct draft *draft = draft_of(replay, record, printed);

    if (!draft) {
        error_set(error, STATUS_UNSUPPORTED, "%s", record->thread ? MISSING : CUT_SHORT);
        return NULL;
    }
    if (draft->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        link_pointwise(replay, record->process, draft, printed);
    if (!node_next(draft->made.node, NULL))
        spoil(draft, TANGLED);
    struct made made = draft->made;
    restart(draft);
    spoil(draft, draft->has_displaced ? TANGLED : NULL);
    keep(replay, field_key(printed) ^ record->process, made);
    if (uid)
        keep(replay, recent_key(uid->value, record->thread), made);
    if (!made.flaw)
        return made.node;
    error_set(error, STATUS_UNSUPPORTED, "%s", made.flaw);
    node_release(made.node);
    return NULL;
}

struct node *replay_tensor(const struct replay *replay, uint64_t thread, const char *uid)
{
    const struct made *made = recent_get(&replay->finished, recent_key(uid, thread));

    return made && !made->flaw ? made->node : NULL;
}
