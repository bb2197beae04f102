// Prints a module, and gives everything in it a name that Python can spell.
#include "base/file.h"
#include "script/print/printer.h"
#include "script/read/reader.h"

static const char reserved_names[] =
    "False None True and as assert async await break class continue def del elif else except "
    "finally "
    "for from global if import in is lambda nonlocal not or pass raise return try while with yield "
    "I R T Module TypeVar cls metadata constants range float tvm relaxc";

void print_text(Printer *p, const char *fmt, ...) {
  va_list args;
  va_start(args, fmt);
  put_va(p->c, &p->out, fmt, args);
  va_end(args);
}

void begin_line(Printer *p) { print_text(p, "\n%*s", 4 * p->indent, ""); }

// Latin, Greek and Cyrillic letters, kana, CJK ideographs and Hangul: ranges that Python takes
// whole.
static bool is_letter(const unsigned char *at, int length) {
  static const uint32_t ranges[][2] = {{0xC0, 0xD6},     {0xD8, 0xF6},     {0xF8, 0x131},
                                       {0x141, 0x148},   {0x14A, 0x17E},   {0x391, 0x3A1},
                                       {0x3A3, 0x3CE},   {0x400, 0x481},   {0x3041, 0x3096},
                                       {0x30A1, 0x30FA}, {0x4E00, 0x9FA5}, {0xAC00, 0xD7A3}};
  if (length == 1)
    return *at == '_' || (*at >= '0' && *at <= '9') || ((*at | 32) >= 'a' && (*at | 32) <= 'z');
  uint32_t point = *at & (0x7F >> length);
  for (int i = 1; i < length; i++) point = point << 6 | (at[i] & 0x3F);
  for (int i = 0; length && i < COUNT(ranges); i++)
    if (point >= ranges[i][0] && point <= ranges[i][1]) return true;
  return false;
}

static Ref identifier(Ctx *c, const char *hint) {
  Text text = {0};
  if (!*hint || (*hint >= '0' && *hint <= '9') || starts_with(hint, "__")) put(c, &text, "v");
  for (const char *at = hint, *end = at + strlen(at); at < end;) {
    const int length = utf8_length(at, end - at);
    const bool keep = is_letter((const unsigned char *)at, length);
    put_bytes(c, &text, keep ? at : "_", keep ? length : 1);
    at += MAX(length, 1);
  }
  if (starts_with(text.at, "__")) return identifier(c, text.at);  // Python mangles these in a class
  return str(c, word_in(reserved_names, text.at) ? format(c, "%s_", text.at) : text.at);
}

static const char *give_name(Ctx *c, Naming *naming, Ref node, const char *wanted) {
  const Ref hint = identifier(c, wanted);
  Ref name = hint;
  while (map_int(&naming->taken, name)) {
    const int64_t suffix = map_int(&naming->suffixes, hint) + 1;
    map_put_int(c, &naming->suffixes, hint, suffix);
    name = str(c, format(c, "%s_%lld", str_of(hint), (long long)suffix));
  }
  map_put_int(c, &naming->taken, name, 1);
  PUSH(c, &naming->stack, hint);
  PUSH(c, &naming->stack, name);
  return str_of(map_put(c, &naming->of, node, name));
}

const char *python_name_for(Printer *p, Ref variable) {
  return give_name(p->c, &p->variables, variable, name_of(variable));
}

const char *variable_name(Printer *p, Ref variable) {
  const Ref name = map_get(&p->variables.of, variable);
  return name ? str_of(name) : python_name_for(p, variable);
}

void release_names(Printer *p, int mark) {
  Naming *naming = &p->variables;
  while (naming->stack.n > mark) {
    map_put_int(p->c, &naming->taken, naming->stack.at[--naming->stack.n], 0);
    map_put_int(p->c, &naming->suffixes, naming->stack.at[--naming->stack.n], 0);
  }
}

const char *function_name(Printer *p, Ref name) {
  const Ref known = map_get(&p->functions.of, name);
  return known ? str_of(known) : give_name(p->c, &p->functions, name, str_of(name));
}

void print_function_attrs(Printer *p, char dialect, Ref name, Ref function) {
  Ref attrs = attrs_of(function);
  if (name && !same(function_name(p, name), str_of(name))) {
    begin_line(p);
    print_text(p, "%c.func_name(", dialect);
    print_attribute(p, name);
    print_text(p, ")");
  }
  if (name && attr(function, "global_symbol") == name)
    attrs = dict_set(p->c, attrs, "global_symbol", NULL);
  if (!attrs->n) return;
  begin_line(p);
  print_text(p, "%c.func_attr(", dialect);
  print_attribute(p, attrs);
  print_text(p, ")");
}

void declare_symbols(Printer *p, Ref symbols) {
  EACH (symbol, symbols) {
    begin_line(p);
    print_text(p, "%s = T.%s()", variable_name(p, symbol), dtype_name(p->c, symbol->dtype));
  }
}

static void print_class_call(Printer *p, const char *callee, Ref dict) {
  if (!dict->n) return;
  begin_line(p);
  print_text(p, "%s(", callee);
  print_attribute(p, dict);
  print_text(p, ")");
}

static void print_member(Printer *p, Ref name, Ref function) {
  p->variables = (Naming){0};
  p->scalars = (Map){0};
  p->uses = (Map){0};
  p->bare_int = function->kind == K_KERNEL ? I32 : I64;
  if (function->kind == K_KERNEL) print_kernel(p, name, function);
  if (function->kind == K_FUNC) print_function(p, name, function_name(p, name), function);
  if (function->kind != K_EXTERN) return;
  begin_line(p);
  print_text(p, "%s = ", function_name(p, name));
  print_relax(p, function);
}

static void verify_quietly(Ctx *c, void *module) { verify(c, module); }

static void print_class(Printer *p, Ref module) {
  Ctx *c = p->c;
  const Ref funcs = module->kid[MODULE_FUNCS];
  const bool well_formed = protect(c, verify_quietly, (void *)module);
  if (!well_formed && c->out_of_memory) fail_again(c);
  print_text(p, "@I.ir_module%s\nclass Module:", well_formed ? "" : "(check_well_formed=False)");
  p->indent = 1;
  const size_t empty = p->out.n;
  print_class_call(p, "I.module_attrs", module->kid[MODULE_ATTRS]);
  print_class_call(p, "I.module_global_infos", module->kid[MODULE_INFOS]);
  for (int i = 0; i < funcs->n; i += 2)
    if (identifier(c, str_of(funcs->kid[i])) == funcs->kid[i]) function_name(p, funcs->kid[i]);
  EACH (function, funcs) {
    p->variables = (Naming){0};
    if (function->kind == K_FUNC) name_signature(p, function);
  }
  static const Kind order[] = {K_KERNEL, K_EXTERN, K_FUNC, K_FUNC};  // and `main` last
  int printed = 0;
  for (int group = 0; group < COUNT(order); group++)
    for (int i = 0; i < funcs->n; i += 2) {
      const Ref name = funcs->kid[i], function = funcs->kid[i + 1];
      if (function->kind != order[group] ||
          (function->kind == K_FUNC && same(str_of(name), "main")) != (group == 3))
        continue;
      if (printed++) print_text(p, "\n");
      print_member(p, name, function);
    }
  print_text(p, p->out.n == empty ? "\n    pass\n" : "\n");
}

// Puts the imports and definitions that the printed text needs in front of it.
static const char *with_prelude(Printer *p, const char *constants_path) {
  const Text body = p->out;
  p->out = (Text){0};
  if (p->type_vars.n) print_text(p, "# from typing import TypeVar\n");
  print_text(p, "# from tvm.script import ir as I\n");
  if (strstr(body.at, "T.")) print_text(p, "# from tvm.script import tirx as T\n");
  if (strstr(body.at, "R.")) print_text(p, "# from tvm.script import relax as R\n");
  print_text(p, "\n");
  print_metadata(p, constants_path);
  for (int i = 0; i < p->type_vars.n; i++)
    print_text(p, "%s = TypeVar(\"%s\")\n", str_of(p->type_vars.at[i]), str_of(p->type_vars.at[i]));
  put_bytes(p->c, &p->out, body.at, body.n);
  return p->out.at;
}

static const char *print_module(Ctx *c, Ref module, const char *constants_path) {
  Printer p = {.c = c, .mod = mod_open(c, module), .bare_int = I64};
  print_class(&p, module);
  return with_prelude(&p, constants_path);
}

const char *print_node(Ctx *c, Ref e) {
  if (e->kind == K_MODULE) return print_module(c, e, NULL);
  Printer p = {.c = c, .mod = mod_open(c, NULL), .bare_int = I64};
  if (e->kind == K_FUNC || e->kind == K_KERNEL) {
    const Ref symbol = attr(e, "global_symbol");
    if (e->kind == K_FUNC) name_signature(&p, e);
    print_member(&p, symbol && symbol->kind == K_STR ? symbol : str(c, "main"), e);
    print_text(&p, "\n");
    return with_prelude(&p, NULL);
  }
  if (has_trait(e, TYPE))
    print_type(&p, e);
  else if (!print_kernel_part(&p, e) && !print_function_part(&p, e))
    print_relax(&p, e);
  const char *text = text_of(&p.out);
  return text + strspn(text, "\n");
}

const char *print_script(Ctx *c, Ref module) { return print_module(c, module, NULL); }

void save_script(Ctx *c, Ref module, const char *path) {
  const bool is_stream = os_is_stream(path);
  begin_group(c, folder_of(c, path));
  Output *out = begin_output(c, path);
  const char *text =
      print_module(c, module, is_stream ? NULL : with_extension(c, path, ".constants.safetensors"));
  write_output(c, out, text, strlen(text));
  commit_output(c, out);
  end_group(c);
}
