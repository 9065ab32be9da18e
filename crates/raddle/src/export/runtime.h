/* What raddle's runtime does for a program: memory, threads and failures. */

#include <stdio.h>
#ifdef RADDLE_PTHREADS
#include <pthread.h>
#endif

#define MOST_THREADS 256

typedef struct { s64 check, values[2]; } Failure;
typedef struct { u64 next, end; } Heap;
/* The caller's buffer for a result, which serves the slot at this offset in the arena. */
typedef struct { u64 slot, address, bytes; } Offer;

/* The first bytes of each thread's scratch. */
typedef struct { Heap heap; u64 start; } Seat;

typedef struct {
  raddle_context *caller;
  int threads;
  u64 seats, arena;
  Heap heap;
  const Offer *offers;
  u64 *delivered;
  struct Crew *crew;
  /* Where a request that the heap could not meet would have ended. */
  u64 refused;
} Call;

/* Generated code knows where the fields up to `call` are. */
typedef struct {
  s64 task;
  u64 scratch, scratch_bytes;
  Failure failure;
  Parallel parallel;
  Entry external;
  Call *call;
  bool is_task;
} Context;

INLINE u64 plus(u64 x, u64 y) { u64 sum; return __builtin_add_overflow(x, y, &sum) ? SIZE_MAX : sum; }
INLINE u64 times(u64 x, u64 y) { u64 product; return __builtin_mul_overflow(x, y, &product) ? SIZE_MAX : product; }
INLINE u64 natural(s64 x) { return x < 0 ? 0 : x; }
INLINE u64 padded(u64 bytes) { return plus(bytes, -bytes % ALIGNMENT); }
INLINE int clamped(int threads) { return threads < 1 ? 1 : threads > MOST_THREADS ? MOST_THREADS : threads; }

INLINE u64 seat_scratch(const Call *call, int seat) {
  return call->seats + (u64)seat * (ALIGNMENT + SCRATCH_BYTES) + ALIGNMENT;
}

/* The scratch that does not depend on run-time sizes, with what aligning it may skip. */
INLINE u64 fixed_bytes(int threads) {
  return plus(padded(plus(ALIGNMENT, ARENA_BYTES)), times(clamped(threads), ALIGNMENT + SCRATCH_BYTES));
}

static raddle_status conclude(raddle_context *caller, s64 check, s64 first, s64 second) {
  caller->failure[0] = check, caller->failure[1] = first, caller->failure[2] = second;
  return messages[check].status;
}

/* Threads. */

typedef struct {
  Context *context;
  Entry task;
  const u64 *arguments;
  s64 count, next, lowest;
  int width;
  bool is_locked;
} Job;

static void take_part(void *opaque, int seat) {
  Job *job = opaque;
  const Context *outer = job->context;
  for (s64 task; (task = __atomic_fetch_add(&job->next, 1, __ATOMIC_RELAXED)) < job->count;) {
    Context own = {task, seat_scratch(outer->call, seat), SCRATCH_BYTES, {0}, outer->parallel, outer->external, outer->call, 1};
    job->task(job->arguments, &own);
    if (!own.failure.check) continue;
    while (__atomic_test_and_set(&job->is_locked, __ATOMIC_ACQUIRE)) continue;
    if (task < job->lowest) job->lowest = task, job->context->failure = own.failure;
    __atomic_clear(&job->is_locked, __ATOMIC_RELEASE);
  }
}

#ifdef RADDLE_PTHREADS
/* Workers start at the first job that wants them, and end with the call. */
typedef struct Crew {
  pthread_mutex_t lock;
  pthread_cond_t has_work, is_idle;
  Job *job;
  u64 jobs;
  int started, seated, busy;
  bool is_dismissed;
  pthread_t workers[MOST_THREADS];
} Crew;

static void *labour(void *opaque) {
  Crew *crew = opaque;
  pthread_mutex_lock(&crew->lock);
  int seat = ++crew->seated;
  for (u64 done = 0; !crew->is_dismissed;) {
    Job *job = crew->job;
    if (!job || done == crew->jobs || seat >= job->width) {
      pthread_cond_wait(&crew->has_work, &crew->lock);
      continue;
    }
    done = crew->jobs, crew->busy++;
    pthread_mutex_unlock(&crew->lock);
    take_part(job, seat);
    pthread_mutex_lock(&crew->lock);
    if (!--crew->busy) pthread_cond_signal(&crew->is_idle);
  }
  pthread_mutex_unlock(&crew->lock);
  return NULL;
}

/* A thread that the system refuses only makes the job narrower. */
static void share(Crew *crew, Job *job) {
  while (crew->started + 1 < job->width && !pthread_create(&crew->workers[crew->started], NULL, labour, crew))
    crew->started++;
  pthread_mutex_lock(&crew->lock);
  crew->job = job, crew->jobs++;
  pthread_cond_broadcast(&crew->has_work);
  pthread_mutex_unlock(&crew->lock);
  take_part(job, 0);
  pthread_mutex_lock(&crew->lock);
  crew->job = NULL;
  while (crew->busy) pthread_cond_wait(&crew->is_idle, &crew->lock);
  pthread_mutex_unlock(&crew->lock);
}

static void dismiss(Crew *crew) {
  pthread_mutex_lock(&crew->lock);
  crew->is_dismissed = 1;
  pthread_cond_broadcast(&crew->has_work);
  pthread_mutex_unlock(&crew->lock);
  for (int worker = 0; worker < crew->started; worker++) pthread_join(crew->workers[worker], NULL);
  pthread_cond_destroy(&crew->has_work), pthread_cond_destroy(&crew->is_idle), pthread_mutex_destroy(&crew->lock);
}
#endif

/* A negative count stands for tasks that are too short to share. */
static void run_tasks(void *opaque, Entry task, const u64 *arguments, s64 count) {
  Context *context = opaque;
  Call *call = context->call;
  int width = count < call->threads ? (int)natural(count) : call->threads;
  if (width < 2 || context->is_task) {
    for (s64 index = 0; index < (count < 0 ? -count : count); index++) context->task = index, task(arguments, context);
    return;
  }
  Job job = {context, task, arguments, count, 0, count, width, 0};
  if (call->caller->parallel_for) call->caller->parallel_for(call->caller->user, width, take_part, &job);
#ifdef RADDLE_PTHREADS
  else share(call->crew, &job);
#endif
}

/* Buffers of run-time size. A shared one is never freed. A task's own come from its seat's heap, which the task's
   end empties. Buffers and heaps double when they grow, so all that one ever had is under four times its need. */

static u64 take_shared(Call *call, u64 bytes) {
  u64 address = __atomic_load_n(&call->heap.next, __ATOMIC_RELAXED), end;
  while ((end = plus(address, bytes)) <= call->heap.end)
    if (__atomic_compare_exchange_n(&call->heap.next, &address, end, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return address;
  /* Any one refusal will do. Their sum would count memory that tasks would have used in turn. */
  __atomic_store_n(&call->refused, end, __ATOMIC_RELAXED);
  return 0;
}

static u64 take_private(Call *call, Seat *seat, u64 bytes) {
  if (bytes > seat->heap.end - seat->heap.next) {
    u64 doubled = 2 * (seat->heap.end - seat->start), length = bytes > doubled ? bytes : doubled;
    u64 address = take_shared(call, length);
    if (!address) return 0;
    *seat = (Seat){{address, address + length}, address};
  }
  return (seat->heap.next += bytes) - bytes;
}

/* Takes the address of a slot, a count and that many factors. */
static bool reserve(Call *call, Seat *seat, const u64 *request) {
  u64 slot = request[0], held = AT(u64, slot + 8), bytes = 1, address = 0;
  for (u64 factor = 0; factor < request[1]; factor++) bytes = times(bytes, natural(request[2 + factor]));
  if (bytes <= held) return 1;
  for (const Offer *offer = call->offers; offer->slot != SIZE_MAX; offer++)
    if (slot == call->arena + offer->slot && bytes <= offer->bytes) address = offer->address, bytes = offer->bytes;
  if (!address) {
    bytes = padded(bytes > 2 * held ? bytes : 2 * held);
    address = slot < call->arena ? take_private(call, seat, bytes) : take_shared(call, bytes);
  }
  if (address) AT(u64, slot) = address, AT(u64, slot + 8) = bytes;
  return address != 0;
}

static void serve(const u64 *request, void *opaque) {
  Context *context = opaque;
  Call *call = context->call;
  raddle_context *caller = call->caller;
  Seat *seat = (Seat *)(context->scratch - ALIGNMENT);
  s64 check = 0;
  switch ((s64)request[0]) {
  case SERVICE_POLL: check = caller->should_stop && caller->should_stop(caller->user) ? CHECK_STOPPED : 0; break;
  case SERVICE_RESERVE: check = reserve(call, seat, request + 1) ? 0 : CHECK_SCRATCH; break;
  case SERVICE_DELIVER: *call->delivered++ = request[1]; break;
  case SERVICE_RELEASE: seat->heap.next = seat->start; break;
  default: check = run_hook(request[0], request + 1, caller->user, !context->failure.check);
  }
  if (check && !context->failure.check) context->failure = (Failure){check, {0, 0}};
}

static raddle_status lack_scratch(raddle_context *caller, u64 wanted) {
  caller->scratch_wanted = wanted;
  return conclude(caller, CHECK_SCRATCH, wanted, caller->scratch_bytes);
}

/* Runs the program. The last of `count` arguments becomes the arena. One with `spare` bytes is a result that the
   caller has no room for, and goes to the scratch, so that its shape can still be found. */
static raddle_status enter(raddle_context *caller, u64 *arguments, const u64 *spare, int count, const Offer *offers, u64 *delivered) {
  Call call = {.caller = caller, .threads = clamped(caller->threads), .offers = offers, .delivered = delivered};
  u64 start = (u64)caller->scratch, fixed = fixed_bytes(call.threads);
  if (!start || caller->scratch_bytes < fixed) return lack_scratch(caller, fixed);
  call.seats = padded(start);
  call.arena = arguments[count - 1] = seat_scratch(&call, call.threads) - ALIGNMENT;
  call.heap = (Heap){padded(call.arena + ARENA_BYTES), start + caller->scratch_bytes};
  for (int seat = 0; seat < call.threads; seat++) memset((void *)(seat_scratch(&call, seat) - ALIGNMENT), 0, sizeof(Seat));
  for (int position = 0; position < count; position++)
    if (spare[position] && !(arguments[position] = take_shared(&call, padded(spare[position]))))
      return lack_scratch(caller, plus(call.refused - start, ALIGNMENT));
  Context context = {0, seat_scratch(&call, 0), SCRATCH_BYTES, {0}, run_tasks, serve, &call, 0};
#ifdef RADDLE_PTHREADS
  Crew crew;
  if (call.threads > 1 && !caller->parallel_for) {
    crew = (Crew){.lock = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER, .is_idle = PTHREAD_COND_INITIALIZER};
    call.crew = &crew;
  }
#endif
  if (!caller->parallel_for && !call.crew) call.threads = 1;
  raddle_entry(arguments, &context);
#ifdef RADDLE_PTHREADS
  if (call.crew) dismiss(call.crew);
#endif
  if (context.failure.check == CHECK_SCRATCH) {
    /* More may be asked for later on, so growing by half at least keeps the attempts few. */
    u64 asked = plus(call.refused - start, ALIGNMENT), grown = caller->scratch_bytes / 2 * 3;
    return lack_scratch(caller, asked > grown ? asked : grown);
  }
  return conclude(caller, context.failure.check, context.failure.values[0], context.failure.values[1]);
}

INLINE void place(void *target, u64 source, u64 bytes) {
  if (bytes && (u64)target != source) memmove(target, (const void *)source, bytes);
}

/* In a message, %0 and %1 stand for the values, %u for the first as unsigned, and %% for %. */
static size_t spell(const raddle_context *caller, char *text, size_t room) {
  u64 check = caller ? caller->failure[0] : CHECK_CONTEXT, length = 0;
  for (const char *next = messages[check < sizeof messages / sizeof *messages ? check : 0].text; *next; next++) {
    char piece[24] = {*next};
    if (*next == '%' && *++next == 'u') snprintf(piece, sizeof piece, "%lu", (u64)caller->failure[1]);
    else if (*piece == '%' && *next != '%') snprintf(piece, sizeof piece, "%ld", (s64)caller->failure[1 + *next - '0']);
    for (const char *letter = piece; *letter; letter++, length++)
      if (length + 1 < room) text[length] = *letter;
  }
  if (room) text[length < room ? length : room - 1] = 0;
  return length;
}

#if CONSTANTS_BYTES
static const u64 seal[] = {SEAL};

static raddle_status inspect(raddle_context *caller, const void *constants, u64 bytes) {
  if (!constants || bytes != CONSTANTS_BYTES) return conclude(caller, CHECK_LENGTH, constants ? bytes : 0, CONSTANTS_BYTES);
  return conclude(caller, memcmp(constants, seal, sizeof seal) ? CHECK_SEAL : 0, 0, 0);
}

static raddle_status read_constants(raddle_context *caller, const char *path, void *memory, u64 room) {
  if (!caller) return RADDLE_BAD_VALUE;
  if (!memory || room < CONSTANTS_BYTES) return conclude(caller, CHECK_MEMORY, memory ? room : 0, CONSTANTS_BYTES);
  FILE *file = path ? fopen(path, "rb") : NULL;
  if (!file) return conclude(caller, CHECK_FILE, 0, 0);
  u64 bytes = fread(memory, 1, CONSTANTS_BYTES, file);
  if (fgetc(file) != EOF) bytes = fseek(file, 0, SEEK_END) ? bytes + 1 : (u64)ftell(file);
  bool has_failed = ferror(file) != 0;
  fclose(file);
  raddle_status status = has_failed ? conclude(caller, CHECK_FILE, 0, 0) : inspect(caller, memory, bytes);
  if (!status) caller->constants = memory, caller->constants_bytes = bytes;
  return status;
}
#endif
