// Finds the row for an operator and binds arguments to it.
#include "import/onnx/import.h"
#include "syntax/syntax.h"

enum { MAX_USE_DEPTH = 100 };

#define AS_TABLE(family) &onnx_##family##_ops,
static const OnnxOpTable *const tables[] = {ONNX_FAMILIES(AS_TABLE)};

// The versions of an operator are neighbours in one table, oldest first.
void index_onnx_ops(Importer *im) {
  for (int t = 0; t < COUNT(tables); t++)
    for (int i = 0; i < tables[t]->n; i++) {
      const OnnxOp *row = &tables[t]->rows[i];
      OnnxOpTable *versions = (OnnxOpTable *)map_get(&im->rows, str(im->c, row->name));
      if (!versions) {
        versions = NEW(im->c, OnnxOpTable, 1);
        versions->rows = row;
        map_put(im->c, &im->rows, str(im->c, row->name), versions);
      }
      if (row != versions->rows + versions->n++) fail(im->c, "%s has scattered rows", row->name);
    }
}

// As in ONNX Runtime, an operator may be used in a set older than itself.
const OnnxOp *find_onnx_op(Importer *im, Ref name, int64_t version) {
  const OnnxOpTable *versions = map_get(&im->rows, name);
  if (!versions) return NULL;
  int at = versions->n - 1;
  while (at > 0 && versions->rows[at].since > version) at--;
  return &versions->rows[at];
}

void set_local(Use *u, Ref name, Ref value) {
  PUSH(u->c, &u->names, name);
  PUSH(u->c, &u->values, value);
}

Ref find_local(const Use *u, const char *name) {
  for (int i = u->names.n - 1; i >= 0; i--)
    if (same(str_of(u->names.at[i]), name)) return u->values.at[i];
  return u->caller ? find_local(u->caller, name) : NULL;
}

// ---- Binding. ----

typedef struct {
  Ref name, fallback;  // NULL if it is required
  bool variadic, attribute;
} Parameter;
typedef VEC(Parameter) Parameters;

static Ref default_value(Ctx *c, const Syntax *e) {
  if (e->kind == S_ABSENT) return NULL;
  if (e->kind == S_INT) return i64(c, e->integer);
  if (e->kind == S_FLOAT) return f64(c, e->real);
  if (e->kind == S_STRING) return str(c, e->text);
  if (e->kind == S_LIST) return empty_list(c);
  if (e->kind == S_NAME) return same(e->text, "None") ? NONE : boolean(c, same(e->text, "True"));
  return e->kid[0]->kind == S_INT ? i64(c, -e->kid[0]->integer) : f64(c, -e->kid[0]->real);
}

// One by one, since a required parameter may follow an optional one.
static const Parameters *parameters_of(Importer *im, const OnnxOp *op) {
  Ctx *c = im->c;
  const Parameters *known = map_get(&im->parsed, op);
  if (known) return known;
  Parameters *parameters = NEW(c, Parameters, 1);
  bool attribute = false;
  for (const char *at = op->signature; *at;) {
    const size_t size = strcspn(at, ",;");
    const Syntax *parsed = size ? parse_parameters(c, new_source(c, op->name, at, size)) : NULL;
    if (parsed) {
      const Syntax *e = parsed->kid[0];
      const bool variadic = *e->text == '*';
      const Parameter parameter = {str(c, e->text + variadic), default_value(c, e->kid[1]),
                                   variadic, attribute};
      PUSH(c, parameters, parameter);
    }
    attribute |= at[size] == ';';
    at += size + strspn(at + size, ",; ");
  }
  map_put(c, &im->parsed, op, parameters);
  return parameters;
}

static void refuse_unknown_attributes(Ctx *c, const OnnxOp *op, const Parameters *parameters,
                                      Ref attributes) {
  for (int i = 0; i < attributes->n; i += 2) {
    Spelling spelling = {.word = str_of(attributes->kid[i])};
    bool found = same(spelling.word, "consumed_inputs");  // a hint about memory, in the oldest sets
    for (int j = 0; j < parameters->n; j++) {
      found |= parameters->at[j].name == attributes->kid[i] && !parameters->at[j].variadic;
      consider_spelling(&spelling, str_of(parameters->at[j].name));
    }
    if (!found)
      fail(c, "the attribute '%s' of %s is not supported%s", spelling.word, op->name,
           suggestion(c, &spelling));
  }
}

Ref use_onnx_op(Use u, Ref inputs, Ref attributes) {
  Importer *im = u.im;
  const OnnxOp *op = u.op;
  Ctx *c = u.c;
  const Parameters *parameters = parameters_of(im, op);
  refuse_unknown_attributes(c, op, parameters, attributes);
  int next = 0;
  for (int i = 0; i < parameters->n; i++) {
    const Parameter *p = &parameters->at[i];
    const char *name = str_of(p->name);
    Ref value = NONE, by_name = dict_get(attributes, name);
    if (p->variadic) {
      value = list_slice(c, inputs, next, inputs->n);
      next = inputs->n;
    } else if (!p->attribute && next < inputs->n) {
      value = inputs->kid[next++];
    }
    if (by_name && value != NONE) fail(c, "'%s' is given as an input and as an attribute", name);
    if (by_name) value = by_name;
    if (value == NONE) value = p->fallback;
    if (!value)
      fail(c, "%s needs the %s '%s'", op->name, p->attribute ? "attribute" : "input", name);
    set_local(&u, p->name, value);
  }
  for (int i = next; i < inputs->n; i++)
    if (inputs->kid[i] != NONE) fail(c, "%s takes at most %d inputs", op->name, next);
  if (++im->depth > MAX_USE_DEPTH) fail(c, "operators are nested too deeply");
  Ref result = op->import ? op->import(&u) : evaluate_definition(&u, op->definition, 0, NULL);
  im->depth--;
  return result;
}

// ---- Arguments, for rows written in C. ----

Ref given(const Use *u, const char *name) {
  Ref value = find_local(u, name);
  if (!value) fail(u->c, "%s has no '%s'", u->op->name, name);
  return value;
}

static Ref given_kind(const Use *u, const char *name, Kind kind, const char *what) {
  Ref value = given(u, name);
  if (value->kind != kind) fail(u->c, "'%s' must be %s, not %s", name, what, show(u->c, value));
  return value;
}

Ref given_tensor(const Use *u, const char *name) {
  return shaped_tensor(u->im, given(u, name), name);
}

Ref given_list(const Use *u, const char *name) { return given_kind(u, name, K_LIST, "a list"); }

int64_t given_int(const Use *u, const char *name) {
  return given_kind(u, name, K_INT, "an integer")->i;
}

const char *given_string(const Use *u, const char *name) {
  return str_of(given_kind(u, name, K_STR, "a string"));
}
