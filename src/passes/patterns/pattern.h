// Patterns over Relax values, and the matcher.
#ifndef RELAXC_PASSES_PATTERNS_PATTERN_H
#define RELAXC_PASSES_PATTERNS_PATTERN_H

#include "analysis/flow.h"

// Columns: kind; its name in a table; the fewest and the most parts (-1: any); what `detail` is.
// clang-format off
#define PATTERN_KINDS(X)                                                                          \
  X(ANYTHING, "anything", 0, 0, OR_NONE)                                                          \
  X(THIS_VALUE, "equal", 0, 0, VALUE)                                                             \
  X(A_CONSTANT, "constant", 0, 0, OR_NONE)                                                        \
  X(A_SHAPE, "shape", 0, 0, A(SHAPE))                                                             \
  /* A name, or "" for any. */                                                                    \
  X(A_VARIABLE, "variable", 0, 0, A(STR))                                                         \
  X(A_LOCAL, "dataflow_variable", 0, 0, A(STR))                                                   \
  X(A_GLOBAL, "global", 0, 0, A(STR))                                                             \
  X(AN_EXTERN, "extern", 0, 0, A(STR))                                                            \
  /* The callee, then the operands. `detail` says whether more may follow. */                     \
  X(A_CALL, "call", 1, -1, A(INT))                                                                \
  X(A_TUPLE, "tuple", 0, -1, OR_NONE)                                                             \
  X(A_SET, "unordered_tuple", 0, -1, OR_NONE)                                                     \
  X(AN_ITEM, "item", 1, 1, A(INT)) /* the field, or -1 for any */                                 \
  X(A_FUNCTION, "function", 1, -1, OR_NONE) /* the parameters, then the result */                 \
  X(EITHER, "or", 2, 2, OR_NONE)                                                                  \
  X(BOTH, "and", 2, 2, OR_NONE)                                                                   \
  X(NEITHER, "not", 1, 1, OR_NONE)                                                                \
  /* A symbol in these may stand for any dimension, but for the same one throughout a match. */   \
  X(WITH_TYPE, "has_type", 1, 1, TYPE | SCALAR)                                                   \
  X(WITH_DTYPE, "has_dtype", 1, 1, A(DTYPE))                                                      \
  X(WITH_RANK, "has_rank", 1, 1, A(INT))                                                          \
  X(WITH_SHAPE, "has_shape", 1, 1, A(SHAPE))                                                      \
  X(WITH_ATTRS, "has_attributes", 1, 1, A(DICT))
// clang-format on
#define AS_PATTERN_KIND(kind, ...) kind,
typedef enum { PATTERN_KINDS(AS_PATTERN_KIND) N_PATTERN_KINDS } PatternKind;

// A part that is used in several places must match the same value in all of them.
typedef struct {
  PatternKind kind;
  Ref detail;
  Positions parts;  // earlier ones of the same pattern
} PatternPart;
typedef struct {
  VEC(PatternPart) parts;  // the last is the root
  // In text, a call's parts line up with all of its parameters, and an attribute's lone value also
  // stands for a list of them.
  bool is_text;
} Pattern;

// The language of docs/reference/offload.md. `name` stands for the file in messages.
const Pattern *parse_pattern(Ctx *c, const char *name, const char *text);
// A list with a row [kind's name, [part, ...], detail] for each part.
const Pattern *read_pattern_table(Ctx *c, Ref rows);

// ---- Matching (match.c). ----

typedef struct Matcher Matcher;
struct Matcher {
  Mod *m;
  const Pattern *pattern;
  Map values;  // variable -> its value, for those that a match may look into
  Map locals;  // the set of the variables that end with their dataflow block
  bool skips_aliases;
  // Judges a finished match; a refusal makes the search go on. It may be NULL.
  bool (*accepts)(const Matcher *s);
  void *arg;
  // The match: each part's value or NULL, and the variables that it has looked into.
  Ref *matched;
  Refs opened;
  int steps;
};

// Lets matches look into this binding.
void offer_binding(Matcher *s, Ref binding);
bool match_part(Matcher *s, int part, Ref value);
// Matches the fields of the root, a tuple, against different items of the list `values`. The first
// field takes the one at `first`.
bool match_fields(Matcher *s, Ref values, int first);
// For each part, None or what it has matched: the value where the match has looked into a variable.
Ref describe_match(const Matcher *s);
// A call's operands as TVM counts them.
Ref operands_of(Ctx *c, Ref call);

// ---- Matching a graph (match_graph.c). ----

// Gives different variables to the parts that `uses` names. A use is [part, the part that uses it,
// the operand's position or -1, whether nothing else may use it]. Each list of `same_shapes` names
// parts whose shapes must be equal. The search starts at the `start`th variable of the bindings.
// Gives [the start of the next search, [None or a variable for each part]], or NULL.
Ref match_graph(Matcher *s, Ref bindings, Ref uses, Ref same_shapes, int64_t start);

// ---- Replacing (replace.c). ----

// Gives variables of the function `name` new values, and tidies it. A replacement is [variable,
// value] or [list of variables, tuple]. A value may be nested, and if it is a call of a literal
// function, that is inlined.
void replace_values(Mod *m, Ref name, Ref replacements);

#endif
