#include "proto/problem/attention_match.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/cudnn/attention_read.h"
#include "proto/cudnn/cudnn_ports.h"

#define FORWARD_PRODUCTS 2

/* ---- Pairing our steps with the program's ---- */

/* partners[i] is the index of their tensor that stands for our tensor i, or NO_STEP_TENSOR. */
struct pairing {
    const struct steps *ours;
    const struct steps *theirs;
    int8_t partners[MAX_STEP_TENSORS];
    uint64_t taken; /* a bit for each of their tensors that has a partner */
};

static_assert(MAX_STEP_TENSORS <= 64, "the tensors that are taken are the bits of a uint64_t");

static bool pair_tensors(struct pairing *pairing, int ours, int theirs)
{
    if (ours == NO_STEP_TENSOR || theirs == NO_STEP_TENSOR)
        return ours == theirs;
    if (pairing->partners[ours] != NO_STEP_TENSOR)
        return pairing->partners[ours] == theirs;
    if (pairing->taken >> theirs & 1)
        return false;
    pairing->partners[ours] = (int8_t)theirs;
    pairing->taken |= UINT64_C(1) << theirs;
    return true;
}

/* Pairs each of our steps, from `first` on, with one of theirs. No two of ours have one result, so
 * none of theirs is used twice. Nearly every step has an operand that is already paired, which
 * leaves few to try. */
static bool pair_steps(struct pairing *pairing, int first) /* NOLINT(misc-no-recursion) */
{
    for (int i = 0; first < pairing->ours->count && i < pairing->theirs->count; i++) {
        const struct step *ours = &pairing->ours->items[first];
        const struct step *theirs = &pairing->theirs->items[i];
        if (ours->kind != theirs->kind)
            continue;
        struct pairing tried = *pairing;
        bool fits = true;
        for (int port = 0; fits && port < MAX_STEP_PORTS; port++)
            fits = pair_tensors(&tried, ours->tensors[port], theirs->tensors[port]);
        if (fits && pair_steps(&tried, first + 1)) {
            *pairing = tried;
            return true;
        }
    }
    return first == pairing->ours->count;
}

/* A guess at the program's problem, and how its steps pair with the program's. */
struct guess {
    struct problem problem;
    struct steps steps;
    struct pairing pairing;
};

/* Says whether the line's steps are connected as the program's are, whatever their tensors' sizes
 * and types. */
static bool try_line(const char *line, const struct steps *theirs, struct guess *guess)
{
    if (!problem_parse(line, &guess->problem, &(struct error){0}))
        return false;
    attention_steps_expand(&guess->problem.exact, &guess->steps);
    guess->pairing = (struct pairing){&guess->steps, .theirs = theirs};
    memset(guess->pairing.partners, NO_STEP_TENSOR, sizeof guess->pairing.partners);
    return guess->steps.count == theirs->count && pair_steps(&guess->pairing, 0);
}

static const struct step_tensor *partner_of(const struct guess *guess, int tensor)
{
    return &guess->pairing.theirs->tensors[guess->pairing.partners[tensor]];
}

/* ---- Comparing the paired tensors ---- */

/* The strides of a reshaping's result say what it does. Those of any other virtual tensor mean
 * nothing, and cudnn-frontend copies them from any operand, even from a broadcast bias. */
static bool is_reshaped(const struct steps *steps, int tensor)
{
    for (int i = 0; i < steps->count; i++)
        if (steps->items[i].kind == STEP_RESHAPE && steps->items[i].tensors[0] == tensor)
            return true;
    return false;
}

static bool is_same_as_partner(const struct guess *guess, int tensor)
{
    const struct step_tensor *ours = &guess->steps.tensors[tensor];
    const struct step_tensor *theirs = partner_of(guess, tensor);
    bool has_strides = !ours->is_virtual || is_reshaped(&guess->steps, tensor);

    for (int d = 0; d < ATTENTION_RANK; d++)
        if (ours->dims[d] != theirs->dims[d] ||
            (has_strides && ours->dims[d] > 1 && ours->strides[d] != theirs->strides[d]))
            return false;
    return ours->dtype == theirs->dtype && ours->is_virtual == theirs->is_virtual &&
           ours->by_value == theirs->by_value && (ours->is_virtual || ours->uid == theirs->uid);
}

static bool is_same_graph(const struct guess *guess)
{
    for (int i = 0; i < guess->steps.tensor_count; i++)
        if (!is_same_as_partner(guess, i))
            return false;
    return guess->steps.keep == guess->pairing.theirs->keep;
}

/* ---- Guessing the words ---- */

/* What the number of steps of each kind says of a graph. */
struct outline {
    bool is_backward;
    bool is_causal;
    bool is_grouped;
    bool has_bias;
    bool has_dbias;
    float dropout;
    enum attention_form form;
};

/* Several probabilities of dropout may give one `keep`. This returns the one with the fewest
 * digits, or 0 if there is none. */
static float dropout_of(double keep, bool is_backward)
{
    double unit = 1;

    for (int digits = 1; keep > 0 && keep < 1 && digits <= DBL_DIG; digits++) {
        unit *= 10;
        float dropout = (float)(round((1 - keep) * unit) / unit);
        if (attention_steps_keep(dropout, is_backward) == keep)
            return dropout;
    }
    return 0;
}

/* The forward pass has an addition for its statistics. The gradient has a sum for its rows, one for
 * dbias, and two if heads share their keys. */
static struct outline outline_of(const struct steps *steps)
{
    bool is_backward = attention_steps_count(steps, STEP_MATMUL) > FORWARD_PRODUCTS;
    int more_sums = is_backward ? attention_steps_count(steps, STEP_SUM) - 1 : 0;
    struct outline outline = {
        .is_backward = is_backward,
        .is_causal = attention_steps_count(steps, STEP_SELECT) > 0,
        .is_grouped = more_sums >= 2,
        .has_bias = attention_steps_count(steps, STEP_ADD) > !is_backward,
        .has_dbias = more_sums == 1 || more_sums == 3,
        .dropout = dropout_of(steps->keep, is_backward),
    };

    if (is_backward)
        outline.form =
            attention_steps_count(steps, STEP_IDENTITY) ? FORM_ACCUMULATING : FORM_DIRECT;
    else
        outline.form = attention_steps_count(steps, STEP_ATTENTION) ? FORM_SINGLE : FORM_COMPOSITE;
    return outline;
}

/* Starts a line with the words that need no tensor of the program's. */
static struct text begin_line(const struct outline *outline, struct problem_text *line)
{
    struct text text = text_on(line->text, sizeof line->text);

    text_add(&text, "attention_%s form=%s", outline->is_backward ? "backward" : "forward",
             spelling_of(attention_forms, (int)outline->form));
    if (outline->is_causal)
        words_write_flag(&text, "causal", true);
    if (outline->has_dbias)
        words_write_flag(&text, "dbias", true);
    if (outline->dropout > 0)
        words_write_real(&text, "dropout", outline->dropout);
    return text;
}

/* Writes a line with the outline's steps and any sizes. Pairing with it tells which of the
 * program's tensors has which role. */
static void write_sketch(const struct outline *outline, const struct steps *theirs,
                         struct problem_text *line)
{
    struct text text = begin_line(outline, line);

    text_add(&text, " q=1x2x1x8%s%s", outline->is_grouped ? " kv_heads=1" : "",
             outline->has_bias ? " bias=1x1x1x1" : "");
    if (outline->form == FORM_COMPOSITE ||
        (outline->form == FORM_SINGLE &&
         theirs->items[0].tensors[MAX_STEP_PORTS - 1] != NO_STEP_TENSOR))
        words_write_flag(&text, "stats", true);
}

/* Copies the program's tensor for the role, with its dimensions in the problem's order. Returns
 * false if it has no such tensor in memory. A sketch's length differs from its head size, so it
 * shows which tensors the steps have transposed. */
static bool find_role(const struct guess *sketch, enum attention_role role,
                      struct step_tensor *tensor)
{
    const struct graph *graph = &sketch->problem.exact;
    int index = attention_index(graph, role);

    if (index < 0)
        return false;
    const struct step_tensor *theirs = partner_of(sketch, index);
    bool is_swapped = sketch->steps.tensors[index].dims[3] != graph->tensors[index].dims[3];
    *tensor = *theirs;
    for (int d = 2; is_swapped && d < ATTENTION_RANK; d++) {
        tensor->dims[d] = theirs->dims[5 - d];
        tensor->strides[d] = theirs->strides[5 - d];
    }
    return !tensor->is_virtual;
}

static void write_four(struct text *text, const char *name, const int64_t *values)
{
    text_add(text, " %s=", name);
    text_add_numbers(text, values, ATTENTION_RANK, ',');
}

/* A type that attention cannot have is left out, and the comparison then finds the difference. */
static void write_dtype(struct text *text, const char *name, const struct step_tensor *tensor)
{
    enum dtype dtype;

    if (cudnn_read_dtype(tensor->dtype, DTYPES_UP_TO_F32, &dtype))
        text_add(text, " %s=%s", name, dtypes[dtype].name);
}

static void write_tensor(enum attention_role role, const struct step_tensor *tensor,
                         bool is_backward, struct text *text)
{
    const struct attention_role_names *names = &attention_role_names[role];

    if (role == ATTENTION_Q || role == ATTENTION_BIAS) {
        write_four(text, names->tensor, tensor->dims);
        write_dtype(text, role == ATTENTION_Q ? "dtype" : "bias_dtype", tensor);
    }
    if (role == ATTENTION_V)
        text_add(text, " kv_heads=%" PRId64 " kv_length=%" PRId64 " v_size=%" PRId64,
                 tensor->dims[1], tensor->dims[2], tensor->dims[3]);
    if (role == ATTENTION_STATS && !is_backward)
        words_write_flag(text, "stats", true);
    if (role == ATTENTION_SEED && tensor->by_value)
        text_add(text, " seed=host");
    if (names->strides)
        write_four(text, names->strides, tensor->strides);
}

static void write_whole(const struct outline *outline, const struct guess *sketch,
                        struct problem_text *line)
{
    struct text text = begin_line(outline, line);
    int64_t uids[ATTENTION_ROLE_COUNT];
    struct step_tensor tensor;
    int count = 0;

    for (enum attention_role role = ATTENTION_Q; role < ATTENTION_ROLE_COUNT; role++) {
        if (!find_role(sketch, role, &tensor))
            continue;
        write_tensor(role, &tensor, outline->is_backward, &text);
        uids[count++] = tensor.uid;
    }
    text_add(&text, " uids=");
    text_add_numbers(&text, uids, count, ',');
}

bool attention_match(const struct node *node, struct problem_text *line)
{
    struct steps theirs;
    struct guess guess;

    if (!attention_read(node, &theirs) || theirs.count == 0)
        return false;
    struct outline outline = outline_of(&theirs);
    write_sketch(&outline, &theirs, line);
    if (!try_line(line->text, &theirs, &guess))
        return false;
    write_whole(&outline, &guess, line);
    if (!try_line(line->text, &theirs, &guess) || !is_same_graph(&guess) ||
        graph_has_empty_tensor(&guess.problem.exact))
        return false;
    problem_format_exact(guess.problem.type, &guess.problem.exact, line);
    return true;
}
