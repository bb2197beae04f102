// Moving tensors between the processes of an MPI job. MPI is loaded when the first one moves.
//
// Before each exchange, every worker tells all the others what it is about to do. One that has
// failed or is exiting sends word of that instead, and does not wait. So nobody enters MPI's own
// collectives unless all do, with the same sizes, and nobody is left waiting in one.
#include "os/runtime/mpi.h"
#include "runtime/instance.h"
#include "runtime/mpi_api.h"

typedef enum { RT_ALL_SUM, RT_ALL_STACK, RT_FIRST_WHOLE, RT_FIRST_PART } rt_exchange;

#ifndef RT_MPI_LIBRARY

static int rt_exchange_tensor(rt_thread *t, rt_exchange kind, const rx_tensor *x, int64_t workers,
                              rx_value *out) {
  (void)kind, (void)x, (void)workers, (void)out;
  return rt_fail(t, "operators between workers need Open MPI on Linux");
}
RT_API void rt_warn_workers(rt_thread *t) { (void)t; }

#else

#include <stdlib.h>

#define RT_MPI_FUNCTION(name, ...) int (*name)(__VA_ARGS__);
#define RT_MPI_HANDLE(name, type) type name;
#define RT_MPI_NAME(name, ...) #name " "
static struct { RT_MPI_FUNCTIONS(RT_MPI_FUNCTION) RT_MPI_HANDLES(RT_MPI_HANDLE) } rt_mpi;

// Short enough for MPI to send it before it is asked for.
enum { RT_NOTICE_TAG = 0x7278, RT_NOTICE_BYTES = 240 };
typedef struct {
  char text[RT_NOTICE_BYTES];
} rt_notice;

// The job is the process's, as MPI's own state is.
static struct {
  rt_monitor monitor;
  const char *obstacle;  // why there is no job
  int rank, size;
  bool started_here;
  unsigned forks;
  char ending[RT_MESSAGE_BYTES];  // if not empty, why the workers are no longer in step
} rt_job;

static void rt_tell_all(const rt_notice *notice) {
  for (int other = 0; other < rt_job.size; other++)
    if (other != rt_job.rank)
      rt_mpi.MPI_Send(notice, sizeof *notice, rt_mpi.ompi_mpi_byte, other, RT_NOTICE_TAG,
                      rt_mpi.ompi_mpi_comm_world);
}

// A forked child is no worker, and the program may have ended MPI itself.
static bool rt_is_in_job(void) {
  int finalized = 1;
  return !rt_job.obstacle && rt_job.forks == rt_fork_count() && !rt_mpi.MPI_Finalized(&finalized) &&
         !finalized;
}

static void rt_leave_job(void) {
  if (!rt_is_in_job()) return;
  if (!*rt_job.ending) rt_tell_all(&(rt_notice){"has exited"});
  if (rt_job.started_here) rt_mpi.MPI_Finalize();
}

static const char *rt_start_mpi(void) {
  // Started by itself, each process would take itself for the whole job, and give partial sums.
  if (!getenv("OMPI_COMM_WORLD_SIZE") && !getenv("PMIX_RANK") && !getenv("PMI_RANK"))
    return "this model needs several workers: start it with mpirun";
  if (!rt_load_api(RT_MPI_LIBRARY " ", RT_MPI_FUNCTIONS(RT_MPI_NAME) RT_MPI_HANDLES(RT_MPI_NAME),
                   &rt_mpi))
    return "this model needs Open MPI, but " RT_MPI_LIBRARY " cannot be loaded";
  int started = 0, level = 0;
  if (rt_mpi.MPI_Initialized(&started) ||
      (!started && rt_mpi.MPI_Init_thread(NULL, NULL, RT_MPI_THREAD_SERIALIZED, &level)) ||
      rt_mpi.MPI_Comm_rank(rt_mpi.ompi_mpi_comm_world, &rt_job.rank) ||
      rt_mpi.MPI_Comm_size(rt_mpi.ompi_mpi_comm_world, &rt_job.size))
    return "MPI cannot be started";
  rt_job.started_here = !started;
  rt_call_at_exit(rt_leave_job);
  return NULL;
}

static void rt_join_job(void) {
  rt_open_monitor(&rt_job.monitor);
  rt_watch_forks();
  rt_job.forks = rt_fork_count();
  rt_job.obstacle = rt_start_mpi();
}

static void rt_lock_job(void) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_join_job);
  rt_lock(&rt_job.monitor);
}

RT_API void rt_warn_workers(rt_thread *t) {
  rt_lock_job();
  if (rt_is_in_job() && !*rt_job.ending) {
    rt_notice notice = {{0}};
    rt_put(&(rt_text){notice.text, 0, sizeof notice.text}, "has failed (%s)", t->instance->message);
    rt_tell_all(&notice);
    rt_put(&(rt_text){rt_job.ending, 0, sizeof rt_job.ending},
           "the workers are out of step, since this one %s", notice.text);
  }
  rt_unlock(&rt_job.monitor);
}

// Fails unless all the workers are about to do the same.
static int rt_agree(rt_thread *t, rt_exchange kind, const rx_tensor *x) {
  static const char *const verbs[] = {"sums", "gathers", "broadcasts", "scatters"};
  rt_notice ours = {{0}}, theirs = {{0}};
  rt_text text = {ours.text, 0, sizeof ours.text},
          ending = {rt_job.ending, 0, sizeof rt_job.ending};
  rt_put(&text, "%s ", verbs[kind]);
  rt_put_type(&text, &(rx_value){RX_VALUE_TENSOR, NULL, {.tensor = *x}});
  // It goes on past a disagreement, so that the others hear from this one too.
  for (int step = 1; step < rt_job.size; step++) {
    const int to = (rt_job.rank + step) % rt_job.size,
              from = (rt_job.rank + rt_job.size - step) % rt_job.size;
    if (rt_mpi.MPI_Sendrecv(&ours, sizeof ours, rt_mpi.ompi_mpi_byte, to, RT_NOTICE_TAG, &theirs,
                            sizeof theirs, rt_mpi.ompi_mpi_byte, from, RT_NOTICE_TAG,
                            rt_mpi.ompi_mpi_comm_world, NULL))
      theirs = (rt_notice){"cannot be reached"};
    if (!ending.used && memcmp(&ours, &theirs, sizeof ours) != 0)
      rt_put(&ending, "worker %d %s, but worker %d %.*s", rt_job.rank, ours.text, from,
             RT_NOTICE_BYTES, theirs.text);
  }
  return ending.used ? rt_fail(t, "%s", rt_job.ending) : 0;
}

static int rt_run_collective(rt_exchange kind, const rx_tensor *x, void *to, int bytes) {
  rt_mpi_group world = rt_mpi.ompi_mpi_comm_world;
  rt_mpi_type byte = rt_mpi.ompi_mpi_byte;
  if (kind == RT_ALL_SUM)
    return rt_mpi.MPI_Allreduce(x->data, to, bytes / (int)sizeof(float), rt_mpi.ompi_mpi_float,
                                rt_mpi.ompi_mpi_op_sum, world);
  if (kind == RT_ALL_STACK)
    return rt_mpi.MPI_Allgather(x->data, bytes, byte, to, bytes, byte, world);
  if (kind == RT_FIRST_PART)
    return rt_mpi.MPI_Scatter(x->data, bytes, byte, to, bytes, byte, 0, world);
  if (rt_job.rank == 0) memcpy(to, x->data, (size_t)bytes);
  return rt_mpi.MPI_Bcast(to, bytes, byte, 0, world);
}

static int rt_exchange_locked(rt_thread *t, rt_exchange kind, const rx_tensor *x, int64_t workers,
                              rx_value *out) {
  if (!rt_is_in_job())
    return rt_fail(t, "%s",
                   rt_job.obstacle ? rt_job.obstacle : "this process has left its MPI job");
  if (*rt_job.ending) return rt_fail(t, "%s", rt_job.ending);
  if (workers && workers != rt_job.size)
    return rt_fail(t, "the model is for %lld workers, but the job has %d", (long long)workers,
                   rt_job.size);
  // A stack gains a first axis, and what is scattered loses its own.
  int64_t shape[RT_MAX_RANK + 1] = {rt_job.size};
  for (int i = 0; i < x->ndim; i++) shape[i + 1] = x->shape[i];
  const int first = kind == RT_ALL_STACK ? 0 : kind == RT_FIRST_PART ? 2 : 1;
  const int64_t bytes = rt_tensor_bytes(x) / (kind == RT_FIRST_PART ? rt_job.size : 1);
  if (bytes > INT32_MAX) return rt_fail(t, "MPI cannot move 2 GiB or more for each worker at once");
  if (rt_new_tensor(t, x->dtype, x->ndim + 1 - first, shape + first, out)) return 1;
  const bool failed = rt_agree(t, kind, x) ||
                      (bytes && rt_run_collective(kind, x, out->as.tensor.data, (int)bytes));
  if (failed) rx_release(out);
  return failed ? rt_fail(t, "MPI cannot move a tensor between the workers") : 0;
}

// `workers` is how many the model counts on, or 0.
static int rt_exchange_tensor(rt_thread *t, rt_exchange kind, const rx_tensor *x, int64_t workers,
                              rx_value *out) {
  rt_lock_job();
  const int status = rt_exchange_locked(t, kind, x, workers, out);
  rt_unlock(&rt_job.monitor);
  return status;
}

#endif

RT_API int rt_workers_sum(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_expect(t, args, RX_VALUE_TENSOR, (rx_dtype){RX_FLOAT, 32, 1}, -1, "what is summed") ||
         rt_exchange_tensor(t, RT_ALL_SUM, &args->as.tensor, 0, out);
}

// (x, workers)
RT_API int rt_workers_stack(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_expect(t, args, RX_VALUE_TENSOR, (rx_dtype){0}, -1, "what is gathered") ||
         rt_exchange_tensor(t, RT_ALL_STACK, &args->as.tensor, args[1].as.integer, out);
}

RT_API int rt_workers_broadcast(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_expect(t, args, RX_VALUE_TENSOR, (rx_dtype){0}, -1, "what is broadcast") ||
         rt_exchange_tensor(t, RT_FIRST_WHOLE, &args->as.tensor, 0, out);
}

RT_API int rt_workers_scatter(rt_thread *t, const rx_value *args, rx_value *out) {
  const rx_tensor *x = &args->as.tensor;
  if (args->kind != RX_VALUE_TENSOR || !x->ndim || !x->shape[0])
    return rt_misfit(t, "what is scattered must have a part for each worker", args);
  return rt_exchange_tensor(t, RT_FIRST_PART, x, x->shape[0], out);
}
