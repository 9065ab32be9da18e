/* A float that is NaN or does not fit never reaches the cast, where it would be undefined. */
#define TO_INTEGER(bits, T, limit) \
  INLINE u##bits to_i##bits##_##T(T x) { return (s##bits)(abs_##T(x) < limit ? x : -limit); }
TO_INTEGER(32, f32, 2147483648.0f) TO_INTEGER(64, f32, 9223372036854775808.0f)
#ifndef LACKS_F64
TO_INTEGER(32, f64, 2147483648.0) TO_INTEGER(64, f64, 9223372036854775808.0)
#endif
