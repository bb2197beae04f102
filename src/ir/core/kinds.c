// The table of kinds, and the check that every new node passes.
#include "ir/core/tables.h"

#define AS_INFO(kind, traits, ...) {#kind, traits, kind##_SLOTS, {__VA_ARGS__{0}}},
#define AS_SLOT_INFO(slot, rule) {#slot, rule},
const KindInfo kind_info[N_KINDS] = {KINDS(AS_INFO, AS_SLOT_INFO)};

static bool obeys(Ref e, uint32_t rule) {
  return (rule & ANY_NODE) || (rule & kind_info[e->kind].traits) ||
         (rule >> 16 & 255) == e->kind + 1U || (e == NONE && (rule & OR_NONE));
}

Ref misfit(Ref e, SlotRule rule) {
  const uint32_t for_items = rule >> 32;
  if (e->kind != K_LIST || !for_items) return obeys(e, (uint32_t)rule) ? NULL : e;
  for (int i = 0; i < e->n && !(for_items & ANY_NODE); i++)
    if (!obeys(e->kid[i], for_items)) return e->kid[i];
  return NULL;
}

void check_children(Ctx *c, Kind kind, int n, const Ref *kids) {
  const KindInfo *info = &kind_info[kind];
  const bool variadic = info->traits & VARIADIC;
  if (!variadic && n != info->n_slots)
    fail(c, "a %s node has %d children, not %d", info->name, info->n_slots, n);
  for (int i = 0; i < n; i++) {
    const SlotInfo *slot = &info->slots[variadic ? 0 : i];
    if (!kids[i]) fail(c, "%s is missing", slot->name);
    Ref wrong = misfit(kids[i], slot->rule);
    if (wrong)
      WRONG_TYPE(c,
                 fail(c, "%s cannot %s a %s node: %s", slot->name, wrong == kids[i] ? "be" : "hold",
                      kind_info[wrong->kind].name, show(c, wrong)));
    if (kind == K_DICT && i % 2 == 0 && (kids[i]->kind != K_STR || i + 1 == n))
      fail(c, "a dict holds pairs whose keys are strings");
  }
}
