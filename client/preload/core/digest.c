#include "client/preload/core/digest.h"

#include <stdlib.h>
#include <string.h>

#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "proto/base/clock.h"
#include "proto/wire/message.h"

#define COMMON_MISSES 8
#define FRESH_MS 30000

static void refresh(struct digest *digest, pretune_client *client,
                    const struct device_facts *device)
{
    Pretune__DigestRequest body = PRETUNE__DIGEST_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error ignored;

    digest->stale_at_ms = clock_ms() + FRESH_MS;
    body.gpu = (char *)device->name;
    request.body_case = PRETUNE__REQUEST__BODY_DIGEST;
    request.digest = &body;
    Pretune__Response *fresh =
        client_call(client, &request, PRETUNE__RESPONSE__BODY_DIGEST, &ignored);

    mutexes_lock(MUTEX_DIGESTS);
    Pretune__Response *old = digest->response;
    digest->response = fresh;
    memcpy(digest->gpu, device->name, sizeof digest->gpu);
    mutexes_unlock(MUTEX_DIGESTS);
    message_free(old);
}

bool digest_rules_out(struct digest *digest, pretune_client *client, const struct lookup *lookup)
{
    uint32_t hash = key_hash(lookup->key.canonical);

    /* Under --strict, an entry that is newer than the digest would be an error. */
    if (digest->misses < COMMON_MISSES || settings_get()->strict)
        return false;
    if (clock_ms() >= digest->stale_at_ms)
        refresh(digest, client, &lookup->device);

    mutexes_lock(MUTEX_DIGESTS);
    const Pretune__Digest *known = digest->response ? digest->response->digest : NULL;
    bool absent = known && known->complete && strcmp(digest->gpu, lookup->device.name) == 0 &&
                  !(known->n_hashes && bsearch(&hash, known->hashes, known->n_hashes, sizeof hash,
                                               key_compare_hashes));
    mutexes_unlock(MUTEX_DIGESTS);
    return absent;
}
