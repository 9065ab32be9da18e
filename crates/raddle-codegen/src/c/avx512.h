/* As for AVX2, for vectors of 512 bits. The builtins take a mask of lanes, and many a rounding mode. */
#if defined(X86) && defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512VL__)

typedef long long quads8 __attribute__((vector_size(64)));
#define AS_SET 4
#define FIRST(count) ((1u << (count)) - 1)

#define sqrt_f32x16(x) X86(sqrtps512_mask)(x, x, -1, AS_SET)
#define sqrt_f64x8(x) X86(sqrtpd512_mask)(x, x, -1, AS_SET)
#define ROUND(suffix, mode, x) X86(rndscale##suffix##_mask)(x, mode, x, -1, AS_SET)
#define round_f32x16(x) ROUND(ps, 8, x)
#define round_f64x8(x) ROUND(pd, 8, x)
#define floor_f32x16(x) ROUND(ps, 9, x)
#define floor_f64x8(x) ROUND(pd, 9, x)
#define ceil_f32x16(x) ROUND(ps, 10, x)
#define ceil_f64x8(x) ROUND(pd, 10, x)
#define trunc_f32x16(x) ROUND(ps, 11, x)
#define trunc_f64x8(x) ROUND(pd, 11, x)
#define fma_f32x16(x, y, z) X86(vfmaddps512_mask)(x, y, z, -1, AS_SET)
#define fma_f64x8(x, y, z) X86(vfmaddpd512_mask)(x, y, z, -1, AS_SET)

#define lesser_f32x16(x, y) X86(minps512_mask)(x, y, x, -1, AS_SET)
#define lesser_f64x8(x, y) X86(minpd512_mask)(x, y, x, -1, AS_SET)
#define lesser_s32x16(x, y) X86(pminsd512_mask)(x, y, x, -1)
#define greater_f32x16(x, y) X86(maxps512_mask)(x, y, x, -1, AS_SET)
#define greater_f64x8(x, y) X86(maxpd512_mask)(x, y, x, -1, AS_SET)
#define greater_s32x16(x, y) X86(pmaxsd512_mask)(x, y, x, -1)

#define mask_bits_u32x16(x) (u32)X86(cvtd2mask512)((s32x16)x)
#define mask_bits_u64x8(x) (u32)X86(cvtq2mask512)((quads8)x)

#define to_i32_f32x16(x) TRUNCATE(u32x16, "=x", "vcvttps2dq", x)
#define to_i32_f64x8(x) TRUNCATE(u32x8, "=x", "vcvttpd2dq", x)
#define to_i64_f32x8(x) TRUNCATE(u64x8, "=x", "vcvttps2qq", x)
#define to_i64_f64x8(x) TRUNCATE(u64x8, "=x", "vcvttpd2qq", x)

#define f64x8_from_f32x8(x) X86(cvtps2pd512_mask)(x, (f64x8){0}, -1, AS_SET)
#define f32x8_from_f64x8(x) X86(cvtpd2ps512_mask)(x, (f32x8){0}, -1, AS_SET)
#define u32x16_from_u8x16(x) (u32x16)X86(pmovzxbd512_mask)((bytes16)x, (s32x16){0}, -1)
#define u32x16_from_u16x16(x) (u32x16)X86(pmovzxwd512_mask)((s16x16)x, (s32x16){0}, -1)
#define u8x16_from_u32x16(x) (u8x16)X86(pmovdb512_mask)((s32x16)x, (bytes16){0}, -1)
#define u16x16_from_u32x16(x) (u16x16)X86(pmovdw512_mask)((s32x16)x, (s16x16){0}, -1)
#define from_half_u32x16(x) X86(vcvtph2ps512_mask)((s16x16)u16x16_from_u32x16(x), (f32x16){0}, -1, AS_SET)
#define to_half_f32x16(x) u32x16_from_u16x16(X86(vcvtps2ph512_mask)(x, 0, (s16x16){0}, -1))

#define load_first_f32x16(address, count) X86(loadups512_mask)((void *)address, (f32x16){0}, FIRST(count))
#define load_first_f64x8(address, count) X86(loadupd512_mask)((void *)address, (f64x8){0}, FIRST(count))
#define load_first_u32x16(address, count) (u32x16)load_first_f32x16(address, count)
#define load_first_u64x8(address, count) (u64x8)load_first_f64x8(address, count)
#define store_first_f32x16(address, count, x) X86(storeups512_mask)((void *)address, x, FIRST(count))
#define store_first_f64x8(address, count, x) X86(storeupd512_mask)((void *)address, x, FIRST(count))
#define store_first_u32x16(address, count, x) store_first_f32x16(address, count, (f32x16)x)
#define store_first_u64x8(address, count, x) store_first_f64x8(address, count, (f64x8)x)

#define stream_f32x16(address, x) X86(movntps512)((void *)address, x)
#define stream_f64x8(address, x) X86(movntpd512)((void *)address, x)
#define stream_u32x16(address, x) X86(movntdq512)((void *)address, (quads8)x)
#define stream_u64x8(address, x) X86(movntdq512)((void *)address, (quads8)x)

#endif
