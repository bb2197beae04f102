// The steps of running an operator's definition, which lowering and typing share.
#ifndef RELAXC_IR_OP_LOWER_H
#define RELAXC_IR_OP_LOWER_H

#include "ir/op/op.h"

Call open_call(Mod *m, Ref call);
void check_operands(const Call *k);                   // against the signature
int operand_rank(const Call *k, const Param *param);  // that it must have; -1 for any
bool has_expansion(const Call *k);
// Makes tuples and shapes literal and names unknown dimensions, emitting into `b` what that takes.
void spell_out_operands(Call *k, Builder *b);
// These run a definition on such operands, and give its result: a value, or buffers.
Ref expand_call(Call *k, Builder *b);
Ref lowered_result(Call *k);
// A formula's value if its operands are all scalars; NULL for any other call.
Ref result_for_scalars(const Call *k);
// The type that running the definition gives, whatever the row's `infer` would say.
Ref derived_type(const Call *k);

#endif
