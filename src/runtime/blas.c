// Matrix products through OpenBLAS, which is loaded when the first one is asked for, or through the
// BLAS of the device that holds the operands.
#include "runtime/instance.h"

#ifdef RT_NO_OS

static int rt_multiply(rt_thread *t, const rt_product *product) {
  (void)product;
  return rt_fail(t, "this model needs OpenBLAS, which cannot be loaded here");
}

#else

// CBLAS's constants, and its functions with 32-bit sizes.
enum { RT_ROW_MAJOR = 101, RT_AS_IS = 111, RT_TRANSPOSED = 112 };
static struct {
  void (*sgemm)(int, int, int, int, int, int, float, const void *, int, const void *, int, float,
                void *, int);
  void (*dgemm)(int, int, int, int, int, int, double, const void *, int, const void *, int, double,
                void *, int);
  void (*set_threads)(int);
  int (*get_threads)(void);
} rt_blas;
static bool rt_has_blas;
// The thread count is the process's. The first product to start changes it, and the last to end
// puts it back.
static struct {
  rt_monitor monitor;
  int running, threads_before;
} rt_blas_use;

static void rt_load_blas(void) {
  rt_open_monitor(&rt_blas_use.monitor);
  rt_has_blas = rt_load_api(
      RT_BLAS_LIBRARIES,
      "cblas_sgemm cblas_dgemm openblas_set_num_threads openblas_get_num_threads ", &rt_blas);
}

static int rt_multiply(rt_thread *t, const rt_product *p) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_load_blas);
  if (!rt_has_blas)
    return rt_fail(t, "this model needs OpenBLAS, but " RT_BLAS_LIBRARY " cannot be loaded");
  rt_lock(&rt_blas_use.monitor);
  if (rt_blas_use.running++ == 0) {
    rt_blas_use.threads_before = rt_blas.get_threads();
    rt_blas.set_threads(t->instance->options.threads);
  }
  rt_unlock(&rt_blas_use.monitor);
  const int form = p->transposed ? RT_TRANSPOSED : RT_AS_IS;
  if (p->wide)
    rt_blas.dgemm(RT_ROW_MAJOR, RT_AS_IS, form, p->m, p->n, p->k, 1, p->a, p->a_step, p->b,
                  p->b_step, 0, p->c, p->n);
  else
    rt_blas.sgemm(RT_ROW_MAJOR, RT_AS_IS, form, p->m, p->n, p->k, 1, p->a, p->a_step, p->b,
                  p->b_step, 0, p->c, p->n);
  rt_lock(&rt_blas_use.monitor);
  if (--rt_blas_use.running == 0) rt_blas.set_threads(rt_blas_use.threads_before);
  rt_unlock(&rt_blas_use.monitor);
  return 0;
}

#endif

// The size of a batch axis, counted back from the matrix; 1 where the tensor has no such axis.
static int64_t rt_batch_dim(const rx_tensor *tensor, int back) {
  return back < tensor->ndim - 2 ? tensor->shape[tensor->ndim - 3 - back] : 1;
}

// Which of the tensor's matrices serves the result's matrix `at`.
static int64_t rt_batch_offset(const rx_tensor *tensor, const int64_t *batch, int rank,
                               int64_t at) {
  int64_t offset = 0, stride = 1;
  for (int back = 0; back < rank; back++) {
    const int64_t size = rt_batch_dim(tensor, back);
    if (size > 1) offset += at % size * stride;
    stride *= size;
    at /= batch[rank - 1 - back];
  }
  return offset;
}

RT_API int rt_blas_matmul(rt_thread *t, const rx_value *args, rx_value *out) {
  const rx_tensor *a = &args[0].as.tensor, *b = &args[1].as.tensor;
  const bool transposed = args[2].as.integer;
  if (args[0].kind != RX_VALUE_TENSOR || a->dtype.code != RX_FLOAT || a->dtype.bits < 32 ||
      !a->ndim)
    return rt_misfit(t, "BLAS's operand must be an array of float32 or float64", &args[0]);
  if (args[1].kind != RX_VALUE_TENSOR || !rt_same_dtype(a->dtype, b->dtype) ||
      b->ndim <= transposed)
    return rt_misfit(t, "BLAS's second operand must be an array like the first", &args[1]);
  rt_device *device = rt_device_of(t, a);

  const int64_t k = a->shape[a->ndim - 1];
  const int64_t n = b->ndim > 1 ? b->shape[b->ndim - 1 - transposed] : 1;
  int64_t m = a->ndim > 1 ? a->shape[a->ndim - 2] : 1, shape[RT_MAX_RANK], batches = 1;
  const int longest = a->ndim > b->ndim ? a->ndim : b->ndim, rank = longest > 2 ? longest - 2 : 0;
  bool agree = longest <= RT_MAX_RANK && k == b->shape[b->ndim > 1 ? b->ndim - 2 + transposed : 0];
  for (int back = 0; agree && back < rank; back++) {
    const int64_t x = rt_batch_dim(a, back), y = rt_batch_dim(b, back);
    agree = x == y || x == 1 || y == 1;
    shape[rank - 1 - back] = x == 1 ? y : x;
  }
  if (!agree) return rt_fail(t, "the shapes of matmul's operands do not agree");
  int ndim = rank;
  if (a->ndim > 1) shape[ndim++] = m;
  if (b->ndim > 1) shape[ndim++] = n;
  if (m > INT32_MAX || n > INT32_MAX || k > INT32_MAX)
    return rt_fail(t, "a matrix is too large for BLAS");
  if (rt_new_tensor_on(t, device, a->dtype, ndim, shape, out)) return 1;
  const int64_t bytes = rt_tensor_bytes(&out->as.tensor), width = rt_element_bytes(a->dtype);
  if (!bytes) return 0;
  for (int i = 0; i < rank; i++) batches *= shape[i];
  if (b->ndim <= 2 && batches * m <= INT32_MAX) {
    m *= batches;
    batches = 1;
  }
  const int a_step = k ? (int)k : 1;
  rt_product p = {.m = (int)m,
                  .n = (int)n,
                  .k = (int)k,
                  .a_step = a_step,
                  .b_step = transposed ? a_step : (int)n,
                  .transposed = transposed,
                  .wide = width == sizeof(double)};
  for (int64_t at = 0; at < batches; at++) {
    p.a = (const char *)a->data + rt_batch_offset(a, shape, rank, at) * m * k * width;
    p.b = (const char *)b->data + rt_batch_offset(b, shape, rank, at) * k * n * width;
    p.c = (char *)out->as.tensor.data + at * m * n * width;
    if (device ? rt_multiply_on(t, device, &p) : rt_multiply(t, &p)) return rx_release(out), 1;
  }
  return 0;
}
