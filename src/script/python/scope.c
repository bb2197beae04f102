// What names mean: scopes, library paths, shape symbols, and the dialect that a text is in.
#include <math.h>

#include "script/read/reader.h"

Names *new_scope(Reader *r, Names *outer) {
  Names *scope = NEW(r->c, Names, 1);
  scope->outer = outer;
  scope->local = outer && outer->local;
  return scope;
}

void set_scope(Reader *r, Names *scope) {
  r->scope = scope;
  if (r->fn && scope->local) r->fn->scope = scope;
}

void define_name(Reader *r, Names *scope, const char *name, Val value) {
  const Ref key = str(r->c, name);
  if (!map_get(&scope->values, key)) PUSH(r->c, &scope->names, key);
  map_put(r->c, &scope->values, key, value);
}

Val unknown_value(Reader *r, const char *why) {
  return new_value(r, (Value){.kind = V_UNKNOWN, .text = why});
}

static Val find_in(Reader *r, const Names *scope, Ref key, bool only_local) {
  for (int steps = 1; scope && (scope->local || !only_local); scope = scope->outer, steps++) {
    Val value = map_get(&scope->values, key);
    if (value) return value;
    if (steps % 256 == 0) spend(r, 1);
  }
  return NULL;
}

Val find_local_name(Reader *r, const char *name) {
  return find_in(r, r->scope, str(r->c, name), true);
}

// Each library has one short name. A path is shortened as each of its parts is added.
static const struct {
  const char *name, *spellings;
} libraries[] = {
    {"R", "I.relax tvm.relax R.op R.expr R.parser R.builder R.script"},
    {"T", "I.tir I.tirx tvm.tir tvm.tirx tvm.te T.op T.expr T.parser T.builder T.script"},
    {"I", "tvm.script I.ir I.parser I.ir_builder"},
    {"tvm", "tvm.ir tvm.runtime tvm.nd tvm.target relaxc"},
    {"np", "numpy math ml_dtypes"},
    {"TypeVar", "typing.TypeVar"},
};

Val path_value(Reader *r, const char *path) {
  const char *known = "";
  while (*path) {
    const int size = (int)strcspn(path, ".");
    known = format(r->c, "%s%s%.*s", known, *known ? "." : "", size, path);
    for (int i = 0; i < COUNT(libraries); i++)
      if (word_in(libraries[i].spellings, known)) known = libraries[i].name;
    path += size + (path[size] == '.');
    spend(r, (int64_t)strlen(known) / 64);
  }
  static const struct {
    const char *name;
    double value;
  } numbers[] = {{"np.inf", INFINITY}, {"np.nan", NAN}, {"np.pi", M_PI}, {"np.e", M_E}};
  for (int i = 0; i < COUNT(numbers); i++)
    if (same(known, numbers[i].name)) return python_float(r, numbers[i].value);
  return new_value(r, (Value){.kind = V_PATH, .text = known});
}

// What a name means when nothing defines it, as imports are often left out.
static Val predefined(Reader *r, const char *name) {
  if (word_in("True False", name)) return python_bool(r, *name == 'T');
  if (word_in("None ...", name)) return &none_value;
  if (word_in("tvm I T R np numpy math TypeVar relaxc", name) || find_builtin(name))
    return path_value(r, name);
  if (same(name, "te")) return path_value(r, "tvm.te");
  if (word_in("ir tir tirx relax ir_module", name))
    return path_value(r, format(r->c, "I.%s", name));
  return NULL;
}

static Val force(Reader *r, Val thunk) {
  Val value = map_get(&r->forced, thunk);
  if (value) return value;
  Names *const scope = r->scope;
  const Pos pos = r->c->pos;
  const bool pinned = r->pinned;
  const int uses = r->symbol_uses;
  r->scope = thunk->scope;
  r->pinned = false;
  value = eval_open(r, thunk->tree);
  if (thunk->n) {
    const Vals items = items_of(r, value);
    if (thunk->n > items.n) fail(r->c, "there are too few values to unpack");
    value = items.at[thunk->n - 1];
  }
  if (value->kind == V_FRESH && !value->text)
    value = new_value(r, (Value){.kind = V_FRESH, .node = value->node, .text = thunk->text});
  value = settle(r, value);
  r->scope = scope;
  r->pinned = pinned;
  r->c->pos = pos;
  return uses == r->symbol_uses ? map_put(r->c, &r->forced, thunk, value) : value;
}

static _Noreturn void undefined(Reader *r, const char *name) {
  if (same(name, "metadata"))
    fail(r->c,
         "the constants in 'metadata' are not in this file; print the module from TVM with "
         "script(show_meta=True)");
  if (same(name, "cls"))
    fail(r->c, "'cls' is not defined; add `cls = Module` or name the class itself");
  if (map_get(&r->members, str(r->c, name)))
    fail(r->c, "'%s' is not defined; a function of the module is called as %s.%s", name,
         r->module_tree ? r->module_tree->text : "Module", name);
  Spelling spelling = {.word = name};
  for (const Names *scope = r->scope; scope; scope = scope->outer)
    for (int i = scope->names.n - 1; i >= 0; i--)
      consider_spelling(&spelling, str_of(scope->names.at[i]));
  fail(r->c, "'%s' is not defined%s", name, strlen(name) > 2 ? suggestion(r->c, &spelling) : "");
}

Val find_name(Reader *r, const Names *scope, const char *name) {
  const Ref key = str(r->c, name);
  Val value = find_in(r, scope, key, false);
  const Ref captured =
      r->captured && (!value || value->kind == V_UNKNOWN) ? dict_get(r->captured, name) : NULL;
  if (captured) return from_attribute(r, captured);
  if (!value) value = predefined(r, name);
  // A def sees the globals that are assigned below it.
  return value ? value : find_in(r, r->globals, key, false);
}

Val look_up(Reader *r, const char *name) {
  Val value = find_name(r, r->scope, name);
  if (!value) undefined(r, name);
  const Syntax *change = map_get(&r->changed, value);
  if (change && change->offset < r->offset) value = uncertain(r, change);
  if (value->kind == V_UNKNOWN) fail(r->c, "'%s' %s", name, value->text);
  if (value->kind == V_THUNK) return force(r, value);
  if (value->kind != V_CLOSURE) return value;
  if (value->tree == r->module_tree) return tagged(r, V_MODULE, NONE);
  const Ref member = map_get(&r->members, value->tree);
  return member ? node_value(r, member) : value;
}

static Ref visible_symbol(Reader *r, const char *name) {
  const Ref key = str(r->c, name);
  for (const Names *scope = r->fn->scope; scope && scope->local; scope = scope->outer) {
    Val value = map_get(&scope->values, key);
    if (value && is_node(value, K_SYM)) return value->node;
  }
  return NULL;
}

// The type that the kernel's body declares a name with, as in `n = T.int64()`.
static DType declared_dtype(Reader *r, const char *name) {
  const Syntax *body = r->fn->def->kid[DEF_BODY];
  spend(r, body->n / 16);
  for (int i = 0; i < body->n; i++) {
    const Syntax *statement = body->kid[i];
    if (statement->kind != S_ASSIGN) continue;
    const bool several = statement->kid[0]->kind == S_TUPLE && statement->kid[2]->kind == S_TUPLE;
    for (int k = 0; k < (several ? MIN(statement->kid[0]->n, statement->kid[2]->n) : 1); k++) {
      const Syntax *value = several ? statement->kid[0]->kid[k] : statement->kid[0];
      const Syntax *target = several ? statement->kid[2]->kid[k] : statement->kid[2];
      DType dtype = VOID;
      if (same(target->text, name) && value->kind == S_CALL && value->n == 1 &&
          parse_dtype(value->kid[0]->text, &dtype) && dtype)
        return dtype;
    }
  }
  return I32;
}

Ref symbol_named(Reader *r, const char *name, DType dtype) {
  r->symbol_uses++;
  if (!r->fn) return new_sym(r->c, name, dtype ? dtype : I64);
  Ref symbol = visible_symbol(r, name);
  if (symbol) return symbol;
  if (!dtype) dtype = r->fn->is_kernel ? declared_dtype(r, name) : I64;
  symbol = new_sym(r->c, name, dtype);
  define_name(r, r->fn->symbols, name, node_value(r, symbol));
  return symbol;
}

Ref declare_symbol(Reader *r, const char *name, DType dtype) {
  const Ref known = r->fn ? visible_symbol(r, name) : NULL;
  if (!known) return new_sym(r->c, name, dtype);
  if (known->dtype != dtype)
    fail(r->c, "'%s' is declared as %s, but it is already %s", name, dtype_name(r->c, dtype),
         dtype_name(r->c, known->dtype));
  return known;
}

void begin_script_function(Reader *r, Function *fn, const Syntax *def, bool is_kernel) {
  *fn = (Function){.def = def, .is_kernel = is_kernel, .attrs = empty_dict(r->c)};
  fn->marks = r->fn ? r->fn->marks : find_marks(def);
  fn->symbols = new_scope(r, r->scope);
  fn->symbols->local = true;
  r->fn = fn;
  set_scope(r, new_scope(r, fn->symbols));
  const Syntax *type_params = def->kid[DEF_TYPE_PARAMS];
  for (int i = 0; i < type_params->n; i++) {
    const Syntax *param = type_params->kid[i], *bound = param->kid[0];
    const bool typed = bound->kind == S_ATTR;
    symbol_named(r, param->text, typed ? to_dtype(r, eval(r, bound)) : I64);
  }
}

static const struct {
  SyntaxKind kind;
  int marks;
  const char *words;
} dialect_marks[] = {
    {S_ATTR, BEFORE_24 | BEFORE_26, "block block_attr allocate LetStmt"},
    {S_IMPORT, BEFORE_24 | BEFORE_26, "tvm.script.tir tvm.script.parser.tir"},
    {S_STRING, BEFORE_24 | BEFORE_26, "tir.noalias tir.is_scheduled tir.is_host_func"},
    {S_KEYWORD, BEFORE_26, "out_sinfo sinfo_args tir_vars is_size_var"},
    {S_ATTR, BEFORE_26, "struct_info ret"},
    {S_ATTR, SINCE_24, "sblock sblock_attr sblock_alloc_buffer alloc_local alloc_shared let bind"},
    {S_IMPORT, SINCE_24, "tvm.script.tirx tvm.script.parser.tirx"},
    {S_STRING, SINCE_24, "tirx.noalias tirx.is_scheduled tirx.is_host_func"},
    {S_KEYWORD, SINCE_24, "s_tir"},
    {S_KEYWORD, SINCE_24 | SINCE_26, "out_ty ty_args"},
    {S_ATTR, SINCE_24 | SINCE_26, "Any"},
};

int find_marks(const Syntax *tree) {
  int marks = 0;
  for (int i = 0; i < COUNT(dialect_marks); i++)
    if (tree->kind == dialect_marks[i].kind && word_in(dialect_marks[i].words, tree->text))
      marks |= dialect_marks[i].marks;
  for (int i = 0; i < tree->n; i++) marks |= find_marks(tree->kid[i]);
  return marks;
}

// The function's own marks decide, then the file's. A text with none is taken to be today's.
bool written_before(const Reader *r, int mark) {
  const int both = mark | mark << 1, own = r->fn ? r->fn->marks & both : 0;
  return (own ? own : r->marks & both) == mark;
}
