// Prints TensorIR's statements.
#include "script/print/printer.h"

static void print_statements(Printer *p, Ref body);

static void print_indented(Printer *p, Ref body) {
  print_text(p, ":");
  p->indent++;
  print_statements(p, body);
  p->indent--;
}

static void print_keyword(Printer *p, const char *keyword, Ref value, PrintOne print) {
  print_text(p, ", %s=", keyword);
  print(p, value);
}

static void print_scalars(Printer *p, Ref items) { print_tuple(p, items, print_scalar); }

// What follows the '(' of a call that declares a buffer, without the ')'.
static void print_buffer_arguments(Printer *p, Ref buffer) {
  print_scalars(p, buffer->kid[BUFFER_SHAPE]);
  print_text(p, ", \"%s\"", dtype_name(p->c, buffer->dtype));
  if (buffer->kid[BUFFER_STRIDES]->n)
    print_keyword(p, "strides", buffer->kid[BUFFER_STRIDES], print_scalars);
  if (buffer->kid[BUFFER_OFFSET] != NONE)
    print_keyword(p, "elem_offset", buffer->kid[BUFFER_OFFSET], print_scalar);
  if (!same(str_of(buffer->kid[BUFFER_SCOPE]), "global"))
    print_keyword(p, "scope", buffer->kid[BUFFER_SCOPE], print_attribute);
}

static void print_allocation(Printer *p, Ref s) {
  const Ref buffer = s->kid[ALLOC_BUFFER], attrs = s->kid[ALLOC_ATTRS];
  if (s->i == ALLOC_SCALAR && !attrs->n && buffer->kid[BUFFER_SHAPE] == INTS(p->c, 1) &&
      same(str_of(buffer->kid[BUFFER_SCOPE]), "local")) {
    map_put(p->c, &p->scalars, buffer, buffer);
    print_text(p, "%s: T.%s", python_name_for(p, buffer), dtype_name(p->c, buffer->dtype));
    return;
  }
  print_text(p, "%s = T.%salloc_buffer(", python_name_for(p, buffer),
             s->i == ALLOC_OF_BLOCK && !attrs->n ? "sblock_" : "");
  print_buffer_arguments(p, buffer);
  if (attrs->n) print_keyword(p, "annotations", attrs, print_attribute);
  print_text(p, ")");
}

static void print_view(Printer *p, Ref s) {
  const Ref source = s->kid[VIEW_SOURCE];
  print_text(p, "%s = T.%s_buffer(", python_name_for(p, s->kid[VIEW_BUFFER]),
             source->kind == K_REGION ? "match" : "decl");
  if (source->kind == K_REGION) {
    print_region(p, source);
    print_text(p, ", ");
  }
  print_buffer_arguments(p, s->kid[VIEW_BUFFER]);
  if (source->kind != K_REGION) print_keyword(p, "data", source, print_scalar);
  print_text(p, ")");
}

static void print_store(Printer *p, Ref s) {
  Ctx *c = p->c;
  if (s->kid[STORE_MASK] == NONE) {
    print_access(p, s->kid[STORE_BUFFER], s->kid[STORE_INDICES]);
    print_text(p, " = ");
    print_scalar(p, s->kid[STORE_VALUE]);
    return;
  }
  const Ref front =
      list_join(c, LIST(c, s->kid[STORE_BUFFER], s->kid[STORE_VALUE]), s->kid[STORE_INDICES]);
  print_text(p, "T.masked_store(");
  print_each(p, list_append(c, front, s->kid[STORE_MASK]), print_scalar);
  print_text(p, ")");
}

static bool is_plain_loop(Ref s) {
  return s->kind == K_FOR && s->i == SERIAL && s->kid[FOR_STEP] == NONE && !s->kid[FOR_ATTRS]->n;
}

// The loops that one T.grid can stand for; at least `s`.
static Ref perfect_nest(Ctx *c, Ref s) {
  Refs nest = {0};
  for (Ref loop = s; loop && is_plain_loop(loop) && is_int(loop->kid[FOR_MIN], 0);) {
    for (int i = 0; i < nest.n; i++)
      if (mentions(c, loop->kid[FOR_EXTENT], nest.at[i]->kid[FOR_VAR])) return list_of(c, &nest);
    if (nest.n && (loop->kid[FOR_EXTENT]->flags & HAS_LOAD)) break;
    PUSH(c, &nest, loop);
    loop = loop->kid[FOR_BODY]->n == 1 ? loop->kid[FOR_BODY]->kid[0] : NULL;
  }
  return nest.n ? list_of(c, &nest) : LIST(c, s);
}

static void print_extent(Printer *p, Ref loop) {
  if (!is_int(loop->kid[FOR_MIN], 0)) {
    print_scalar(p, loop->kid[FOR_MIN]);
    print_text(p, ", ");
  }
  print_range_end(p, loop->kid[FOR_MIN], loop->kid[FOR_EXTENT]);
}

static void print_loop_variable(Printer *p, Ref loop) {
  map_put(p->c, &p->loops, loop->kid[FOR_VAR], loop);
  print_text(p, "%s", python_name_for(p, loop->kid[FOR_VAR]));
}

static void print_loop(Printer *p, Ref s) {
  static const char *const kinds[] = {"T.serial", "T.parallel", "T.vectorized", "T.unroll",
                                      "T.thread_binding"};
  const Ref nest = perfect_nest(p->c, s);
  const int mark = p->variables.stack.n;
  print_text(p, "for ");
  print_each(p, nest, print_loop_variable);
  print_text(p, " in %s(", nest->n > 1 ? "T.grid" : is_plain_loop(s) ? "range" : kinds[s->i]);
  print_each(p, nest, print_extent);
  if (s->i == THREAD_BOUND) print_keyword(p, "thread", s->kid[FOR_THREAD], print_attribute);
  if (s->kid[FOR_ATTRS]->n) print_keyword(p, "annotations", s->kid[FOR_ATTRS], print_attribute);
  if (s->kid[FOR_STEP] != NONE) print_keyword(p, "step", s->kid[FOR_STEP], print_scalar);
  print_text(p, ")");
  print_indented(p, last_of(nest)->kid[FOR_BODY]);
  release_names(p, mark);
}

// Whether the axis is just a loop's variable over that loop's range.
static bool can_remap(Printer *p, Ref iter) {
  const Ref loop = map_get(&p->loops, iter->kid[ITER_VALUE]);
  return iter->i <= REDUCE && loop && loop->kid[FOR_MIN] == iter->kid[ITER_MIN] &&
         loop->kid[FOR_EXTENT] == iter->kid[ITER_EXTENT];
}

static void print_iter_variable(Printer *p, Ref iter) {
  print_text(p, "%s", python_name_for(p, iter->kid[ITER_VAR]));
}
static void print_iter_value(Printer *p, Ref iter) { print_scalar(p, iter->kid[ITER_VALUE]); }

static void print_axis(Printer *p, Ref iter) {
  static const char *const kinds[] = {"spatial", "reduce", "scan", "opaque"};
  const bool from_zero = is_int(iter->kid[ITER_MIN], 0);
  print_text(p, " = T.axis.%s(%s", kinds[iter->i], from_zero ? "" : "(");
  if (!from_zero) {
    print_scalar(p, iter->kid[ITER_MIN]);
    print_text(p, ", ");
  }
  print_range_end(p, iter->kid[ITER_MIN], iter->kid[ITER_EXTENT]);
  print_text(p, from_zero ? ", " : "), ");
  print_iter_value(p, iter);
  print_text(p, ")");
}

static void print_iters(Printer *p, Ref iters) {
  for (int first = 0, end = 0; first < iters->n; first = end) {
    while (end < iters->n && can_remap(p, iters->kid[end])) end++;
    end = MAX(end, first + 1);
    const Ref run = list_slice(p->c, iters, first, end);
    begin_line(p);
    print_each(p, run, print_iter_variable);
    if (run->n == 1) {
      print_axis(p, run->kid[0]);
      continue;
    }
    print_text(p, " = T.axis.remap(\"");
    EACH (iter, run) print_text(p, iter->i == REDUCE ? "R" : "S");
    print_text(p, "\", ");
    print_list(p, run, print_iter_value);
    print_text(p, ")");
  }
}

static void print_clause(Printer *p, const char *name, Ref items, PrintOne print) {
  begin_line(p);
  print_text(p, "T.%s(", name);
  print_each(p, items, print);
  print_text(p, ")");
}

// Regions are advice, and come before the body, so those that name its variables are left out.
static void print_regions(Printer *p, const char *name, Ref regions, Ref body) {
  if (regions == NONE) return;
  EACH (s, body)
    if ((s->kind == K_LET || s->kind == K_VIEW || s->kind == K_ALLOC) &&
        mentions(p->c, regions, s->kid[s->kind != K_ALLOC]))
      return;
  print_clause(p, name, regions, print_region);
}

// TVM works out the regions that a block does not state, and takes the block's own allocations for
// outer buffers as it does. Such a block states whole buffers instead. `access` is LOAD or STORE.
static Ref regions_of(Ctx *c, Ref block, Ref stated, Kind access) {
  bool allocates = false;
  EACH (s, stated == NONE ? find_all(c, block, K_ALLOC) : NONE) allocates |= s->i != ALLOC_OF_BLOCK;
  if (!allocates) return stated;
  const Ref outer = free_vars(c, block);
  Refs regions = {0};
  EACH (use, list_join(c, find_all(c, block, access), find_all(c, block, K_ADDRESS))) {
    const Ref buffer = use->kid[0], region = whole_region(c, buffer);
    if (list_find(outer, buffer) >= 0 && refs_find(&regions, region) < 0) PUSH(c, &regions, region);
  }
  return list_of(c, &regions);
}

static void print_block(Printer *p, Ref s) {
  Ctx *c = p->c;
  const int mark = p->variables.stack.n;
  print_text(p, "with T.sblock(");
  print_attribute(p, s->kid[BLOCK_NAME]);
  print_text(p, "):");
  p->indent++;
  print_iters(p, s->kid[BLOCK_ITERS]);
  if (s->kid[BLOCK_WHERE] != NONE)
    print_clause(p, "where", LIST(c, s->kid[BLOCK_WHERE]), print_scalar);
  print_regions(p, "reads", regions_of(c, s, s->kid[BLOCK_READS], K_LOAD), s->kid[BLOCK_BODY]);
  print_regions(p, "writes", regions_of(c, s, s->kid[BLOCK_WRITES], K_STORE), s->kid[BLOCK_BODY]);
  if (s->kid[BLOCK_ATTRS]->n)
    print_clause(p, "sblock_attr", LIST(c, s->kid[BLOCK_ATTRS]), print_attribute);
  if (s->kid[BLOCK_INIT] != NONE) {
    begin_line(p);
    print_text(p, "with T.init()");
    print_indented(p, s->kid[BLOCK_INIT]);
  }
  print_statements(p, s->kid[BLOCK_BODY]);
  p->indent--;
  release_names(p, mark);
}

static void print_if(Printer *p, Ref s) {
  const Ref otherwise = s->kid[IF_ELSE];
  print_text(p, "if ");
  print_scalar(p, s->kid[IF_COND]);
  print_indented(p, s->kid[IF_THEN]);
  if (!otherwise->n) return;
  const bool chained = otherwise->n == 1 && otherwise->kid[0]->kind == K_IF;
  begin_line(p);
  print_text(p, chained ? "el" : "else");
  if (chained)
    print_if(p, otherwise->kid[0]);
  else
    print_indented(p, otherwise);
}

static void print_evaluation(Printer *p, Ref value) {
  const bool alone = value->kind == K_INTRIN && intrinsic_info[value->i].class == EFFECT;
  if (!alone) print_text(p, "T.evaluate(");
  print_scalar(p, value);
  if (!alone) print_text(p, ")");
}

static void print_statement(Printer *p, Ref s) {
  begin_line(p);
  switch (s->kind) {
    case K_STORE:
      print_store(p, s);
      break;
    case K_ALLOC:
      print_allocation(p, s);
      break;
    case K_VIEW:
      print_view(p, s);
      break;
    case K_FOR:
      print_loop(p, s);
      break;
    case K_BLOCK:
      print_block(p, s);
      break;
    case K_IF:
      print_if(p, s);
      break;
    case K_EVAL:
      print_evaluation(p, s->kid[EVAL_VALUE]);
      break;
    case K_BREAK:
      print_text(p, "break");
      break;
    case K_CONTINUE:
      print_text(p, "continue");
      break;
    case K_LET:
      print_text(p, "%s: T.let", python_name_for(p, s->kid[LET_VAR]));
      if (s->kid[LET_VAR]->dtype != HANDLE && dtype_lanes(s->kid[LET_VAR]->dtype) == 1)
        print_text(p, "[T.%s]", dtype_name(p->c, s->kid[LET_VAR]->dtype));
      print_text(p, " = ");
      print_scalar(p, s->kid[LET_VALUE]);
      break;
    case K_WHILE:
      print_text(p, "while ");
      print_scalar(p, s->kid[WHILE_COND]);
      print_indented(p, s->kid[WHILE_BODY]);
      break;
    case K_ASSERT:
      print_text(p, "assert ");
      print_each(p, s, print_scalar);
      break;
    case K_ATTR:
      print_text(p, "with T.attr(");
      print_each(p, list_slice(p->c, s, 0, ATTR_BODY), print_attribute);
      print_text(p, ")");
      print_indented(p, s->kid[ATTR_BODY]);
      break;
    case K_RETURN:
      print_text(p, s->kid[RETURN_VALUE] == NONE ? "return" : "return ");
      if (s->kid[RETURN_VALUE] != NONE) print_scalar(p, s->kid[RETURN_VALUE]);
      break;
    default:
      fail(p->c, "internal error: a %s is not a statement", kind_info[s->kind].name);
  }
}

static void print_statements(Printer *p, Ref body) {
  const int mark = p->variables.stack.n;
  EACH (s, body) print_statement(p, s);
  release_names(p, mark);
  if (body->n) return;
  begin_line(p);
  print_text(p, "T.evaluate(0)");
}

// A buffer with symbols is matched to a handle in the body, where they can be declared.
static bool needs_match(Ref param) {
  EACH (part, param)
    if (part->flags & HAS_VAR) return true;
  return false;
}

static bool find_blocks(Ctx *c, Ref e, void *found) {
  (void)c;
  *(bool *)found |= e->kind == K_BLOCK || (e->kind == K_ALLOC && e->i == ALLOC_OF_BLOCK);
  return (e->flags & HAS_PLACE) && !*(bool *)found;
}

// Gives, for each parameter, the handle that stands for it, or else itself.
static Ref print_signature(Printer *p, Ref name, Ref kernel) {
  Ctx *c = p->c;
  bool blocks = false;
  walk(c, kernel->kid[KERNEL_BODY], find_blocks, &blocks);
  const bool private = !is_public(kernel);
  begin_line(p);
  print_text(p, "@T.prim_func%s",
             private && blocks ? "(private=True, s_tir=True)"
             : private         ? "(private=True)"
             : blocks          ? "(s_tir=True)"
                               : "");
  begin_line(p);
  print_text(p, "def %s(", function_name(p, name));
  EACH (param, kernel->kid[KERNEL_PARAMS]) python_name_for(p, param);
  Refs shown = {0};
  EACH (param, kernel->kid[KERNEL_PARAMS]) {
    if (needs_match(param))
      param = new_sym(c, format(c, "var_%s", variable_name(p, param)), HANDLE);
    PUSH(c, &shown, param);
    print_text(p, "%s%s: T.%s", param_at ? ", " : "", variable_name(p, param),
               param->kind == K_SYM ? dtype_name(c, param->dtype) : "Buffer(");
    if (param->kind == K_SYM) continue;
    print_buffer_arguments(p, param);
    print_text(p, ")");
  }
  print_text(p, kernel->dtype ? ") -> T.%s:" : "):", dtype_name(c, kernel->dtype));
  return list_of(c, &shown);
}

void print_kernel(Printer *p, Ref name, Ref kernel) {
  Ctx *c = p->c;
  const Ref shown = print_signature(p, name, kernel);
  Ref body = kernel->kid[KERNEL_BODY];
  p->indent++;
  print_function_attrs(p, 'T', name, kernel);
  declare_symbols(p, free_symbols(c, kernel));
  EACH (param, kernel->kid[KERNEL_PARAMS]) {
    if (shown->kid[param_at] == param) continue;
    begin_line(p);
    print_text(p, "%s = T.match_buffer(%s, ", variable_name(p, param),
               variable_name(p, shown->kid[param_at]));
    print_buffer_arguments(p, param);
    print_text(p, ")");
  }
  // A lone block of this name would be read as the root, and dissolved.
  if (body->n == 1 && body->kid[0]->kind == K_BLOCK && same(name_of(body->kid[0]), "root") &&
      !body->kid[0]->kid[BLOCK_ATTRS]->n)
    body = LIST(c, with_kid(c, body->kid[0], BLOCK_NAME, str(c, "root_")));
  print_statements(p, body);
  p->indent--;
}

bool print_kernel_part(Printer *p, Ref e) {
  if (e->kind == K_BUFFER) {
    print_text(p, "%s: T.Buffer(", variable_name(p, e));
    print_buffer_arguments(p, e);
    print_text(p, ")");
  } else if (e->kind == K_REGION) {
    print_region(p, e);
  } else if (e->kind == K_ITER) {
    print_axis(p, e);
  } else if (has_trait(e, STATEMENT)) {
    print_statement(p, e);
  } else {
    return false;
  }
  return true;
}
