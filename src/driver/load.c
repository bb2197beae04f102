// Reading a module from either kind of file, and fixing its dimensions.
#include "driver/driver.h"
#include "import/onnx/onnx.h"
#include "os/object.h"
#include "script/script.h"

// Loading a library runs its code, and people take a file that is named like a model for data.
void check_library_name(Ctx *c, const char *path) {
  if (os_is_library_name(path)) return;
  fail(c,
       "'%s' is native code, but is not named as a library, so it was not loaded; if you trust it, "
       "load it from a file whose name ends in " OS_SHARED_EXTENSION,
       path);
}

// Adds the symbols that `sizes` fixes in one parameter to the dict `dims`.
static Ref dims_of_param(Ctx *c, Ref dims, Ref param, Ref sizes) {
  const Ref shape = dims_of(param);
  if (shape->n != sizes->n)
    fail(c, "--shape gives '%s' %d dimensions, but it is %s", name_of(param), sizes->n,
         show(c, type_of(c, param)));
  EACH (dim, shape) {
    const Ref size = sizes->kid[dim_at];
    if (size == NONE) continue;
    const Ref known = dim->kind == K_SYM ? dict_get(dims, name_of(dim)) : dim;
    if (known && known->kind == K_INT && known->i != size->i)
      fail(c, "--shape makes dimension %d of '%s' %lld, but it is %lld", dim_at, name_of(param),
           (long long)size->i, (long long)known->i);
    if (!known) dims = dict_set(c, dims, name_of(dim), size);
  }
  return dims;
}

static Ref dims_of_input(Ctx *c, Ref dims, Ref module, const char *name, Ref sizes) {
  Spelling spelling = {.word = name};
  bool found = false;
  EACH (func, module->kid[MODULE_FUNCS]) {
    if (func->kind != K_FUNC || !is_public(func)) continue;
    EACH (param, func->kid[FUNC_PARAMS]) {
      if (param->kind != K_VAR || !dims_of(param)) continue;
      consider_spelling(&spelling, name_of(param));
      if (!same(name_of(param), name)) continue;
      dims = dims_of_param(c, dims, param, sizes);
      found = true;
    }
  }
  if (!found)
    fail(c, "--shape: there is no input '%s' whose type lists its dimensions%s", name,
         suggestion(c, &spelling));
  return dims;
}

static Ref with_fixed_dims(Ctx *c, Ref module, const Options *options) {
  const Ref shapes = options->shapes;
  Ref dims = options->dims;
  if (!shapes->n && !dims->n) return module;
  verify(c, module);
  c->pos = 0;
  EACH (size, dims)
    if (size == NONE) fail(c, "--dim NAME=? is only for ONNX files");
  for (int i = 0; i < shapes->n; i += 2)
    dims = dims_of_input(c, dims, module, str_of(shapes->kid[i]), shapes->kid[i + 1]);
  return apply_spelling(c, module, "BindSymbolicVars($0)", LIST(c, dims), options);
}

Ref with_open_dims_fixed(Ctx *c, Ref module, const Options *options) {
  if (!options->shapes->n && !options->dims->n) return module;
  Ref dims = empty_dict(c);
  EACH (func, module->kid[MODULE_FUNCS]) {
    if (func->kind != K_FUNC || !is_public(func)) continue;
    EACH (symbol, find_all(c, func->kid[FUNC_PARAMS], K_SYM)) {
      const Ref size = dict_get(options->dims, name_of(symbol));
      if (size && size != NONE) dims = dict_set(c, dims, name_of(symbol), size);
    }
    EACH (param, func->kid[FUNC_PARAMS]) {
      const Ref sizes = dict_get(options->shapes, name_of(param));
      if (sizes && param->kind == K_VAR && dims_of(param) && !is_static(dims_of(param)))
        dims = dims_of_param(c, dims, param, sizes);
    }
  }
  if (!dims->n) return module;
  return apply_spelling(c, module, "BindSymbolicVars($0)", LIST(c, dims), options);
}

Ref read_module(Ctx *c, const char *path, Bytes file, Ref captured, const Options *options) {
  if (os_is_native_code(file.data, file.size)) {
    check_library_name(c, path);
    fail(c, "'%s' is already built; this needs TVMScript or ONNX", path);
  }
  const double start = seconds_now();
  say(c, RX_LOG_PROGRESS, "reading %s", path);
  if (looks_like_onnx(file)) {
    const OnnxOptions onnx = {.path = path,
                              .shapes = options->shapes,
                              .dims = options->dims,
                              .data_dir = options->value[OPTION_DATA_DIR]};
    const Ref module = read_onnx(c, file, &onnx);
    report_time(c, options, "reading", start);
    return module;
  }
  const ReadOptions script = {.module = options->value[OPTION_MODULE], .captured = captured};
  const Ref module = read_script(c, new_source(c, path, file.data, file.size), &script);
  report_time(c, options, "reading", start);
  return with_fixed_dims(c, module, options);
}
