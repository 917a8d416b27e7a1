#include "daemon/schedule/gpus/profile.h"

#include "daemon/base/json_file.h"
#include "proto/base/memory.h"

bool profile_read(const char *path, struct device *device, struct error *error)
{
    json_error_t flaw;
    json_t *profile = json_file_load(path, &flaw);
    json_int_t memory_bytes;
    const char *name;
    int version;
    int sm_count;

    if (!profile || json_unpack_ex(profile, &flaw, 0, "{ss si si sI}", "deviceName", &name,
                                   "deviceVer", &version, "multiProcessorCount", &sm_count,
                                   "totalGlobalMem", &memory_bytes) != 0) {
        json_decref(profile);
        return fail(error, STATUS_INVALID, "%s is not a cuDNN device profile: %s", path, flaw.text);
    }
    *device = (struct device){
        .uuid = "profile",
        .alias = "0",
        .compute_capability = (uint32_t)version / 10,
        .sm_count = (uint32_t)sm_count,
        .memory_bytes = (uint64_t)memory_bytes,
        .profile_json = must(json_dumps(profile, JSON_COMPACT)),
    };
    snprintf(device->name, sizeof device->name, "%s", name);
    json_decref(profile);
    return true;
}
