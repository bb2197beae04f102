// Which inputs of a function are dead once a kernel has read them, so that its output may replace
// them.
#ifndef RELAXC_ANALYSIS_DONATION_H
#define RELAXC_ANALYSIS_DONATION_H

#include "analysis/flow.h"

// Adds to a set the variable of each call_tir that is part of the result, and whose kernel may
// overwrite an input of the function that nothing needs afterwards.
void find_replaced_inputs(Mod *m, Ref func, Map *replaced);

#endif
