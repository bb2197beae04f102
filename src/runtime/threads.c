// The thread pool.
//
// Each thread owns a contiguous share of a loop, so that successive kernels find their rows in its
// cache. It takes shrinking pieces from the front of its share, then from the back of the others'.
// The caller waits only for workers that have joined a loop, never for one that is still waking.
//
// A loop is offered to no more threads than it has turns, and those are started when first needed.
// Each that joins wakes two more, so a loop that is soon over leaves most of them asleep.
#include "runtime/instance.h"

RT_API int64_t rt_thread_count(const rt_thread *t, int64_t most) {
  const int threads = t->instance->options.threads;
  return most < 1 ? 1 : most < threads ? most : threads;
}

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
  // The state of a team is a loop's serial number, how many members it is offered to, two flags,
  // and the workers that have joined.
  RT_JOINED = 0x3FFF,
  RT_OPEN = 0x4000,
  RT_DISMISSED = 0x8000,
  RT_OFFERED = 0x10000,
  RT_NEXT_LOOP = 0x4000000
};

typedef struct {
  _Alignas(RT_ALIGNMENT) _Atomic uint32_t share;  // the units left: first | end << 16
  _Alignas(RT_ALIGNMENT) atomic_bool asleep;
  rt_monitor monitor;
  _Alignas(RT_ALIGNMENT) rt_team *team;
  rt_thread_id id;
  rt_thread thread;  // unused for member 0, the caller
} rt_member;

struct rt_team {
  _Atomic uint64_t state;
  rt_loop_body body;
  const void *shared;
  int64_t count, unit;  // iterations in all, and per unit
  int size, most;       // members so far, and in the end
  unsigned forks;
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

static int rt_offered_to(uint64_t state) { return (int)(state % RT_NEXT_LOOP / RT_OFFERED); }

static void rt_wake(rt_member *member) {
  if (!member->asleep) return;
  rt_lock(&member->monitor);
  rt_unlock(&member->monitor);
  rt_wake_all(&member->monitor);
}

static void rt_work(rt_team *team, rt_thread *t, int self, int size) {
  for (int i = 2 * self + 1; i <= 2 * self + 2 && i < size; i++) rt_wake(&team->members[i]);
  for (int i = 0; i < size; i++) rt_drain(team, t, &team->members[(self + i) % size], i == 0);
}

static bool rt_is_called(uint64_t state, int self, uint64_t done) {
  return state / RT_NEXT_LOOP != done && self < rt_offered_to(state);
}

// Gives the team's state once that offers this member a loop other than `done`.
static uint64_t rt_await_loop(rt_team *team, int self, uint64_t done) {
  rt_member *member = &team->members[self];
  int64_t deadline = 0;
  for (unsigned turn = 1;; turn++) {
    const uint64_t state = atomic_load_explicit(&team->state, memory_order_acquire);
    if (rt_is_called(state, self, done)) return state;
    if (!rt_spin(turn)) continue;
    if (!deadline) deadline = rt_now() + RT_SPIN_NANOSECONDS;
    if (rt_now() < deadline) continue;
    rt_lock(&member->monitor);
    member->asleep = true;
    if (!rt_is_called(team->state, self, done)) rt_sleep(&member->monitor);
    member->asleep = false;
    rt_unlock(&member->monitor);
    deadline = 0;  // if it has missed the loop, another is likely to follow
  }
}

static void *rt_worker(void *arg) {
  rt_member *member = arg;
  rt_team *team = member->team;
  const int self = (int)(member - team->members);
  for (uint64_t done = 0;;) {
    uint64_t state = rt_await_loop(team, self, done);
    if (state & RT_DISMISSED) return NULL;
    if (state & RT_OPEN) {
      if (!atomic_compare_exchange_weak(&team->state, &state, state + 1)) continue;
      member->thread.failed = member->thread.top = 0;
      rt_work(team, &member->thread, self, rt_offered_to(state));
      team->state--;
    }
    done = state / RT_NEXT_LOOP;
  }
}

// No worker changes the state between loops.
static void rt_announce(rt_team *team, int size, uint64_t flags) {
  const uint64_t last = atomic_load_explicit(&team->state, memory_order_relaxed) / RT_NEXT_LOOP;
  team->state = (last + 1) * RT_NEXT_LOOP + (uint64_t)size * RT_OFFERED + flags;
}

static rt_team *rt_new_team(rx_instance *instance) {
  rt_watch_forks();
  const int most = instance->options.threads;
  rt_team *team =
      rt_allocate(&instance->workspace, sizeof *team + (size_t)most * sizeof(rt_member));
  if (!team) return NULL;
  team->forks = rt_fork_count();
  team->size = 1;
  team->most = most;
  return team;
}

// Gives how many of the members that are wanted there are: fewer if the system refuses threads.
static int rt_grow_team(rx_instance *instance, rt_team *team, int wanted) {
  while (team->size < wanted && team->size < team->most) {
    rt_member *member = &team->members[team->size];
    member->team = team;
    member->thread.instance = instance;
    rt_open_monitor(&member->monitor);
    if (rt_start_thread(&member->id, RT_WORKER_STACK_BYTES, rt_worker, member)) {
      team->size++;
    } else {
      rt_close_monitor(&member->monitor);
      team->most = team->size;
    }
  }
  return wanted < team->size ? wanted : team->size;
}

RT_API void rt_dismiss_team(rx_instance *instance) {
  rt_team *team = instance->team;
  if (!team) return;
  if (team->forks == rt_fork_count()) {
    rt_announce(team, team->size, RT_DISMISSED);
    for (int i = 1; i < team->size; i++) rt_wake(&team->members[i]);
    for (int i = 1; i < team->size; i++) rt_join_thread(team->members[i].id);
    for (int i = 1; i < team->size; i++) rt_close_monitor(&team->members[i].monitor);
  }
  for (int i = 1; i < team->size; i++) rt_free_scratch(&team->members[i].thread);
  rt_free(team);
  instance->team = NULL;
}

// The threads for a loop of `count` turns, the caller included. The team has them when it returns.
static int rt_threads_for(rx_instance *instance, int64_t count) {
  if (instance->in_parallel) return 1;
  const int32_t *counter = instance->options.running_calls;
  const int calls = counter ? __atomic_load_n(counter, __ATOMIC_RELAXED) : 1;
  const int share = calls > 1 ? instance->options.threads / calls : instance->options.threads;
  if (count < 2 || share < 2) return 1;
  if (instance->team && instance->team->forks != rt_fork_count()) rt_dismiss_team(instance);
  if (!instance->team && !(instance->team = rt_new_team(instance))) return 1;
  return rt_grow_team(instance, instance->team, count < share ? (int)count : share);
}

RT_API int rt_parallel(rt_thread *t, rt_loop_body body, const void *shared, int64_t count,
                       bool worth) {
  rx_instance *instance = t->instance;
  const int size = worth ? rt_threads_for(instance, count) : 1;
  if (size < 2) return count > 0 && (body(t, shared, 0, count) || t->failed);

  rt_team *team = instance->team;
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
  rt_announce(team, size, RT_OPEN);
  rt_work(team, t, 0, size);
  team->state -= RT_OPEN;
  for (unsigned turn = 1; team->state & RT_JOINED; turn++) rt_spin(turn);
  instance->in_parallel = false;
  t->failed |= atomic_load_explicit(&instance->failed, memory_order_relaxed);
  return t->failed;
}

#endif
