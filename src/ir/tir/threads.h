// Loops that are bound to a GPU's blocks and threads, and the other marks that schedules leave.
#ifndef RELAXC_IR_TIR_THREADS_H
#define RELAXC_IR_TIR_THREADS_H

#include "ir/relax/relax.h"

// The attribute that names the device on which a kernel's buffers lie, such as "cuda:0". Each
// outermost bound loop of such a kernel is one launch, and the host runs what is around those.
#define DEVICE "relaxc.device"
#define HOST "cpu"

// A scheduled kernel's body is one attribute statement with this key, whose value counts its
// floating-point operations.
#define FLOPS "relaxc.flops"
// The position of the operand that a scheduled kernel's one output may share all its memory with,
// if the two have one shape.
#define MAY_OVERWRITE "relaxc.may_overwrite"
// A parallel loop with this annotation runs on one thread unless the condition in it holds.
#define WORTH_THREADS "relaxc.worth_threads"

enum { BLOCK_X = 0, THREAD_X = 3, GRID_AXES = 6 };
enum { LARGEST_BLOCK = 1024 };  // threads, on any GPU
const char *grid_axis_name(int axis);
// -1 unless the statement is a loop over blocks or threads. Virtual threads are plain loops.
int grid_axis(Ref statement);
Ref grid_loops(Ctx *c, Ref e);  // a list, outer ones first
bool has_barrier(Ctx *c, Ref e);
bool is_shared(Ref buffer);
bool is_local(Ref buffer);

// The same kernel or statements without threads. Those that meet at barriers take turns between
// them.
Ref serialize_threads(Ctx *c, Ref e);

#endif
