// The matcher. What is still to match is a list of goals, so that a late failure can revise any
// choice.
#include "passes/patterns/pattern.h"

enum { MOST_STEPS = 1000000 };

typedef struct Choice {
  int at;
  const struct Choice *earlier;
} Choice;

typedef struct Goal {
  int part;
  Ref value;
  const struct Goal *next;
  // If not NULL, the part's first fields have taken these children of `value`, and the goal is to
  // find others for the rest.
  const Choice *chosen;
} Goal;

static const PatternPart *part_at(const Matcher *s, int part) {
  return &s->pattern->parts.at[part];
}

void offer_binding(Matcher *s, Ref binding) {
  Ctx *c = s->m->c;
  if (binding->i == DATAFLOW_LOCAL) map_put(c, &s->locals, bound_var(binding), NONE);
  map_put(c, &s->values, bound_var(binding), bound_value(binding));
}

static Ref without_aliases(const Matcher *s, Ref e) {
  // Bindings that were made by hand may form a cycle.
  for (size_t left = s->skips_aliases ? s->values.n : 0; left && e->kind == K_VAR; left--) {
    Ref value = map_get(&s->values, e);
    if (!value || value->kind != K_VAR) break;
    e = value;
  }
  return e;
}

// The literal that a variable names; anything else comes back as it is.
static Ref literal_of(const Matcher *s, Ref e) {
  Ref value = s->skips_aliases ? map_get(&s->values, e) : NULL;
  return value && is_atom(value) ? value : e;
}

static Ref type_for(const Matcher *s, Ref e) {
  if (is_atom(e) || e->kind == K_FUNC) return type_of(s->m->c, e);
  Builder b = begin_function(s->m, NULL);
  return infer_here(&b, emit_nested(&b, e));
}

Ref operands_of(Ctx *c, Ref call) {
  if (!op_of(call)) return call->kid[CALL_ARGS];
  const Signature *signature = signature_of(c, op_of(call));
  Refs operands = {0};
  EACH (given, call->kid[CALL_ARGS]) {
    if (given_at >= signature->n || !is_operand(&signature->params[given_at])) continue;
    if (signature->params[given_at].variadic)
      push_all(c, &operands, given);
    else if (given != NONE)
      PUSH(c, &operands, given);
  }
  return list_of(c, &operands);
}

// ---- Conditions. ----

static bool is_same_value(Ctx *c, Ref a, Ref b) {
  const bool is_closed = !(a->flags & HAS_VAR) || a->kind == K_FUNC || a->kind == K_INDEX_MAP;
  return a == b || (a->kind == b->kind && is_closed && equal(c, a, b, &(Difference){0}));
}

static bool is_same_attribute(const Matcher *s, Ref wanted, Ref found) {
  Ctx *c = s->m->c;
  if (wanted->kind == K_INT && found->kind == K_INT) return wanted->i == found->i;
  if (is_literal(wanted) && is_literal(found)) return number_of(wanted) == number_of(found);
  if (found->kind == K_DTYPE && wanted == str(c, dtype_name(c, found->dtype))) return true;
  if (found->kind != K_LIST && found->kind != K_TUPLE) return is_same_value(c, wanted, found);
  const bool is_list = wanted->kind == K_LIST || wanted->kind == K_TUPLE;
  if (is_list ? wanted->n != found->n : !s->pattern->is_text) return false;
  EACH (item, found)
    if (!is_same_attribute(s, is_list ? wanted->kid[item_at] : wanted, item)) return false;
  return true;
}

static Ref attribute_of(Ctx *c, Ref e, const char *name) {
  if (e->kind == K_FUNC || e->kind == K_KERNEL) return attr(e, name);
  const int at = op_of(e) ? find_param(signature_of(c, op_of(e)), name) : -1;
  return at >= 0 && at < e->kid[CALL_ARGS]->n ? operand(e, at) : NULL;
}

static bool has_attributes(const Matcher *s, Ref wanted, Ref e) {
  if (map_get(&s->values, e)) e = map_get(&s->values, e);
  for (int i = 0; i < wanted->n; i += 2) {
    Ref found = attribute_of(s->m->c, e, str_of(wanted->kid[i]));
    if (!found || !is_same_attribute(s, wanted->kid[i + 1], found)) return false;
  }
  return true;
}

static bool is_named(Ref e, Kind kind, Ref name) {
  return e->kind == kind && (!name->bytes->size || e->kid[0] == name);
}

static bool has_dims(Ctx *c, Ref e, Ref shape) {
  return dims_of(e) && shapes_equal(c, dims_of(e), dims_of(shape)) == YES;
}

// Whether the value meets what the part asks by itself, without its inner parts.
static bool meets(const Matcher *s, const PatternPart *p, Ref e) {
  Ctx *c = s->m->c;
  Ref literal = literal_of(s, e);
  switch (p->kind) {
    case THIS_VALUE:
      return e == p->detail || is_same_value(c, p->detail, literal) ||
             (s->skips_aliases && map_get(&s->values, e) == p->detail);
    case A_CONSTANT:
      return literal->kind == K_CONST;
    case A_SHAPE:
      return literal->kind == K_SHAPE && has_dims(c, literal, p->detail);
    case A_VARIABLE:
      return is_named(e, K_VAR, p->detail) || is_named(e, K_SYM, p->detail);
    case A_LOCAL:
      return is_named(e, K_VAR, p->detail) && map_get(&s->locals, e);
    case A_GLOBAL:
      return is_named(literal, K_GLOBAL, p->detail);
    case AN_EXTERN:
      return is_named(literal, K_EXTERN, p->detail);
    case WITH_DTYPE:
      return is_tensor(type_for(s, e)) && dtype_of(type_for(s, e)) == p->detail->dtype;
    case WITH_RANK:
      return rank_of(type_for(s, e)) == p->detail->i;
    case WITH_SHAPE:
      return is_tensor(type_for(s, e)) && has_dims(c, type_for(s, e), p->detail);
    case WITH_ATTRS:
      return has_attributes(s, p->detail, e);
    case WITH_TYPE:  // one with symbols waits for types_agree()
      return !has_trait(p->detail, TYPE) || p->detail->flags & HAS_VAR ||
             fits(c, type_for(s, e), p->detail) == YES;
    default:
      return true;
  }
}

// Whether one choice of the pattern's symbols makes all of the match's types fit.
static bool types_agree(const Matcher *s) {
  Ctx *c = s->m->c;
  Refs wanted = {0}, found = {0};
  Map solved = {0};
  for (int i = 0; i < s->pattern->parts.n; i++) {
    const PatternPart *p = part_at(s, i);
    if (p->kind != WITH_TYPE || !s->matched[i]) continue;
    PUSH(c, &wanted, p->detail);
    PUSH(c, &found, has_trait(p->detail, TYPE) ? type_for(s, s->matched[i]) : s->matched[i]);
    solve_symbols(c, p->detail, found.at[found.n - 1], &solved);
  }
  for (int i = 0; i < wanted.n; i++) {
    Ref want = substitute_afresh(c, wanted.at[i], &solved), have = found.at[i];
    const bool agrees = has_trait(want, TYPE)
                            ? fits(c, have, want) == YES
                            : has_trait(have, SCALAR) && have->dtype == want->dtype &&
                                  (have == want || dims_equal(c, have, want) == YES);
    if (!agrees) return false;
  }
  return true;
}

// ---- The search. A failure leaves the match as it was. ----

static bool solve(Matcher *s, const Goal *goal);

// Matches the inner parts up to the one at `last` against the children of `values`.
static bool solve_parts(Matcher *s, const PatternPart *p, Ref values, int last, const Goal *next) {
  if (last < 0) return solve(s, next);
  const Goal goal = {p->parts.at[last], values->kid[last], next, NULL};
  return solve_parts(s, p, values, last - 1, &goal);
}

// Gives the next field of an unordered match the child of `goal->value` at `at`, if that is free.
static bool solve_field(Matcher *s, const Goal *goal, int at) {
  int field = 0;
  for (const Choice *choice = goal->chosen; choice; choice = choice->earlier, field++)
    if (choice->at == at) return false;
  const Positions *fields = &part_at(s, goal->part)->parts;
  const Goal rest = {goal->part, goal->value, goal->next, &(Choice){at, goal->chosen}};
  const Goal *next = field + 1 < fields->n ? &rest : goal->next;
  return solve(s, &(Goal){fields->at[field], goal->value->kid[at], next, NULL});
}

static bool solve_unordered(Matcher *s, const Goal *goal) {
  for (int at = 0; at < goal->value->n; at++)
    if (solve_field(s, goal, at)) return true;
  return false;
}

static bool solve_call(Matcher *s, const PatternPart *p, Ref call, const Goal *next) {
  Ctx *c = s->m->c;
  Ref callee = call->kid[CALL_CALLEE];
  const bool is_text = s->pattern->is_text, is_packed = !is_text && is_call(call, "call_packed");
  if (!is_packed && !meets(s, part_at(s, p->parts.at[0]), callee)) return false;
  // In TVM, the callee of a call_packed is the external function itself.
  Ref values = is_text ? call->kid[CALL_ARGS] : operands_of(c, call);
  if (!is_packed) values = list_insert(c, values, 0, callee);
  if (p->detail->i ? values->n < p->parts.n : values->n != p->parts.n) return false;
  if (solve_parts(s, p, values, p->parts.n - 1, next)) return true;
  const bool commutes = values->n == 3 && (is_call(call, "add") || is_call(call, "multiply"));
  return commutes &&
         solve_parts(s, p, LIST(c, callee, values->kid[2], values->kid[1]), p->parts.n - 1, next);
}

static bool solve_structure(Matcher *s, const Goal *goal, Ref e) {
  Ctx *c = s->m->c;
  const PatternPart *p = part_at(s, goal->part);
  const int n = p->parts.n;
  if (p->kind == A_CALL) return e->kind == K_CALL && solve_call(s, p, e, goal->next);
  if (p->kind == AN_ITEM)
    return e->kind == K_ITEM && (p->detail->i < 0 || e->i == p->detail->i) &&
           solve_parts(s, p, e, 0, goal->next);
  if (p->kind == A_FUNCTION)
    return e->kind == K_FUNC && e->kid[FUNC_PARAMS]->n == n - 1 &&
           solve_parts(s, p, list_insert(c, e->kid[FUNC_PARAMS], n - 1, result_of(e)), n - 1,
                       goal->next);
  if (e->kind != K_TUPLE || e->n != n) return false;
  return p->kind == A_SET && n ? solve_unordered(s, &(Goal){goal->part, e, goal->next, NULL})
                               : solve_parts(s, p, e, n - 1, goal->next);
}

static bool solve_within(Matcher *s, const Goal *goal, Ref e) {
  Ref value = map_get(&s->values, e);
  if (!value) return solve_structure(s, goal, e);
  PUSH(s->m->c, &s->opened, e);
  if (solve_structure(s, goal, value)) return true;
  s->opened.n--;
  return false;
}

// Tries a part on a copy of the match, which it therefore leaves alone.
static bool would_match(Matcher *s, int part, Ref e) {
  Matcher trial = *s;
  trial.accepts = NULL;
  trial.opened = (Refs){0};
  trial.matched = NEW(s->m->c, Ref, s->pattern->parts.n);
  for (int i = 0; i < s->pattern->parts.n; i++) trial.matched[i] = s->matched[i];
  const bool found = solve(&trial, &(Goal){part, e, NULL, NULL});
  s->steps = trial.steps;
  return found;
}

static bool solve_part(Matcher *s, const Goal *goal, Ref e) {
  const PatternPart *p = part_at(s, goal->part);
  if (!meets(s, p, e)) return false;
  const Goal first = {p->parts.n ? p->parts.at[0] : 0, e, goal->next, NULL};
  const Goal second = {p->parts.n > 1 ? p->parts.at[1] : 0, e, goal->next, NULL};
  switch (p->kind) {
    case A_CALL:
    case A_TUPLE:
    case A_SET:
    case AN_ITEM:
    case A_FUNCTION:
      return solve_within(s, goal, e);
    case EITHER:
      return solve(s, &first) || solve(s, &second);
    case BOTH:
      return solve(s, &(Goal){first.part, e, &second, NULL});
    case NEITHER:
      return !would_match(s, first.part, e) && solve(s, goal->next);
    default:
      return solve(s, p->parts.n ? &first : goal->next);
  }
}

static bool solve(Matcher *s, const Goal *goal) {
  if (!goal) return types_agree(s) && (!s->accepts || s->accepts(s));
  if (++s->steps > MOST_STEPS) fail(s->m->c, "the pattern has too many ways to match here");
  if (goal->chosen) return solve_unordered(s, goal);
  Ref e = without_aliases(s, goal->value);
  if (s->matched[goal->part]) return s->matched[goal->part] == e && solve(s, goal->next);
  s->matched[goal->part] = e;
  if (solve_part(s, goal, e)) return true;
  s->matched[goal->part] = NULL;
  return false;
}

static void restart(Matcher *s) {
  if (!s->matched) s->matched = NEW(s->m->c, Ref, s->pattern->parts.n);
  for (int i = 0; i < s->pattern->parts.n; i++) s->matched[i] = NULL;
  s->opened.n = s->steps = 0;
}

bool match_part(Matcher *s, int part, Ref value) {
  restart(s);
  return solve(s, &(Goal){part, value, NULL, NULL});
}

bool match_fields(Matcher *s, Ref values, int first) {
  restart(s);
  return solve_field(s, &(Goal){s->pattern->parts.n - 1, values, NULL, NULL}, first);
}

Ref describe_match(const Matcher *s) {
  Refs values = {0};
  for (int i = 0; i < s->pattern->parts.n; i++) {
    Ref e = s->matched[i] ? s->matched[i] : NONE;
    const bool is_open = part_at(s, i)->parts.n && refs_find(&s->opened, e) >= 0;
    PUSH(s->m->c, &values, is_open ? map_get(&s->values, e) : literal_of(s, e));
  }
  return list_of(s->m->c, &values);
}
