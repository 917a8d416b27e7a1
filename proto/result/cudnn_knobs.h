/* This is the constant table of cuDNN's knob types. A knob's name is that of its
 * cudnnBackendKnobType_t, in lower case and without the prefix. A type that is newer than the table
 * is named by its number. */
#pragma once

#include "proto/result/knobs.h"

void cudnn_knob_write_name(unsigned number, char *name, size_t size);

/* Returns the type that has the name. For an unknown name it returns a number that cuDNN
 * refuses. */
unsigned cudnn_knob_number(const char *name);

/* Describes a type. For an unknown number, the description's name is NULL. */
const struct knob_kind *cudnn_knob_kind(unsigned number);
