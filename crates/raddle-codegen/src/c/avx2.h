/* Single instructions for what GCC would otherwise do lane by lane or half by half. These are the
   builtins behind <immintrin.h>, which takes longer to read than most programs do to compile. */
#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && !defined(__clang__)

typedef char bytes16 __attribute__((vector_size(16)));
typedef long long quads2 __attribute__((vector_size(16)));
typedef long long quads4 __attribute__((vector_size(32)));
#define X86(name) __builtin_ia32_##name
#define LOW_HALF(T, x) (T)X86(si_si256)((s32x8)x)
#define HIGH_HALF(T, x) (T)X86(vextractf128_si256)((s32x8)x, 1)

#define sqrt_f32x4 X86(sqrtps)
#define sqrt_f32x8 X86(sqrtps256)
#define sqrt_f64x4 X86(sqrtpd256)
#define round_f32x4(x) X86(roundps)(x, 8)
#define round_f32x8(x) X86(roundps256)(x, 8)
#define round_f64x4(x) X86(roundpd256)(x, 8)
#define floor_f32x4(x) X86(roundps)(x, 9)
#define floor_f32x8(x) X86(roundps256)(x, 9)
#define floor_f64x4(x) X86(roundpd256)(x, 9)
#define ceil_f32x4(x) X86(roundps)(x, 10)
#define ceil_f32x8(x) X86(roundps256)(x, 10)
#define ceil_f64x4(x) X86(roundpd256)(x, 10)
#define trunc_f32x4(x) X86(roundps)(x, 11)
#define trunc_f32x8(x) X86(roundps256)(x, 11)
#define trunc_f64x4(x) X86(roundpd256)(x, 11)
#define fma_f32x4 X86(vfmaddps)
#define fma_f32x8 X86(vfmaddps256)
#define fma_f64x4 X86(vfmaddpd256)

#define lesser_f32x4 X86(minps)
#define lesser_f32x8 X86(minps256)
#define lesser_f64x4 X86(minpd256)
#define lesser_s32x4 X86(pminsd128)
#define lesser_s32x8 X86(pminsd256)
#define greater_f32x4 X86(maxps)
#define greater_f32x8 X86(maxps256)
#define greater_f64x4 X86(maxpd256)
#define greater_s32x4 X86(pmaxsd128)
#define greater_s32x8 X86(pmaxsd256)

#define select_f32x4(mask, x, y) X86(blendvps)(y, x, (f32x4)mask)
#define select_f32x8(mask, x, y) X86(blendvps256)(y, x, (f32x8)mask)
#define select_f64x4(mask, x, y) X86(blendvpd256)(y, x, (f64x4)mask)
#define select_u32x4(mask, x, y) (u32x4)select_f32x4(mask, (f32x4)x, (f32x4)y)
#define select_u32x8(mask, x, y) (u32x8)select_f32x8(mask, (f32x8)x, (f32x8)y)
#define select_u64x4(mask, x, y) (u64x4)select_f64x4(mask, (f64x4)x, (f64x4)y)

#define mask_bits_u32x4(x) (u32)X86(movmskps)((f32x4)x)
#define mask_bits_u32x8(x) (u32)X86(movmskps256)((f32x8)x)
#define mask_bits_u64x4(x) (u32)X86(movmskpd256)((f64x4)x)

/* GCC folds the builtins for these as if they saturated, so it is not told what they do. */
#define TRUNCATE(Result, place, instruction, x) \
  ({ Result result; __asm__(instruction " %1, %0" : place(result) : "x"(x)); result; })
#define to_i32_f32(x) TRUNCATE(u32, "=r", "vcvttss2si", x)
#define to_i32_f64(x) TRUNCATE(u32, "=r", "vcvttsd2si", x)
#define to_i64_f32(x) TRUNCATE(u64, "=r", "vcvttss2si", x)
#define to_i64_f64(x) TRUNCATE(u64, "=r", "vcvttsd2si", x)
#define to_i32_f32x4(x) TRUNCATE(u32x4, "=x", "vcvttps2dq", x)
#define to_i32_f32x8(x) TRUNCATE(u32x8, "=x", "vcvttps2dq", x)
#define to_i32_f64x4(x) TRUNCATE(u32x4, "=x", "vcvttpd2dq", x)

#define f64x4_from_f32x4 X86(cvtps2pd256)
#define f32x4_from_f64x4 X86(cvtpd2ps256)
#define f64x4_from_s32x4 X86(cvtdq2pd256)
#define u64x4_from_s32x4(x) (u64x4)X86(pmovsxdq256)(x)
#define u64x4_from_u32x4(x) (u64x4)X86(pmovzxdq256)((s32x4)x)
#define u32x4_from_u64x4(x) (u32x4)X86(shufps)(LOW_HALF(f32x4, x), HIGH_HALF(f32x4, x), 0x88)

#define LOW_4(T, x) (T)(u32x4){(u32)x}
#define LOW_8(T, x) (T)(u64x2){(u64)x}
#define u32x4_from_u8x4(x) (u32x4)X86(pmovzxbd128)(LOW_4(bytes16, x))
#define u32x4_from_s8x4(x) (u32x4)X86(pmovsxbd128)(LOW_4(bytes16, x))
#define u32x8_from_u8x8(x) (u32x8)X86(pmovzxbd256)(LOW_8(bytes16, x))
#define u32x8_from_s8x8(x) (u32x8)X86(pmovsxbd256)(LOW_8(bytes16, x))
#define u32x4_from_u16x4(x) (u32x4)X86(pmovzxwd128)(LOW_8(s16x8, x))
#define u32x4_from_s16x4(x) (u32x4)X86(pmovsxwd128)(LOW_8(s16x8, x))
#define u32x8_from_u16x8(x) (u32x8)X86(pmovzxwd256)((s16x8)x)
#define u32x8_from_s16x8(x) (u32x8)X86(pmovsxwd256)(x)

/* Eight lanes that are each below 65536, in 16 bits. */
INLINE s16x8 pack_words(u32x8 x) { return X86(packusdw128)(LOW_HALF(s32x4, x), HIGH_HALF(s32x4, x)); }
INLINE u8x8 pack_bytes(u32x8 x) {
  s16x8 words = pack_words(x & 0xff);
  return (u8x8)((u64x2)X86(packuswb128)(words, words))[0];
}
#define u16x8_from_u32x8(x) (u16x8)pack_words(x & 0xffff)
#define u8x8_from_u32x8 pack_bytes
#define u8x4_from_u32x4(x) (u8x4)((u32x4)__builtin_shuffle((u8x16)x, (u8x16){0, 4, 8, 12}))[0]

#define from_half_u32x4(x) X86(vcvtph2ps)(X86(packusdw128)((s32x4)x, (s32x4)x))
#define from_half_u32x8(x) X86(vcvtph2ps256)(pack_words(x))
#define to_half_f32x4(x) (u32x4)X86(pmovzxwd128)(X86(vcvtps2ph)(x, 0))
#define to_half_f32x8(x) (u32x8)X86(pmovzxwd256)(X86(vcvtps2ph256)(x, 0))
#define from_half_u32(x) X86(vcvtph2ps)(LOW_4(s16x8, x))[0]
#define to_half_f32(x) (u16)X86(vcvtps2ph)((f32x4){x}, 0)[0]

#define FIRST_32X4(count) ((s32x4){0, 1, 2, 3} < (s32)count)
#define FIRST_32X8(count) ((s32x8){0, 1, 2, 3, 4, 5, 6, 7} < (s32)count)
#define FIRST_64X4(count) (quads4)((s64x4){0, 1, 2, 3} < (s64)count)
#define load_first_f32x4(address, count) X86(maskloadps)((void *)address, FIRST_32X4(count))
#define load_first_f32x8(address, count) X86(maskloadps256)((void *)address, FIRST_32X8(count))
#define load_first_f64x4(address, count) X86(maskloadpd256)((void *)address, FIRST_64X4(count))
#define load_first_u32x4(address, count) (u32x4)load_first_f32x4(address, count)
#define load_first_u32x8(address, count) (u32x8)load_first_f32x8(address, count)
#define load_first_u64x4(address, count) (u64x4)load_first_f64x4(address, count)
#define store_first_f32x4(address, count, x) X86(maskstoreps)((void *)address, FIRST_32X4(count), x)
#define store_first_f32x8(address, count, x) X86(maskstoreps256)((void *)address, FIRST_32X8(count), x)
#define store_first_f64x4(address, count, x) X86(maskstorepd256)((void *)address, FIRST_64X4(count), x)
#define store_first_u32x4(address, count, x) store_first_f32x4(address, count, (f32x4)x)
#define store_first_u32x8(address, count, x) store_first_f32x8(address, count, (f32x8)x)
#define store_first_u64x4(address, count, x) store_first_f64x4(address, count, (f64x4)x)

#define stream_f32x4(address, x) X86(movntps)((void *)address, x)
#define stream_f32x8(address, x) X86(movntps256)((void *)address, x)
#define stream_f64x4(address, x) X86(movntpd256)((void *)address, x)
#define stream_u32x4(address, x) X86(movntdq)((void *)address, (quads2)x)
#define stream_u32x8(address, x) X86(movntdq256)((void *)address, (quads4)x)
#define stream_u64x4(address, x) X86(movntdq256)((void *)address, (quads4)x)

#endif
