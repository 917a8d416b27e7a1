#include "client/cli/doctor/diagnosis.h"

#include <stdarg.h>

#include "proto/base/clock.h"

/* The text goes through error_set(), which makes it printable. */
__attribute__((format(printf, 2, 0))) static void
write_sentence(struct error *sentence, const char *format, va_list arguments)
{
    vsnprintf(sentence->message, sizeof sentence->message, format, arguments);
    error_set(sentence, STATUS_OK, "%s", sentence->message);
}

void diagnosis_add(struct diagnosis *state, enum result result, const char *format, ...)
{
    struct finding finding = {.check = state->check, .result = result};
    va_list arguments;

    va_start(arguments, format);
    write_sentence(&finding.what, format, arguments);
    va_end(arguments);
    if (state->finding_count < COUNT_OF(state->findings))
        state->findings[state->finding_count++] = finding;
}

void diagnosis_add_fix(struct diagnosis *state, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_sentence(&state->findings[state->finding_count - 1].fix, format, arguments);
    va_end(arguments);
}

void diagnosis_reset_deadline(struct diagnosis *state)
{
    state->deadline_ms = clock_ms() + state->timeout_ms;
}
