/* cuDNN's device profiles, which stand in for a GPU. */
#pragma once

#include "daemon/schedule/gpus/inventory.h"

/* The file holds a CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION. The device's JSON is never freed. */
bool profile_read(const char *path, struct device *device, struct error *error);
