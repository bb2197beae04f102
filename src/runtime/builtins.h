// The functions that an operator's `builtin` field may name. Included by runtime.h.
#ifndef RELAXC_RUNTIME_BUILTINS_H
#define RELAXC_RUNTIME_BUILTINS_H

#define RT_BUILTINS(X) X(rt_identity)

#define RT_DECLARE_BUILTIN(name) RT_API int name(rt_thread *t, const rx_value *args, rx_value *out);
RT_BUILTINS(RT_DECLARE_BUILTIN)

#endif
