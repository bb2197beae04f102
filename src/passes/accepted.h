// The passes of TVM's that have nothing to do here. Their names are accepted, so that a pipeline
// that lists them runs.
#ifndef RELAXC_PASSES_ACCEPTED_H
#define RELAXC_PASSES_ACCEPTED_H

#include "passes/pass.h"

const Pass *accepted_pass(int index);  // NULL past the last

#endif
