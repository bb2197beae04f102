// How far a layer that a pass has rounded is from the float32 layer, for --print-drift.
#ifndef RELAXC_PASSES_QUANTIZE_DRIFT_H
#define RELAXC_PASSES_QUANTIZE_DRIFT_H

#include "passes/pass.h"

// For a BindingHook that replaces the value `exact` by `rounded`, and may return what this gives.
// Computes both, and prints "drift 0.0042 at PLACE": the RMS of their difference over that of
// `exact`. `relaxc verify` reads those lines.
Ref emit_with_drift(Builder *b, Ref exact, Ref rounded);

#endif
