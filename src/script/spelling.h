// Spellings that the reader and the printer must agree on.
#ifndef RELAXC_SCRIPT_SPELLING_H
#define RELAXC_SCRIPT_SPELLING_H

#include "ir/op/op.h"

// An intrinsic that TVM lacks is written as a call to an external function with this prefix.
#define OWN_INTRINSIC "relaxc."
// Of the safetensors file that save_script writes.
enum { CONSTANTS_VERSION = 1 };
// Opens a tensor in TVM's serialised form.
#define TENSOR_MAGIC UINT64_C(0xDD5E40F096B4A13F)
typedef struct {
  uint64_t magic, reserved;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
} TensorHeader;  // the dimensions, the size in bytes and the data follow
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// A range is written as its two ends. The printer's `first + extent` reads back exactly.
static inline Ref extent_between(Ctx *c, Ref first, Ref stop) {
  if (is_int(first, 0)) return stop;
  if (stop->kind == K_ADD && stop->kid[LEFT] == first) return stop->kid[RIGHT];
  return simplify(c, NULL, sub(c, stop, first));
}

static inline Ref whole_region(Ctx *c, Ref buffer) {
  Refs mins = {0};
  EACH (dim, buffer->kid[BUFFER_SHAPE]) PUSH(c, &mins, number(c, dim->dtype, 0));
  return NODE(c, K_REGION, 0, buffer, list_of(c, &mins), buffer->kid[BUFFER_SHAPE]);
}

// As in TVM, a function's result has its body's type where that says more than its annotation.
// R.func_ret_ty keeps a looser one.
static inline bool says_more(Ctx *c, Ref type, Ref declared) {
  return fits(c, type, declared) == YES && fits(c, declared, type) != YES;
}

// The declared vdevices.
static inline Ref vdevices_of(Ctx *c, Ref infos) {
  const Ref declared = dict_get(infos, "vdevice");
  return declared && declared->kind == K_LIST ? declared : empty_list(c);
}

static inline const char *vdevice_kind(Ref vdevice) {
  const Ref kind =
      vdevice->kind == K_VDEVICE ? dict_get(vdevice->kid[VDEVICE_TARGET], "kind") : NULL;
  return kind && kind->kind == K_STR ? str_of(kind) : "";
}

// An operand by this name that is given as a string names an external function.
static inline bool names_extern(const Param *param) {
  return is_operand(param) && same(param->name, "func");
}

#endif
