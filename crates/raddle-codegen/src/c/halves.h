/* The exponents of f32 and f16 have biases that differ by 112. A NaN comes out quiet. */
INLINE f32 from_half_u32(u32 x) {
  u32 size = x & 0x7fff, bits = (size << 13) + (112 << 23);
  if (size < 0x400) bits = as_u32((s32)size * 0x1p-24f);
  if (size >= 0x7c00) bits |= size > 0x7c00 ? 0x7fc00000 : 0x7f800000;
  return as_f32(bits | (x & 0x8000) << 16);
}

INLINE u32 to_half_f32(f32 x) {
  u32 size = as_u32(x) & 0x7fffffff;
  u32 bits = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  /* Floats from 0.5 up are spaced as subnormal halves are, so the addition rounds for us. */
  if (size < 113 << 23) bits = as_u32(as_f32(size) + 0.5f) - as_u32(0.5f);
  if (size >= 143 << 23) bits = size > 0x7f800000 ? 0x7e00 | (size >> 13 & 0x3ff) : 0x7c00;
  return bits | (as_u32(x) >> 16 & 0x8000);
}
