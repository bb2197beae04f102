// Layouts, which say how a tensor's axes are stored. In "NCHW4c" the axis C is split into blocks of
// 4: `C` counts the blocks, and `4c` is the place within one.
//
// In a list, a layout has a part for each dimension that is stored: an axis, or for the place
// within a block the list [axis, block size].
#ifndef RELAXC_OPS_LAYOUT_H
#define RELAXC_OPS_LAYOUT_H

#include "ir/op/op.h"

static inline bool is_block(Ref part) { return part->kind == K_LIST; }
static inline Ref part_axis(Ref part) { return is_block(part) ? part->kid[0] : part; }
bool is_split(Ref layout);
// The part that holds the places within the blocks of `axis`; NULL if that axis is whole.
Ref block_of(Ref layout, Ref axis);

// Axis i is the one called letters[i]. NULL unless `text` is a layout of just those axes.
Ref read_layout(Ctx *c, const char *text, const char *letters);
const char *spell_layout(Ctx *c, Ref layout, const char *letters);
// The index map with which R.layout_transform takes a tensor from one layout to another.
Ref layout_map(Ctx *c, Ref from, Ref to);

// Whether a call to an operator that has layouts has a split one.
bool has_split_layout(Ctx *c, Ref call);

// For an operator's row. A call in split layouts is the same call in plain ones, between reshapes
// and transposes. A result that does not fill its last block is padded with zeros.
Ref expand_split_layouts(Call *k);
bool splits_any_axis(const Call *k);
// For operators that work along D, H and W alone, and so take other blocks as just more axes.
bool splits_matter(const Call *k);

#endif
