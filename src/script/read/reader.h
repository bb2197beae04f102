// The reader is a small evaluator over the syntax tree. It knows Python's plain data and the
// names of TVMScript, and runs nothing else.
#ifndef RELAXC_SCRIPT_READ_READER_H
#define RELAXC_SCRIPT_READ_READER_H

#include "script/script.h"
#include "script/spelling.h"
#include "syntax/syntax.h"

typedef enum {
  V_NODE,      // node; None and strings too. A constant has a text unless it came from NumPy
  V_NUMBER,    // node: a Python number, which takes the type of what it meets
  V_SEQUENCE,  // items
  V_DICT,      // items: key, value, ...
  V_SLICE,     // items: start, stop, step
  V_PATH,      // text: a dotted name from a library, such as "R.nn.relu"
  V_METHOD,    // text, and items: the object
  V_FIELD,     // a tensor's shape, strides or dtype, where its type does not tell them
  V_CLOSURE,   // tree and scope: a lambda, a def or a class
  V_MODULE,    // the class that is being read
  V_MUTABLE,   // node: the buffer behind a mutable scalar
  V_FRAME,     // node: a list of nested statements that await their body
  // These are settled when they are named, or else when they are used.
  V_COMPUTED,    // node: a Relax value that is not bound yet
  V_DEFINITION,  // node: a TensorIR statement whose variable has no name yet; text: its form
  V_FRESH,       // node: the dtype of a new symbol; text: its name, or NULL
  V_ALIAS,       // items: a value that is named without being bound
  // These are only found in scopes.
  V_THUNK,    // tree and scope; n is 1 + the position to unpack, or 0
  V_UNKNOWN,  // text: why the name has no value
} ValueKind;

typedef struct Names Names;
typedef const struct Value *Val;
typedef struct Value {
  ValueKind kind;
  int n, height;  // of the items; the height is capped, so conversions may recurse
  Ref node;
  const Val *items;
  const char *text;
  Val of;  // the tensor whose field this is; `text` then names the field
  const Syntax *tree;
  Names *scope;
} Value;
typedef VEC(Val) Vals;

struct Names {
  Names *outer;
  Map values;  // by string node
  Refs names;
  bool local;  // belongs to a script function
};

// What a function's spellings say of the TVM release that it was written for.
enum { BEFORE_24 = 1, SINCE_24 = 2, BEFORE_26 = 4, SINCE_26 = 8 };

typedef struct Function Function;
struct Function {
  const Syntax *def;
  bool is_kernel;
  int marks;
  Names *symbols;  // those that strings and TypeVars introduce
  Names *scope;    // the innermost, whatever is being evaluated
  Refs params;
  Ref attrs, result;
  Refs *body;           // where statements or bindings go
  bool dataflow;        // within `with R.dataflow()`
  Map outputs, ended;   // the variables that outlive their dataflow block, and those that did not
  Map defined;          // the set of symbols that have a value
  Map values;           // a Relax variable's value; the thread tag of T.env_thread's
  Map loops;            // a loop's variable -> the loop
  Map matched;          // a handle parameter -> its buffer's address
  Map undeclared;       // the set of buffers that T.Buffer made with no memory
  struct Block *block;  // the innermost of TensorIR
};

typedef struct {
  Ctx *c;
  const Source *source;
  Ref captured;
  Ref answers, question;  // those not yet used, and what stopped the reading; see read_script()
  Names *scope, *globals;
  Function *fn;  // NULL outside functions
  int marks;     // of the whole file
  bool checked;
  bool nests;   // no function is being read, so values stay nested and are not bound
  bool pinned;  // the tree came from a string, so positions stay at that string
  int depth;
  int64_t fuel;
  int symbol_uses;  // a thunk that raises this has a different value in each function
  Map forced;
  Map changed;    // a thunk -> the first code that changes its value in place
  size_t offset;  // of the module in its file
  Mod *mod;
  const Syntax *module_tree;
  Map members;            // Python name -> global; a def -> global
  Map called_directly;    // the set of those globals
  Map assignments;        // how often the kernel being read assigns to each name
  Map emitted;            // the kernel of an R.emit_te -> its global
  Map reordered;          // a kernel's global -> that of its form with scalars before outputs
  const char *last_name;  // that the last Relax statement bound
} Reader;

// A call's arguments; keywords[i] is NULL for a positional one.
typedef struct {
  const char *callee;
  int n;
  const Val *values;
  const char *const *keywords;
} Arguments;

// `params` lists names: "name?" may be left out or None, and is then NULL; "*name" collects the
// remaining positional arguments. A method's object comes first.
typedef struct Builtin Builtin;
struct Builtin {
  const char *names;  // separated by spaces
  const char *params;
  Val (*run)(Reader *r, const Val *a, int variant);
  int variant;
};
#define UNUSED __attribute__((unused))
#define BUILTIN(name) Val name(Reader *r UNUSED, const Val *a UNUSED, int variant UNUSED)
// Each ends with an empty row. A method's name starts with a dot.
extern const Builtin python_builtins[], array_builtins[], tir_builtins[], tir_statement_builtins[],
    relax_builtins[], relax_operator_builtins[];

// ---- value.c ----

Val new_value(Reader *r, Value value);
Val node_value(Reader *r, Ref node);
Val tagged(Reader *r, ValueKind kind, Ref node);
Val python_int(Reader *r, int64_t value);
Val python_bool(Reader *r, bool value);
Val python_float(Reader *r, double value);
Val python_string(Reader *r, const char *text);
Val sequence(Reader *r, int n, const Val *items);
Val container(Reader *r, ValueKind kind, int n, const Val *items);
Val closure_of(Reader *r, const Syntax *tree, Names *scope);
Val from_attribute(Reader *r, Ref attribute);
Val from_dims(Reader *r, Ref dims);
extern const Value none_value;
static inline bool is_node(Val v, Kind kind) { return v->kind == V_NODE && v->node->kind == kind; }
static inline bool is_relax_value(Val v) { return is_node(v, K_VAR) || is_node(v, K_CONST); }
bool is_scalar_value(Val v);            // a Python number or a scalar expression
bool is_python_data(Reader *r, Val v);  // holds nothing that is computed at run time
const char *describe_value(Reader *r, Val v);
_Noreturn void mismatch(Reader *r, const char *expected, Val found);

Vals items_of(Reader *r, Val v);     // of anything that can be iterated
Vals one_or_many(Reader *r, Val v);  // a lone value stands for a list
bool truth_of(Reader *r, Val v);
int64_t to_int(Reader *r, Val v);
const char *to_text(Reader *r, Val v);
Val as_text(Reader *r, Val v);                    // Python's str()
double to_double(Reader *r, Val v);               // a string is parsed
bool path_dtype(const char *path, DType *dtype);  // as in T.f32 or np.int64
DType to_dtype(Reader *r, Val v);
Ref to_scalar(Reader *r, Val v);
Ref to_scalar_as(Reader *r, Val v, DType dtype);  // a Python number takes `dtype` if it can
void to_operands(Reader *r, Val a, Val b, Ref *left, Ref *right);  // of one type
Ref to_dim(Reader *r, Val v);                                      // a string is parsed
Ref to_dims(Reader *r, Val v);
Ref to_attribute(Reader *r, Val v);
Ref merge_attributes(Reader *r, Ref dict, Val more);
Ref constant_attributes(Reader *r, Ref dict, Val more);  // the same, but refuses variables
Ref to_buffer(Reader *r, Val v);

// ---- scope.c ----

Names *new_scope(Reader *r, Names *outer);
void set_scope(Reader *r, Names *scope);  // for statements
void define_name(Reader *r, Names *scope, const char *name, Val value);
Val find_local_name(Reader *r, const char *name);  // in the script function; NULL if absent
Val find_name(Reader *r, const Names *scope, const char *name);  // as stored; NULL if absent
Val look_up(Reader *r, const char *name);
Val unknown_value(Reader *r, const char *why);
Val path_value(Reader *r, const char *path);
Ref symbol_named(Reader *r, const char *name, DType dtype);
Ref declare_symbol(Reader *r, const char *name, DType dtype);
void begin_script_function(Reader *r, Function *fn, const Syntax *def, bool is_kernel);
int find_marks(const Syntax *tree);
bool written_before(const Reader *r, int mark);  // BEFORE_24 or BEFORE_26

// ---- eval.c ----

void locate(Reader *r, const Syntax *tree);
void spend(Reader *r, int64_t steps);
void descend(Reader *r);  // the caller lowers `depth` again
Val eval(Reader *r, const Syntax *tree);
Val eval_open(Reader *r, const Syntax *tree);  // leaves the value itself unsettled
const Syntax *parse_string(Reader *r, const char *text, const char *what);
Val eval_text(Reader *r, const char *text, bool defines_symbols);
Val settle(Reader *r, Val v);
Arguments eval_arguments(Reader *r, const Syntax *call);
typedef void (*NameHook)(Reader *r, const char *name, Val value, const void *arg);
void assign_target(Reader *r, const Syntax *target, Val value, NameHook hook, const void *arg);
void define_alias(Reader *r, const char *name, Val value, const void *unused);
Val assigned_value(Reader *r, const Syntax *statement);  // unsettled
_Noreturn void refuse_statement(Reader *r, const Syntax *statement, const char *where);

// ---- call.c ----

#define DECORATORS "I.ir_module R.function T.prim_func R.macro T.macro T.inline"

const Val *bind_values(Reader *r, const Arguments *args, const char *params);  // see Builtin
_Noreturn void unknown_callee(Reader *r, const char *path);
Arguments with_keyword(Reader *r, const Arguments *args, const char *keyword, Val value);
Val call_value(Reader *r, Val callee, const Arguments *args);
const Builtin *find_builtin(const char *name);
// The path of a def's or a class's TVMScript decorator, such as "R.function"; else "".
const char *decorator_of(Reader *r, const Syntax *def, Names *scope, const Syntax **found);

// ---- operators.c ----

Val apply_unary(Reader *r, const char *symbol, Val v);
Val apply_binary(Reader *r, const char *symbol, Val a, Val b);
Val apply_index(Reader *r, Val object, Val subscript);
Val apply_attribute(Reader *r, Val object, const char *name);

// ---- arrays.c, metadata.c ----

Ref to_constant(Reader *r, Val v, DType dtype);  // VOID: as R.const chooses
Val exact_constant(Reader *r, Ref constant);
bool are_numpy_operands(Val a, Val b);  // arrays or numbers, and at least one array
Val combine_arrays(Reader *r, const char *symbol, Val a, Val b);
BUILTIN(load_json);
BUILTIN(load_constants);

// ---- TensorIR: tir_calls.c, tir_statements.c, kernel.c ----

typedef struct Block {
  Refs iters;
  Ref where, reads, writes, attrs, init;
} Block;
Function *current_kernel(Reader *r);
Val call_tir_name(Reader *r, const char *name, const Arguments *args);  // NULL if there is none
Val call_from_kernel(Reader *r, Ref callee, Val args);
Ref apply_intrinsic(Reader *r, Intrinsic id, int n, const Val *args);
Val index_buffer(Reader *r, Ref buffer, Val subscript);
Ref region_as_load(Reader *r, Ref region);
void script_store(Reader *r, Ref buffer, Val subscript, Val value, Val mask);
Val mutable_scalar(Reader *r, DType dtype);
Val let_definition(Reader *r, Val value, DType dtype);  // VOID: the value's own type
Val emit_return(Reader *r, Val value);
BUILTIN(emit_assert);
void add_statement(Reader *r, Ref statement);
Val define_in_kernel(Reader *r, Val definition, const char *name);  // gives the variable
Ref to_index_map(Reader *r, Val closure, int rank);        // `rank` sizes `*indices`; -1 if unknown
Val read_macro_statements(Reader *r, const Syntax *body);  // gives what is returned, or NULL
Ref read_kernel_signature(Reader *r, Function *fn, const Syntax *def);
Ref read_kernel_body(Reader *r, Function *fn, Ref signature);

// ---- Relax: relax_calls.c, relax_operators.c, relax.c ----

Function *current_function(Reader *r);
Ref to_type(Reader *r, Val v);
Ref to_relax(Reader *r, Val v);
Ref to_vdevice(Reader *r, Val v);
Val call_operator(Reader *r, const char *name, const Arguments *args);
Val call_tensor_expression(Reader *r, const Arguments *args);
Val apply_operator(Reader *r, const char *name, Val a, Val b);      // `b` may be NULL
Ref add_binding(Reader *r, Ref value, const char *name, Ref type);  // `type` may be NULL
Ref bind_variable(Reader *r, Ref var, Ref value);
Val read_relax_statements(Reader *r, const Syntax *body);  // gives what is returned, or NULL
void read_params(Reader *r, Ref (*read_one)(Reader *, const Syntax *));
// Gives a stand-in with the function's type, for calls that are read before its body.
Ref read_signature(Reader *r, Function *fn, const Syntax *def);
Ref read_function_body(Reader *r, Function *fn, Ref signature);

// ---- find_modules.c, read.c ----

typedef struct {
  const char *name;  // with those of the functions around it, as in "test_add.Before"
  const Syntax *tree;
  Names *scope;
} Definition;
typedef VEC(Definition) Definitions;
Val uncertain(Reader *r, const Syntax *cause);  // a V_UNKNOWN
// The class that `name` picks, or else the functions that stand outside any class.
Definitions choose_module(Reader *r, const char *name);
// Notes what a statement outside script functions defines; gives the scope that follows it.
Names *note_statement(Reader *r, const Syntax *statement, Names *scope);

// The argument of a call to one of `names` among a def's own statements; NULL if there is none.
const Syntax *find_call(const Syntax *def, const char *names);
bool decorator_flag(Reader *r, const Syntax *def, Names *scope, const char *flag, bool fallback);

#endif
