// Reading and making nodes. An rx_node is the compiler's own Node.
#include "api/api.h"
#include "script/script.h"

static Ref inside(const rx_node *node) { return node ? (Ref)node : NONE; }

const char *rx_node_kind(const rx_node *node) { return kind_info[inside(node)->kind].name; }
int32_t rx_node_count(const rx_node *node) { return inside(node)->n; }

const rx_node *rx_node_child(const rx_node *node, int32_t index) {
  return index >= 0 && index < inside(node)->n ? (const rx_node *)inside(node)->kid[index] : NULL;
}

int64_t rx_node_int(const rx_node *node) {
  Ref e = inside(node);
  return has_bytes(e) || e->kind == K_OP || e->kind == K_FLOAT ? 0 : e->i;
}

double rx_node_float(const rx_node *node) {
  return inside(node)->kind == K_FLOAT ? inside(node)->f : 0;
}

const char *rx_node_bytes(const rx_node *node, size_t *size) {
  Ref e = inside(node);
  const Bytes bytes = has_bytes(e)      ? *e->bytes
                      : e->kind == K_OP ? (Bytes){e->op->name, strlen(e->op->name)}
                                        : (Bytes){0};
  if (size) *size = bytes.size;
  return bytes.data;
}

// A NULL node is what a failed call gave, so that call's message stands.
const Ref *each_given(Ctx *c, const Request *r) {
  for (int i = 0; i < r->count; i++) {
    if (!r->nodes[i] && *c->message) fail_again(c);
    if (!r->nodes[i]) fail(c, "no node was given");
  }
  c->pos = 0;
  return (const Ref *)r->nodes;
}

static Ref given_nodes(Ctx *c, const Request *r) {
  return list(c, MAX(r->count, 0), each_given(c, r));
}

static void name_dtype(Ctx *c, void *arg) {
  Request *r = arg;
  const DType dtype = dtype_of(given_nodes(c, r)->kid[0]);
  r->result = returned_text(c, dtype ? dtype_name(c, dtype) : "");
}

const char *rx_node_dtype(rx_context *context, const rx_node *node) {
  return ask(context, name_dtype, (Request){.nodes = &node, .count = 1});
}

// Gives the slots' names, a NUL, and then the traits' names.
static void describe_kind(Ctx *c, void *arg) {
  static const struct {
    int trait;
    const char *name;
  } traits[] = {{TYPE, "type"},   {VARIABLE, "variable"},   {SCALAR, "scalar"},
                {RELAX, "relax"}, {STATEMENT, "statement"}, {BINARY, "binary"}};
  Request *r = arg;
  const KindInfo *info = &kind_info[r->number];
  Text text = {0};
  for (int i = 0; i < info->n_slots; i++)
    put(c, &text, "%s%s ", info->traits & VARIADIC ? "*" : "", info->slots[i].name);
  put(c, &text, "\n");
  for (int i = 0; i < COUNT(traits); i++)
    if (info->traits & traits[i].trait) put(c, &text, "%s ", traits[i].name);
  char *copy = (char *)returned_text(c, text_of(&text));
  copy[strcspn(copy, "\n")] = '\0';
  r->result = copy;
}

rx_entry rx_kind_at(rx_context *context, int32_t index) {
  const char *slots = index >= 0 && index < N_KINDS
                          ? ask(context, describe_kind, (Request){.number = index})
                          : NULL;
  return slots ? (rx_entry){kind_info[index].name, slots, slots + strlen(slots) + 1}
               : (rx_entry){0};
}

static void open_module(Ctx *c, void *arg) {
  Request *r = arg;
  r->result = retain_node(c, own_root(c, r->module));
}

const rx_node *rx_module_node(rx_context *context, const rx_module *module) {
  return ask(context, open_module, (Request){.module = module});
}

static void close_module(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref root = given_nodes(c, r)->kid[0];
  if (root->kind != K_MODULE) WRONG_TYPE(c, fail(c, "expected a module, not %s", show(c, root)));
  r->result = new_module(c, normalize_module(c, root), false);
}

const rx_module *rx_node_module(rx_context *context, const rx_node *node) {
  return ask(context, close_module, (Request){.nodes = &node, .count = 1});
}

static void convert_value(Ctx *c, void *arg) {
  Request *r = arg;
  c->pos = 0;
  r->result = retain_node(c, value_node(c, r->values));
}

const rx_node *rx_value_node(rx_context *context, const rx_value *value) {
  return ask(context, convert_value, (Request){.values = value});
}

static void make(Ctx *c, void *arg) {
  Request *r = arg;
  r->result = retain_node(c, checked_node(c, r->text, r->number, given_nodes(c, r)));
}

const rx_node *rx_make(rx_context *context, const char *kind, int64_t payload,
                       const rx_node *const *children, int32_t count) {
  const Request request = {.text = kind, .number = payload, .nodes = children, .count = count};
  return ask(context, make, request);
}

static void evaluate(Ctx *c, void *arg) {
  Request *r = arg;
  r->result = retain_node(c, read_expression_text(c, r->text, given_nodes(c, r)));
}

const rx_node *rx_eval(rx_context *context, const char *expression, const rx_node *const *values,
                       int32_t count) {
  return ask(context, evaluate, (Request){.text = expression, .nodes = values, .count = count});
}

void rx_node_release(rx_context *context, const rx_node *node) {
  if (context && node) release_node(context->c, (Ref)node);
}
