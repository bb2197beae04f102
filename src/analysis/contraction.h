// Matrix products, in whatever nest they hide: convolutions, attention, einsum or a written loop.
#ifndef RELAXC_ANALYSIS_CONTRACTION_H
#define RELAXC_ANALYSIS_CONTRACTION_H

#include "analysis/nest.h"

enum { ROWS, COLUMNS };

// result[batch, row, column] = value(sum over the reduction of factor[ROWS] * factor[COLUMNS]).
// Lists hold the numbers of the nest's axes.
typedef struct {
  Ref factor[2];
  Ref axes[2];  // those that only the one factor has
  Ref batch;    // those that both have, or neither
  Ref reduced;
  int column;  // the axis along which the result is contiguous, if it is among axes[COLUMNS]; or -1
} Contraction;

// Whether the nest sums products of two different values, in any order that one likes.
bool is_sum_of_products(const Nest *nest);
Contraction contraction_of(Ctx *c, const Nest *sum_of_products);

// Turns sum(a * s * b / t) into sum(a * b) * s / t, where s and t are the same for all terms and a
// product is left. Like reordering a sum, this moves a float's last bits; it is exact for integers.
void factor_out_invariants(Ctx *c, Nest *nest);

// If `sum` adds up scaled results of `products`, each of which it reads once, makes it one nest
// that computes those as its parts. The caller sees to it that `products` may move there, and then
// go.
bool take_as_parts(Ctx *c, Nest *sum, const Nest *products);

Ref count_points(Ctx *c, const Nest *nest, Ref axes);

#endif
