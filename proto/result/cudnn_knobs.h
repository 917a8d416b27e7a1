/* cuDNN's knob types. A name is that of the cudnnBackendKnobType_t, in lower case and without its
 * prefix. A type that is newer than this table is named by its number. */
#pragma once

#include "proto/result/knobs.h"

void cudnn_knob_write_name(unsigned number, char *name, size_t size);

/* An unknown name gives a number that cuDNN refuses. */
unsigned cudnn_knob_number(const char *name);

/* For an unknown number, its name is NULL. */
const struct knob_kind *cudnn_knob_kind(unsigned number);
