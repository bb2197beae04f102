// A module under change.
#include "ir/relax/relax.h"

static Ref key_of(Ref name) { return name->kind == K_GLOBAL ? name->kid[GLOBAL_NAME] : name; }

Mod *mod_open(Ctx *c, Ref module) {
  Mod *m = NEW(c, Mod, 1);
  m->c = c;
  m->attrs = module ? module->kid[MODULE_ATTRS] : empty_dict(c);
  m->infos = module ? module->kid[MODULE_INFOS] : empty_dict(c);
  Ref functions = module ? module->kid[MODULE_FUNCS] : NONE;
  for (int i = 0; i < functions->n; i += 2) mod_set(m, functions->kid[i], functions->kid[i + 1]);
  return m;
}

Ref mod_close(Mod *m) {
  Refs pairs = {0};
  for (int i = 0; i < m->names.n; i++) {
    Ref function = mod_get(m, m->names.at[i]);
    if (!function) continue;
    PUSH(m->c, &pairs, m->names.at[i]);
    PUSH(m->c, &pairs, function);
  }
  return NODE(m->c, K_MODULE, 0, m->attrs, m->infos, dict_of(m->c, &pairs));
}

// NONE marks a name that is listed but has no function now.
Ref mod_get(const Mod *m, Ref name) {
  Ref function = map_get(&m->functions, key_of(name));
  return function == NONE ? NULL : function;
}

void mod_set(Mod *m, Ref name, Ref function) {
  name = key_of(name);
  if (!map_get(&m->functions, name)) PUSH(m->c, &m->names, name);
  map_put(m->c, &m->functions, name, function ? function : NONE);
}

Ref mod_add(Mod *m, const char *hint, Ref function) {
  Ctx *c = m->c;
  Ref stem = str(c, hint), name = stem;
  while (mod_get(m, name)) {
    const int64_t suffix = map_int(&m->suffixes, stem) + 1;
    map_put_int(c, &m->suffixes, stem, suffix);
    name = str(c, format(c, "%s%lld", hint, (long long)suffix));
  }
  mod_set(m, name, function);
  return NODE(c, K_GLOBAL, 0, name);
}

Ref mod_share(Mod *m, const char *hint, Ref function) {
  Ctx *c = m->c;
  Ref key = i64(c, (int64_t)structural_hash(c, function));
  Refs *alike = (Refs *)map_get(&m->by_hash, key);
  if (!alike) alike = (Refs *)map_put(c, &m->by_hash, key, NEW(c, Refs, 1));
  for (int i = 0; i < alike->n; i++) {
    Ref old = mod_get(m, alike->at[i]);
    if (old && equal(c, old, function, NULL)) return alike->at[i];
  }
  PUSH(c, alike, mod_add(m, hint, function));
  return alike->at[alike->n - 1];
}

void mod_prune(Mod *m) {
  Ctx *c = m->c;
  Map reached = {0};
  Refs work = {0};
  for (int i = 0; i < m->names.n; i++) {
    Ref function = mod_get(m, m->names.at[i]);
    if (function && (is_public(function) || function->kind == K_EXTERN))
      PUSH(c, &work, m->names.at[i]);
  }
  while (work.n) {
    Ref name = key_of(work.at[--work.n]), function = mod_get(m, name);
    if (!function || map_get(&reached, name)) continue;
    map_put(c, &reached, name, name);
    push_all(c, &work, find_all(c, function, K_GLOBAL));
  }
  for (int i = 0; i < m->names.n; i++)
    if (!map_get(&reached, m->names.at[i])) mod_set(m, m->names.at[i], NULL);
}

static void mark_globals(Ctx *c, const Mod *m, Map *used) {
  for (int i = 0; i < m->names.n; i++) {
    Ref function = mod_get(m, m->names.at[i]);
    EACH (name, function ? find_all(c, function, K_GLOBAL) : NONE)
      map_put(c, used, key_of(name), name);
  }
}

Ref drop_orphans(Ctx *c, Ref before, Ref after) {
  Mod *m = mod_open(c, after), *old = mod_open(c, before);
  Map was_used = {0};
  mark_globals(c, old, &was_used);
  for (bool dropped = true; dropped;) {
    Map used = {0};
    mark_globals(c, m, &used);
    dropped = false;
    for (int i = 0; i < m->names.n; i++) {
      Ref name = m->names.at[i], function = mod_get(m, name);
      if (!function || is_public(function) || function->kind == K_EXTERN || map_get(&used, name))
        continue;
      if (mod_get(old, name) && !map_get(&was_used, name)) continue;
      mod_set(m, name, NULL);
      dropped = true;
    }
  }
  return mod_close(m);
}
