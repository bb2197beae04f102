// Finding and replacing a kernel's statements.
#include "schedule/primitives/tree.h"

static bool is_body(Ref e) { return e->kind == K_LIST && (e->flags & HAS_PLACE); }
static Ref handle_of(Ref s) {
  return s->kind == K_FOR ? var_of(s) : s->kind == K_BLOCK ? s->kid[BLOCK_NAME] : NULL;
}

const char *describe(Ctx *c, Ref e) {
  if (has_trait(e, STATEMENT)) e = handle_of(e);
  return e->kind == K_SYM ? format(c, "loop '%s'", name_of(e)) : format(c, "block '%s'", str_of(e));
}

// ---- Opening. ----

typedef struct {
  Ref kernel;
  Map seen;
} Names;

static bool has_block(Ctx *c, Ref kernel, Ref name) {
  EACH (block, find_all(c, kernel, K_BLOCK))
    if (handle_of(block) == name) return true;
  return false;
}

static Ref first_free_name(Ctx *c, const Names *names, const char *hint) {
  Ref name = str(c, hint);
  for (int i = 1; map_get(&names->seen, name) || has_block(c, names->kernel, name); i++)
    name = str(c, format(c, "%s_%d", hint, i));
  return name;
}

const char *unused_block_name(Ctx *c, Ref kernel, const char *hint) {
  return str_of(first_free_name(c, &(Names){.kernel = kernel}, hint));
}

// The regions that a block states play no part here, and would go stale.
static Ref tidy_blocks(Ctx *c, Ref e, void *arg) {
  Names *names = arg;
  if (!(e->flags & HAS_PLACE)) return e;
  if (e->kind == K_BLOCK) {
    Ref name =
        map_get(&names->seen, handle_of(e)) ? first_free_name(c, names, name_of(e)) : handle_of(e);
    e = with_kid(c, e, BLOCK_NAME, map_put(c, &names->seen, name, name));
    e = with_kid(c, with_kid(c, e, BLOCK_READS, NONE), BLOCK_WRITES, NONE);
  }
  return map_kids(c, e, tidy_blocks, names);
}

Ref open_schedule(Ctx *c, Ref kernel) {
  if (hides_its_accesses(c, kernel) || find_all(c, kernel, K_ADDRESS)->n)
    fail(c,
         "a kernel that calls functions, takes views or addresses, or leaves a loop early cannot "
         "be scheduled");
  EACH (loop, find_all(c, kernel, K_FOR))
    if (loop->kid[FOR_STEP] != NONE)
      fail(c, "%s has a step; count in steps of 1", describe(c, loop));
  EACH (access, list_join(c, find_all(c, kernel, K_LOAD), find_all(c, kernel, K_STORE)))
    EACH (index, access->kid[LOAD_INDICES])
      if (dtype_lanes(index->dtype) > 1)
        fail(c, "a kernel with vectors of indices cannot be scheduled");
  EACH (buffer, find_all(c, kernel, K_BUFFER))
    if (buffer->kid[BUFFER_STRIDES]->n || buffer->kid[BUFFER_OFFSET] != NONE)
      fail(c, "'%s' has strides or an offset; declare it without", name_of(buffer));
  return tidy_blocks(c, kernel, &(Names){.kernel = kernel});
}

// ---- Finding. ----

static bool descend(Ctx *c, Ref body, Ref handle, Site *site) {
  EACH (s, body) {
    bool found = handle_of(s) == handle;
    if (found) site->node = s;
    EACH (part, s) found = found || (is_body(part) && descend(c, part, handle, site));
    if (!found) continue;
    site->bodies = list_insert(c, site->bodies, 0, body);
    site->statements = list_insert(c, site->statements, 0, s);
    if (s->kind == K_FOR && s != site->node) site->loops = list_insert(c, site->loops, 0, s);
    return true;
  }
  return false;
}

Site find_site(Ctx *c, Ref kernel, Ref handle) {
  Site site = {NULL, empty_list(c), empty_list(c), empty_list(c)};
  if (descend(c, kernel->kid[KERNEL_BODY], handle, &site)) return site;
  if (handle->kind == K_SYM) fail(c, "%s is not in the kernel, or no longer", describe(c, handle));
  Spelling spelling = {.word = str_of(handle)};
  EACH (block, find_all(c, kernel, K_BLOCK)) consider_spelling(&spelling, name_of(block));
  fail(c, "%s is not in the kernel, or no longer%s", describe(c, handle), suggestion(c, &spelling));
}

Site find_loop(Ctx *c, Ref kernel, Ref var) {
  const Site site = find_site(c, kernel, var);
  if ((site.node->kid[FOR_MIN]->flags | site.node->kid[FOR_EXTENT]->flags) & HAS_LOAD)
    fail(c, "the range of %s depends on data", describe(c, var));
  return site;
}

Site find_in_loops(Ctx *c, Ref kernel, Ref handle) {
  const Site site = find_site(c, kernel, handle);
  if (site.statements->n != site.loops->n + 1)
    fail(c, "%s lies within a condition or another block", describe(c, handle));
  return site;
}

Ref find_statement(Ctx *c, Ref kernel, Ref handle) { return find_site(c, kernel, handle).node; }

Ref loops_around(Ctx *c, Ref kernel, Ref block) {
  Refs vars = {0};
  const Site site = find_site(c, kernel, block);
  EACH (s, site.statements) {
    if (s->kind == K_BLOCK && s != site.node) vars.n = 0;
    if (s->kind == K_FOR) PUSH(c, &vars, var_of(s));
  }
  return list_of(c, &vars);
}

static bool collect_outer_blocks(Ctx *c, Ref e, void *names) {
  if (e->kind == K_BLOCK) PUSH(c, (Refs *)names, handle_of(e));
  return e->kind != K_BLOCK && (e->flags & HAS_PLACE);
}

Ref child_blocks(Ctx *c, Ref kernel, Ref handle) {
  Refs names = {0};
  walk(c, last_of(handle == NONE ? kernel : find_statement(c, kernel, handle)),
       collect_outer_blocks, &names);
  return list_of(c, &names);
}

Ref buffers_in(Ctx *c, Ref e, Uses uses) {
  Refs buffers = {0};
  EACH (access, list_join(c, uses & READS ? find_all(c, e, K_LOAD) : NONE,
                          uses & WRITES ? find_all(c, e, K_STORE) : NONE))
    if (refs_find(&buffers, access->kid[LOAD_BUFFER]) < 0)
      PUSH(c, &buffers, access->kid[LOAD_BUFFER]);
  return list_of(c, &buffers);
}

bool writes_any(Ctx *c, Ref statements, Ref buffers) {
  EACH (buffer, buffers_in(c, statements, WRITES))
    if (list_find(buffers, buffer) >= 0) return true;
  return false;
}

// As in TVM, a block with an init is not said to read its own result.
Ref block_buffers(Ctx *c, Ref kernel, Ref name, bool written) {
  Ref block = find_statement(c, kernel, name), outputs = written_outside(c, block);
  Refs inputs = {0};
  EACH (buffer, buffers_in(c, block, READS))
    if (block->kid[BLOCK_INIT] == NONE || list_find(outputs, buffer) < 0) PUSH(c, &inputs, buffer);
  return written ? outputs : list_of(c, &inputs);
}

Ref neighbour_blocks(Ctx *c, Ref kernel, Ref name, bool producers) {
  Ref own = find_statement(c, kernel, name);
  Refs names = {0};
  EACH (other, child_blocks(c, kernel, NONE)) {
    Ref block = find_statement(c, kernel, other);
    if (other != name &&
        writes_any(c, producers ? block : own, buffers_in(c, producers ? own : block, READS)))
      PUSH(c, &names, other);
  }
  return list_of(c, &names);
}

// ---- Replacing. ----

typedef struct {
  Ref old, statements;
} Replacement;

static bool only_allocates(Ref body) {
  EACH (s, body)
    if (s->kind != K_ALLOC) return false;
  return true;
}

static Ref replace_within(Ctx *c, Ref e, void *replacement) {
  const Replacement *r = replacement;
  if (!(e->flags & HAS_PLACE)) return e;
  if (!is_body(e)) return map_kids(c, e, replace_within, replacement);
  Refs body = {0};
  EACH (s, e) {
    Ref changed = s == r->old ? r->statements : LIST(c, replace_within(c, s, replacement));
    const bool emptied = s != r->old && s->kind == K_FOR && changed->kid[0] != s &&
                         only_allocates(changed->kid[0]->kid[FOR_BODY]);
    if (!emptied) push_all(c, &body, changed);
  }
  return body.n == e->n && !memcmp(body.at, e->kid, e->n * sizeof(Ref)) ? e : list_of(c, &body);
}

Ref replace_statement(Ctx *c, Ref kernel, Ref old, Ref statements) {
  return replace_within(c, kernel, &(Replacement){old, statements});
}

Ref allocation_of(Ctx *c, Ref kernel, Ref buffer) {
  EACH (s, find_all(c, kernel, K_ALLOC))
    if (s->kid[ALLOC_BUFFER] == buffer) return s;
  return NULL;
}

Ref allocating_body(Ctx *c, Ref kernel, Ref buffer) {
  Ref allocation = allocation_of(c, kernel, buffer);
  EACH (body, allocation ? find_all(c, kernel, K_LIST) : NONE)
    if (list_find(body, allocation) >= 0) return body;
  return kernel->kid[KERNEL_BODY];
}

Ref move_allocation(Ctx *c, Ref kernel, Ref buffer, Ref loop_var) {
  Ref old = allocation_of(c, kernel, buffer);
  if (old) kernel = replace_statement(c, kernel, old, empty_list(c));
  Ref first = find_statement(c, kernel, loop_var)->kid[FOR_BODY]->kid[0];
  return replace_statement(c, kernel, first, LIST(c, allocate(c, ALLOC_PLAIN, buffer), first));
}

Ref allocate_before(Ctx *c, Ref kernel, Ref body, Ref buffer, Ref user) {
  int at = list_find(body, user);
  while (at && body->kid[at - 1]->kind != K_LET && body->kid[at - 1]->kind != K_ALLOC) at--;
  const AllocKind kind = body == kernel->kid[KERNEL_BODY] ? ALLOC_OF_BLOCK : ALLOC_PLAIN;
  return replace_statement(c, kernel, body->kid[at],
                           LIST(c, allocate(c, kind, buffer), body->kid[at]));
}

// ---- Indices. ----

Facts facts_within(Ctx *c, Ref kernel, Ref loops) {
  Facts facts = {0};
  EACH (param, kernel->kid[KERNEL_PARAMS])
    EACH (size, param->kind == K_BUFFER ? definable_symbols(c, dims_of(param)) : NONE)
      assume_bounds(c, &facts, size, i64(c, 0), NULL);
  EACH (s, loops)
    if (!((s->kid[FOR_MIN]->flags | s->kid[FOR_EXTENT]->flags) & HAS_LOAD))
      assume_bounds(c, &facts, var_of(s), s->kid[FOR_MIN],
                    EXPR(c, "$0 + $1 - 1", s->kid[FOR_MIN], s->kid[FOR_EXTENT]));
  return facts;
}

Ref narrow_index(Ctx *c, Ref e, DType dtype) {
  if (e->kind == K_CAST && e->kid[CAST_VALUE]->dtype == dtype) return e->kid[CAST_VALUE];
  if (e->dtype == dtype || !has_trait(e, BINARY) || (e->flags & HAS_LOAD)) return cast(c, dtype, e);
  return arith(c, e->kind, narrow_index(c, e->kid[LEFT], dtype),
               narrow_index(c, e->kid[RIGHT], dtype));
}

// With more of the loops around it in view, the claim is stronger, but may be easier to show: the
// inner half of a split loop makes sense only beside the outer.
bool is_kept_to_turns(Ctx *c, Ref around, Ref scope, Ref var, Ref buffer) {
  for (int i = around->n - 1; !stays_within_turns(c, scope, var, buffer); i--) {
    if (i < 0) return false;
    scope = with_kid(c, around->kid[i], FOR_BODY, LIST(c, scope));
  }
  return true;
}
