// A picture of a module in Graphviz's language, for `relaxc graph`.
#include "api/api.h"

enum { LONGEST_LINE = 48, DEEPEST_GROUP = 3 };

typedef struct {
  Ctx *c;
  Mod *mod;
  Text nodes, edges;  // apart, since an edge within a cluster would pull both its ends in
  Map drawn;          // variable -> the number of its node
  Refs devices;
  int count, depth;
} Picture;

// One line of a quoted label.
static const char *line(Ctx *c, const char *text) {
  Text out = {0};
  for (int i = 0; text[i]; i++) {
    if (i >= LONGEST_LINE && (text[i] & 0xC0) != 0x80) return format(c, "%s...\\n", out.at);
    if (text[i] == '"' || text[i] == '\\') put(c, &out, "\\");
    if (text[i] == '&')
      put(c, &out, "&amp;");
    else
      put(c, &out, "%c", (unsigned char)text[i] < ' ' ? ' ' : text[i]);
  }
  return format(c, "%s\\n", text_of(&out));
}

static const char *brief_type(Ctx *c, Ref type) {
  if (type->kind == K_TUPLE_TYPE) return format(c, "tuple of %d", type->n);
  if (!is_tensor(type) || !dims_of(type)) return show(c, type);
  Text out = {0};
  EACH (dim, dims_of(type)) put(c, &out, "%s%s", dim_at ? ", " : "", show(c, dim));
  return format(c, "%s [%s]", dtype_name(c, dtype_of(type)), text_of(&out));
}

static int draw_node(Picture *p, const char *title, Ref type, bool port) {
  static const char *const colours[] = {"#dbeafe", "#fde68a", "#bbf7d0", "#fbcfe8", "#ddd6fe"};
  Ctx *c = p->c;
  const Ref device = type->kind == K_TENSOR_TYPE ? type->kid[TENSOR_VDEVICE] : NONE;
  const char *colour = port ? "#e5e7eb" : "white", *where = "";
  if (device != NONE) {
    if (refs_find(&p->devices, device) < 0) PUSH(c, &p->devices, device);
    colour = colours[refs_find(&p->devices, device) % COUNT(colours)];
    const Ref kind = dict_get(device->kid[VDEVICE_TARGET], "kind");
    const char *name = kind && kind->kind == K_STR ? str_of(kind) : "device";
    where = line(c, format(c, "on %s:%lld", name, (long long)device->i));
  }
  put(c, &p->nodes, "n%d [label=\"%s%s%s\", fillcolor=\"%s\"%s];\n", ++p->count, line(c, title),
      line(c, brief_type(c, type)), where, colour, port ? ", style=\"filled,bold\"" : "");
  return p->count;
}

static void draw_edges(Picture *p, Ref value, int to) {
  EACH (var, free_vars(p->c, value))
    if (map_int(&p->drawn, var))
      put(p->c, &p->edges, "n%d -> n%d;\n", (int)map_int(&p->drawn, var), to);
}

static void begin_cluster(Picture *p, const char *title, const char *colour) {
  put(p->c, &p->nodes, "subgraph cluster%d {\nlabel=\"%s\"; bgcolor=\"%s\";\n", ++p->count,
      line(p->c, title), colour);
}

static const char *title_of(Ctx *c, Ref value) {
  if (value->kind == K_ITEM) return format(c, "field %lld", (long long)value->i);
  if (value->kind == K_CALL) {
    const Ref args = value->kid[CALL_ARGS];
    const bool by_name = op_of(value) && args->n &&
                         (args->kid[0]->kind == K_GLOBAL || args->kid[0]->kind == K_EXTERN);
    if (by_name) return str_of(args->kid[0]->kid[0]);
    return op_of(value) ? op_of(value)->name : show(c, value->kid[CALL_CALLEE]);
  }
  static const char *const titles[N_KINDS] = {[K_TUPLE] = "tuple",
                                              [K_CONST] = "constant",
                                              [K_MATCH_CAST] = "match_cast",
                                              [K_BRANCH] = "if",
                                              [K_FUNC] = "function"};
  return titles[value->kind] ? titles[value->kind] : show(c, value);
}

static bool is_group(Ref func) {
  return func && func->kind == K_FUNC &&
         (attr(func, "Primitive") || attr(func, "Composite") || attr(func, "Codegen"));
}

static int draw_value(Picture *p, Ref value, Ref type);

// Gives the node of the result.
static int draw_seq(Picture *p, Ref seq) {
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    const Ref var = bound_var(binding);
    map_put_int(p->c, &p->drawn, var, draw_value(p, bound_value(binding), type_of(p->c, var)));
  }
  return draw_value(p, seq->kid[SEQ_RESULT], type_of(p->c, seq->kid[SEQ_RESULT]));
}

static int draw_cluster(Picture *p, const char *title, const char *colour, Ref seq) {
  begin_cluster(p, title, colour);
  const int result = draw_seq(p, seq);
  put(p->c, &p->nodes, "}\n");
  return result;
}

static void draw_arm(Picture *p, const char *title, Ref seq, int branch) {
  const int result = draw_cluster(p, title, "#fefce8", seq);
  put(p->c, &p->edges, "n%d -> n%d [style=dashed];\n", result, branch);
}

static int draw_value(Picture *p, Ref value, Ref type) {
  Ctx *c = p->c;
  if (map_int(&p->drawn, value)) return (int)map_int(&p->drawn, value);
  const Ref callee = value->kind == K_CALL ? value->kid[CALL_CALLEE] : NONE;
  const Ref group = callee->kind == K_GLOBAL ? mod_get(p->mod, callee) : NULL;
  if (is_group(group) && p->depth < DEEPEST_GROUP) {
    EACH (param, group->kid[FUNC_PARAMS])
      map_put_int(c, &p->drawn, param, map_int(&p->drawn, operand(value, param_at)));
    p->depth++;
    const int result = draw_cluster(p, title_of(c, value), "#eff6ff", group->kid[FUNC_BODY]);
    p->depth--;
    return result;
  }
  const int self = draw_node(p, title_of(c, value), type, false);
  draw_edges(p, value->kind == K_BRANCH ? value->kid[BRANCH_COND] : value, self);
  if (value->kind != K_BRANCH) return self;
  draw_arm(p, "then", value->kid[BRANCH_THEN], self);
  draw_arm(p, "else", value->kid[BRANCH_ELSE], self);
  return self;
}

static void draw_module(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref module = verified_root(c, r->module), funcs = module->kid[MODULE_FUNCS];
  Picture p = {.c = c, .mod = mod_open(c, module)};
  EACH (func, funcs) {
    if (func->kind != K_FUNC || is_group(func)) continue;
    begin_cluster(&p, str_of(funcs->kid[func_at - 1]), "white");
    EACH (param, func->kid[FUNC_PARAMS])
      map_put_int(c, &p.drawn, param, draw_node(&p, name_of(param), type_of(c, param), true));
    const int result = draw_seq(&p, func->kid[FUNC_BODY]);
    put(c, &p.edges, "n%d -> n%d;\n", result,
        draw_node(&p, "result", func->kid[FUNC_RESULT], true));
    put(c, &p.nodes, "}\n");
  }
  r->result = returned_text(
      c, format(c,
                "digraph {\n"
                "graph [fontname=Helvetica, fontsize=10, labeljust=l, style=rounded, "
                "color=\"#94a3b8\", ranksep=0.3];\n"
                "node [fontname=Helvetica, fontsize=10, shape=box, style=\"filled,rounded\"];\n"
                "edge [arrowsize=0.7, color=\"#475569\"];\n%s%s}\n",
                text_of(&p.nodes), text_of(&p.edges)));
}

const char *rx_graph(rx_context *context, const rx_module *module) {
  return ask(context, draw_module, (Request){.module = module});
}
