/* Every exported function shares these. */
#ifndef RADDLE_INTERFACE_1
#define RADDLE_INTERFACE_1

typedef enum raddle_status {
  RADDLE_OK,
  RADDLE_BAD_SHAPE,     /* An extent is outside its range, or two that must agree do not. */
  RADDLE_BAD_INDEX,     /* An index is out of range. */
  RADDLE_BAD_VALUE,     /* A check or a hook failed, or a pointer is null. */
  RADDLE_NO_SCRATCH,    /* Try again with `scratch_wanted` bytes. */
  RADDLE_NO_ROOM,       /* A result does not fit. Its shape says what would. */
  RADDLE_BAD_CONSTANTS, /* The file of constants is missing, damaged or another export's. */
  RADDLE_STOPPED        /* `should_stop` said so. */
} raddle_status;

/* Start it as zeros, and set what you need. */
typedef struct raddle_context {
  /* All the memory that a call uses, its stack aside. It need not be aligned, and keeps nothing between calls. */
  void *scratch;
  size_t scratch_bytes;
  /* The contents of the .bin file, if there is one: loaded, mapped or linked in, and aligned to 8 bytes. */
  const void *constants;
  size_t constants_bytes;
  /* The most threads to use, up to 256. Results do not depend on it. They come from `parallel_for` or, if that is
     null and the source was compiled with -DRADDLE_PTHREADS, each call starts its own. */
  int threads;
  /* Calls work(job, index) once for each index below `count`, on any threads, and returns when all have. */
  void (*parallel_for)(void *user, int count, void (*work)(void *job, int index), void *job);
  /* Long loops ask now and then, from any thread. */
  int (*should_stop)(void *user);
  /* Passed to those two, and to hooks. */
  void *user;

  /* A call sets the rest. */
  size_t scratch_wanted;
  int64_t failure[3];
} raddle_context;

#endif
