// The thread pool.
//
// Each thread owns a contiguous share of a loop, so that successive kernels find their rows in its
// cache. It takes shrinking pieces from the front of its share, then from the back of the others'.
// The caller waits only for workers that have joined a loop, never for one that is still waking.
#include "runtime/instance.h"

#ifdef RT_NO_OS

RT_API void rt_dismiss_team(rx_instance *instance) { (void)instance; }
RT_API int rt_parallel(rt_thread *t, rt_loop_body body, const void *shared, int64_t count,
                       bool worth) {
  (void)worth;
  return count > 0 && (body(t, shared, 0, count) || t->failed);
}

#else

enum {
  RT_SPINS_PER_YIELD = 64,
  RT_SPIN_NANOSECONDS = 1000000,
  RT_UNITS_PER_THREAD = 64,
  RT_WORKER_STACK_BYTES = 4 << 20,
  // The state of a team is a loop's serial number, then these, then the workers that have joined.
  RT_JOINED = 0x3FFF,
  RT_OPEN = 0x4000,
  RT_DISMISSED = 0x8000,
  RT_NEXT_LOOP = 0x10000
};

typedef struct {
  _Alignas(RT_ALIGNMENT) _Atomic uint32_t share;  // the units left: first | end << 16
  _Alignas(RT_ALIGNMENT) rt_team *team;
  rt_thread_id id;
  rt_thread thread;  // unused for member 0, the caller
} rt_member;

struct rt_team {
  _Atomic uint64_t state;
  rt_loop_body body;
  const void *shared;
  int64_t count, unit;  // iterations in all, and per unit
  int size;
  unsigned forks;
  _Alignas(RT_ALIGNMENT) _Atomic int sleepers;
  rt_monitor monitor;
  rt_member members[];
};

// One turn of a wait. Yielding keeps it cheap when threads outnumber CPUs; gives whether it did.
static bool rt_spin(unsigned turn) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
  if (turn % RT_SPINS_PER_YIELD) return false;
  rt_yield();
  return true;
}

static void rt_drain(rt_team *team, rt_thread *t, rt_member *member, bool own) {
  uint32_t share = atomic_load_explicit(&member->share, memory_order_relaxed);
  for (uint32_t first, end; !t->failed && (first = share & 0xFFFF) < (end = share >> 16);) {
    const uint32_t units = (end - first + 3) / 4,
                   rest = own ? share + units : share - (units << 16);
    if (!atomic_compare_exchange_weak(&member->share, &share, rest)) continue;
    const int64_t begin = (own ? first : end - units) * team->unit, size = units * team->unit;
    if (team->body(t, team->shared, begin, size < team->count - begin ? begin + size : team->count))
      rt_fail(t, "a parallel loop failed");
    share = atomic_load_explicit(&member->share, memory_order_relaxed);
  }
}

static void rt_work(rt_team *team, rt_thread *t, int self) {
  for (int i = 0; i < team->size; i++)
    rt_drain(team, t, &team->members[(self + i) % team->size], i == 0);
}

// Gives the team's state once that names a loop other than `done`.
static uint64_t rt_await_loop(rt_team *team, uint64_t done) {
  int64_t deadline = 0;
  for (unsigned turn = 1;; turn++) {
    const uint64_t state = atomic_load_explicit(&team->state, memory_order_acquire);
    if (state / RT_NEXT_LOOP != done) return state;
    if (!rt_spin(turn)) continue;
    if (!deadline) deadline = rt_now() + RT_SPIN_NANOSECONDS;
    if (rt_now() < deadline) continue;
    rt_lock(&team->monitor);
    team->sleepers++;
    while (team->state / RT_NEXT_LOOP == done) rt_sleep(&team->monitor);
    team->sleepers--;
    rt_unlock(&team->monitor);
  }
}

static void *rt_worker(void *arg) {
  rt_member *self = arg;
  rt_team *team = self->team;
  for (uint64_t done = 0;;) {
    uint64_t state = rt_await_loop(team, done);
    if (state & RT_DISMISSED) return NULL;
    if (state & RT_OPEN) {
      if (!atomic_compare_exchange_weak(&team->state, &state, state + 1)) continue;
      self->thread.failed = self->thread.top = 0;
      rt_work(team, &self->thread, (int)(self - team->members));
      team->state--;
    }
    done = state / RT_NEXT_LOOP;
  }
}

static void rt_announce(rt_team *team, uint64_t flags) {
  team->state += RT_NEXT_LOOP + flags;
  if (!team->sleepers) return;
  rt_lock(&team->monitor);
  rt_unlock(&team->monitor);
  rt_wake_all(&team->monitor);
}

// The team may come out smaller than asked for, if the system refuses threads.
static rt_team *rt_gather_team(rx_instance *instance) {
  rt_watch_forks();
  const int wanted = instance->options.threads;
  rt_team *team =
      rt_allocate(&instance->workspace, sizeof *team + (size_t)wanted * sizeof(rt_member));
  if (!team) return NULL;
  team->forks = rt_fork_count();
  rt_open_monitor(&team->monitor);
  for (team->size = 1; team->size < wanted; team->size++) {
    rt_member *member = &team->members[team->size];
    member->team = team;
    member->thread.instance = instance;
    if (!rt_start_thread(&member->id, RT_WORKER_STACK_BYTES, rt_worker, member)) break;
  }
  return team;
}

RT_API void rt_dismiss_team(rx_instance *instance) {
  rt_team *team = instance->team;
  if (!team) return;
  if (team->forks == rt_fork_count()) {
    rt_announce(team, RT_DISMISSED);
    for (int i = 1; i < team->size; i++) rt_join_thread(team->members[i].id);
    rt_close_monitor(&team->monitor);
  }
  for (int i = 1; i < team->size; i++) rt_free_scratch(&team->members[i].thread);
  rt_free(team);
  instance->team = NULL;
}

static rt_team *rt_team_for(rx_instance *instance, int64_t count) {
  if (count < 2 || instance->options.threads < 2 || instance->in_parallel) return NULL;
  if (instance->team && instance->team->forks != rt_fork_count()) rt_dismiss_team(instance);
  if (!instance->team) instance->team = rt_gather_team(instance);
  return instance->team;
}

RT_API int rt_parallel(rt_thread *t, rt_loop_body body, const void *shared, int64_t count,
                       bool worth) {
  rx_instance *instance = t->instance;
  rt_team *team = worth ? rt_team_for(instance, count) : NULL;
  if (!team) return count > 0 && (body(t, shared, 0, count) || t->failed);

  const int size = team->size;
  const int64_t unit = (count - 1) / ((int64_t)size * RT_UNITS_PER_THREAD) + 1;
  const int units = (int)((count - 1) / unit + 1);
  for (int i = 0, first = 0; i < size; i++) {
    const int end = (units * (i + 1) + size - 1) / size;
    atomic_store_explicit(&team->members[i].share, (uint32_t)(first | end << 16),
                          memory_order_relaxed);
    first = end;
  }
  team->body = body;
  team->shared = shared;
  team->count = count;
  team->unit = unit;
  instance->in_parallel = true;
  rt_announce(team, RT_OPEN);
  rt_work(team, t, 0);
  team->state -= RT_OPEN;
  for (unsigned turn = 1; team->state & RT_JOINED; turn++) rt_spin(turn);
  instance->in_parallel = false;
  t->failed |= atomic_load_explicit(&instance->failed, memory_order_relaxed);
  return t->failed;
}

#endif
