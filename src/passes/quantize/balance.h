// Factors for the inputs of products that even out their weights before those are rounded.
#ifndef RELAXC_PASSES_QUANTIZE_BALANCE_H
#define RELAXC_PASSES_QUANTIZE_BALANCE_H

#include "analysis/flow.h"

enum { MOST_BALANCE = 8 };  // no factor, nor its inverse, is larger

typedef struct {
  Ctx *c;
  Map values;   // variable -> its value
  Map weights;  // data -> the list of the constant matrices that multiply it
  Map tables;   // the set of the matrices in which rows are looked up
  Map factors;  // data -> what input_factors() gives
} Balancer;

Balancer begin_balancing(Ctx *c, Ref func);
// A constant with a factor for each position of the data's last axis. All products of the data
// share it, so that they can still merge. NONE if one's weight is also a table, which is stored
// once.
Ref input_factors(Balancer *s, Ref data);

#endif
