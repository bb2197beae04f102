// Patterns over bindings, written as Python expressions. docs/offload.md describes the language.
#ifndef RELAXC_PASSES_OFFLOAD_PATTERN_H
#define RELAXC_PASSES_OFFLOAD_PATTERN_H

#include "analysis/flow.h"

typedef struct Pattern Pattern;

// `name` stands for the file in messages.
const Pattern *parse_pattern(Ctx *c, const char *name, const char *text);

// Whether the binding at `root` ends an instance of the pattern whose other bindings nothing else
// uses. Those may only be bindings of the root's `stretch` whose `group` is negative. If so, gives
// their positions, the root's among them, in `members`.
bool match_pattern(Ctx *c, const Pattern *pattern, const Flow *flow, int root, const int *stretch,
                   const int *group, Positions *members);

#endif
