#include "daemon/worker/families/cudnn_reasons.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"

#define ENGINE_MARK "\"engineId\":"
#define REASON_MARK "Reason: "
#define MAX_REASON_BYTES 160

static void add(struct cudnn_reasons *reasons, long engine, const char *reason)
{
    size_t length = strlen(reasons->text);
    struct text text = text_on(reasons->text + length, sizeof reasons->text - length);
    char item[32];

    snprintf(item, sizeof item, "engine %ld: ", engine);
    if (engine >= 0 && !strstr(reasons->text, item))
        text_add(&text, "%s%s%.*s", length ? "; " : "", item, MAX_REASON_BYTES, reason);
}

/* A message is lines that end with NUL, and then an empty one. Each engine's line is followed by
 * its reasons, the innermost first. */
static void on_message(cudnnSeverity_t severity, void *reasons, const cudnnDebug_t *debug,
                       const char *line)
{
    long engine = -1;

    (void)severity;
    (void)debug;
    for (; *line; line += strlen(line) + 1) {
        const char *named = strstr(line, ENGINE_MARK);
        const char *reason = strstr(line, REASON_MARK);
        if (named)
            engine = strtol(named + strlen(ENGINE_MARK), NULL, 10);
        else if (reason)
            add(reasons, engine, reason + strlen(REASON_MARK));
    }
}

void cudnn_reasons_begin(const struct vendor *vendor, struct cudnn_reasons *reasons)
{
    *reasons = (struct cudnn_reasons){0};
    vendor->cudnnGetCallback(&reasons->logged_mask, &reasons->logged_context, &reasons->logger);
    vendor->cudnnSetCallback(CUDNN_SEV_ERROR_EN | CUDNN_SEV_WARNING_EN, reasons, on_message);
}

void cudnn_reasons_end(const struct vendor *vendor, const struct cudnn_reasons *reasons)
{
    vendor->cudnnSetCallback(reasons->logged_mask, reasons->logged_context, reasons->logger);
}
