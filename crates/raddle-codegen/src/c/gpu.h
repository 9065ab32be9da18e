
/* The eight bytes of the table from any byte on. */
INLINE u64 table_word(u64 byte) {
  u32 shift = 8 * (byte & 7);
  return table[byte >> 3] >> shift | table[(byte >> 3) + 1] << 1 << (63 - shift);
}

/* Each piece of the failure goes into its word of the record, under the rank. */
INLINE void fail(u64 record, u64 launch, u64 rank, u64 check, u64 first, u64 second) {
  ATOMIC_MIN_64(&GLOBAL(u64, record), launch);
  _Pragma("unroll 1") for (u32 piece = 0; piece < 10; piece++) {
    u64 whole = piece < 4 ? first : piece < 8 ? second : check;
    ATOMIC_MIN_64(&GLOBAL(u64, record + 8 + 8 * piece), rank << 16 | (whole >> 16 * (piece & 3) & 0xffff));
  }
}
