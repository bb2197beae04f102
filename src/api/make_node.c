// The nodes that a user of the API may put together from children. Types, scalars and statements
// have invariants that kinds.h cannot state, so only the script reader makes those for a user.
#include "api/api.h"

#define RELAX_VARIABLE (RELAX | SCALAR)  // of the variables, all but buffers
static const struct {
  Kind kind;
  int most_payload;
  int slot;  // whose rule is stricter here than in kinds.h; -1 for the list of all children
  SlotRule rule;
} makeable[] = {
    {K_LIST, 0, -1, ANY_NODE},
    {K_DICT, 0, -1, ANY_NODE},
    {K_INDEX_MAP, 0, -1, ANY_NODE},
    {K_FUNC_TYPE, 1, FUNC_TYPE_PARAMS, LIST_OF(TYPE) | OR_NONE},
    {K_VAR, 0, -1, ANY_NODE},
    {K_GLOBAL, 0, -1, ANY_NODE},
    {K_EXTERN, 0, -1, ANY_NODE},
    {K_TUPLE, MAX_FIELDS, -1, LIST_OF(VALUE)},
    {K_ITEM, MAX_FIELDS, -1, ANY_NODE},
    {K_CALL, 0, -1, ANY_NODE},
    {K_MATCH_CAST, 0, -1, ANY_NODE},
    {K_BRANCH, 0, -1, ANY_NODE},
    {K_BIND, DATAFLOW_OUTPUT, BIND_VAR, RELAX_VARIABLE},
    {K_SEQ, 0, SEQ_RESULT, VALUE},
    {K_FUNC, 1, FUNC_PARAMS, LIST_OF(RELAX_VARIABLE)},
    {K_MODULE, 0, -1, ANY_NODE},
};

static void require_fit(Ctx *c, Kind kind, Ref part, SlotRule rule) {
  const Ref wrong = misfit(part, rule);
  if (wrong)
    WRONG_TYPE(c, fail(c, "a %s node cannot hold %s", kind_info[kind].name, show(c, wrong)));
}

static Ref checked_call(Ctx *c, Ref e) {
  if (op_of(e)) return rebind_call(c, op_of(e), e->kid[CALL_ARGS]);
  require_fit(c, K_CALL, e->kid[CALL_ARGS], LIST_OF(VALUE));
  return e;
}

Ref checked_node(Ctx *c, const char *name, int64_t payload, Ref children) {
  int row = 0;
  while (!same(kind_info[makeable[row].kind].name, name))
    if (++row == COUNT(makeable)) fail(c, "a %s node cannot be made from children", name);
  const Kind kind = makeable[row].kind;
  if (payload < 0 || payload > makeable[row].most_payload)
    fail(c, "%lld is out of range for a %s node", (long long)payload, name);
  const Ref e = node(c, kind, VOID, payload, children->n, children->kid);
  require_fit(c, kind, makeable[row].slot < 0 ? children : e->kid[makeable[row].slot],
              makeable[row].rule);
  if (kind == K_VAR) return new_var(c, name_of(e), e->kid[VAR_TYPE]);
  if (kind == K_CALL) return checked_call(c, e);
  if (kind == K_DICT) {
    Refs pairs = {0};
    push_all(c, &pairs, e);
    return dict_of(c, &pairs);
  }
  EACH (member, kind == K_MODULE ? e->kid[MODULE_FUNCS] : NONE)
    if (member_at % 2 && member->kind != K_KERNEL && member->kind != K_EXTERN)
      require_fit(c, kind, member, A(FUNC));
  return e;
}
