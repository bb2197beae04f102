// What statements of any form touch. Nests are the tidy case; this serves all others, such as loops
// that someone has split, fused and shared by hand.
#ifndef RELAXC_ANALYSIS_SURVEY_H
#define RELAXC_ANALYSIS_SURVEY_H

#include "analysis/nest.h"

// Accesses in terms of counters, one for each loop, which are int64 and start at 0. A value that
// comes from data is a new variable, of which nothing is known.
typedef struct {
  Ref counters, extents;
  Ref accesses, guards;  // loads, and for each the list of what the blocks around it require
  Ref turn;              // the value of the loop variable that was asked about
  Ref varying;           // the counters and those new variables
} Survey;

typedef enum { READS = 1, WRITES = 2, READS_AND_WRITES = 3 } Uses;
// `scope` is a statement or a list of them. `var` may be NONE.
Survey survey_buffer(Ctx *c, Ref scope, Ref buffer, Uses uses, Ref var);
// Undoes splitting and fusing. The same accesses are then made, but not in the same order.
void untangle(Ctx *c, Survey *s);

// Along each dimension, a range that holds all that `scope` touches. It may reach outside the
// buffer.
typedef struct {
  Ref starts, extents;
} Box;
Box touched_box(Ctx *c, Facts *outside, Ref scope, Ref buffer, Uses uses);

// How a list of loops, outermost first, runs the block within them.
typedef struct {
  bool once;          // no point of its axes is visited twice
  bool whole_sums;    // ... and with each point, all that differ from it only in the reduction
  bool whole_domain;  // ... and every point
} Visits;
Visits count_visits(Ctx *c, Ref loops, Ref block);

// The same test with its indices compared as int64.
Ref widen_tests(Ctx *c, Ref cond);

#endif
