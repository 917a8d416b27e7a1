#include "client/cli/commands/import_match.h"

#include <stdio.h>

#include "client/cli/daemon/daemon_control.h"
#include "proto/wire/message.h"

#define SHOWN_ENVIRONMENTS 8

struct node {
    const pretune_client *client;
    const Pretune__DaemonStatus *status;
    const Pretune__LibraryListing *listing;
};

static bool has_gpu(const struct node *node, const Pretune__Environment *wanted)
{
    for (size_t i = 0; i < node->status->n_gpus; i++) {
        const Pretune__Environment *model = node->status->gpus[i]->model;
        if (model && strcmp(model->gpu, wanted->gpu) == 0 && model->sm_count == wanted->sm_count &&
            model->compute_capability == wanted->compute_capability &&
            model->profile == wanted->profile)
            return true;
    }
    return node->status->n_gpus == 0;
}

/* The cuDNN and the cuBLASLt may come from different sets, as they may in a program. */
static bool has_libraries(const struct node *node, const Pretune__Environment *wanted)
{
    const struct library_set *own = &node->client->libraries;
    bool has_cudnn = strcmp(own->cudnn_id, wanted->cudnn_id) == 0;
    bool has_cublaslt = strcmp(own->cublaslt_id, wanted->cublaslt_id) == 0;

    for (size_t i = 0; i < node->listing->n_items; i++) {
        const Pretune__LibrarySet *set = node->listing->items[i]->set;
        has_cudnn |= set && strcmp(set->cudnn_id, wanted->cudnn_id) == 0;
        has_cublaslt |= set && strcmp(set->cublaslt_id, wanted->cublaslt_id) == 0;
    }
    return has_cudnn && has_cublaslt;
}

static void print_mismatch(const struct node *node, const Pretune__Environment *wanted)
{
    fprintf(stderr, "  %s%s with cuDNN %s (%.8s) and cuBLASLt %s (%.8s): ", wanted->gpu,
            wanted->profile ? " (profile)" : "", wanted->cudnn_version, wanted->cudnn_id,
            wanted->cublaslt_version, wanted->cublaslt_id);
    if (!has_gpu(node, wanted))
        fputs("the daemon has no such GPU; see pretune status\n", stderr);
    else
        fputs("neither the daemon nor this shell has these builds, so only a program that brings "
              "them gets hits; see pretune libs\n",
              stderr);
}

static void warn_unless_matched(const struct node *node, const Pretune__Imported *imported)
{
    for (size_t i = 0; i < imported->n_environments; i++)
        if (has_gpu(node, imported->environments[i]) &&
            has_libraries(node, imported->environments[i]))
            return;
    fputs("pretune: warning: none of these results matches this node. They are for:\n", stderr);
    for (size_t i = 0; i < imported->n_environments && i < SHOWN_ENVIRONMENTS; i++)
        print_mismatch(node, imported->environments[i]);
    if (imported->n_environments > SHOWN_ENVIRONMENTS)
        fputs("  and others, which pretune list shows\n", stderr);
}

void import_match_warn(pretune_client *client, const Pretune__Imported *imported)
{
    Pretune__LibrariesRequest body = PRETUNE__LIBRARIES_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error ignored;

    if (imported->n_environments == 0)
        return;
    request.body_case = PRETUNE__REQUEST__BODY_LIBRARIES;
    request.libraries = &body;
    Pretune__Response *listed =
        client_call(client, &request, PRETUNE__RESPONSE__BODY_LIBRARIES, &ignored);
    Pretune__Response *described = daemon_control_status(client, true, &ignored);
    if (listed && described)
        warn_unless_matched(&(struct node){client, described->daemon, listed->libraries}, imported);
    message_free(listed);
    message_free(described);
}
