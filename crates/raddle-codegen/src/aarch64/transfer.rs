//! Loads, stores and prefetches of each width, in each way of addressing.

use super::instruction::{Code, Encoding, assemble, encoding};

/// The number of the stack pointer as a base.
pub const STACK: u8 = 31;
/// `x16` is never allocated, so any one instruction's encoding may use it.
pub const TEMPORARY: u8 = 16;

/// One kind of access. Each encoding takes the value's register and the base.
pub struct Transfer {
    pub bytes: u32,
    /// With an offset of up to 4095 times its bytes.
    scaled: Encoding,
    /// With an offset from -256 to 255.
    unscaled: Encoding,
    /// With an index, which is shifted by 0 or multiplied by its bytes.
    pub indexed: Encoding,
}

macro_rules! transfer {
    ($bytes:literal, $name:ident, $unscaled:ident, $family:ident) => {
        Transfer {
            bytes: $bytes,
            scaled: encoding!([x, base] offset: u32 => $name $family(x), [XSP(base), offset]),
            unscaled: encoding!([x, base] offset: i32 => $unscaled $family(x), [XSP(base), offset]),
            indexed: encoding!([x, base, index] shift: u32 =>
                $name $family(x), [XSP(base), X(index), LSL shift]),
        }
    };
}

/// Into general registers, filling with zeros: 1, 2, 4 and 8 bytes.
pub static LOAD: [Transfer; 4] = [
    transfer!(1, ldrb, ldurb, W),
    transfer!(2, ldrh, ldurh, W),
    transfer!(4, ldr, ldur, W),
    transfer!(8, ldr, ldur, X),
];

pub static LOAD_SIGNED: [Transfer; 2] =
    [transfer!(1, ldrsb, ldursb, W), transfer!(2, ldrsh, ldursh, W)];

pub static STORE: [Transfer; 4] = [
    transfer!(1, strb, sturb, W),
    transfer!(2, strh, sturh, W),
    transfer!(4, str, stur, W),
    transfer!(8, str, stur, X),
];

/// Into vector registers, clearing the rest: 2, 4, 8 and 16 bytes.
pub static LOAD_VECTOR: [Transfer; 4] = [
    transfer!(2, ldr, ldur, H),
    transfer!(4, ldr, ldur, S),
    transfer!(8, ldr, ldur, D),
    transfer!(16, ldr, ldur, Q),
];

pub static STORE_VECTOR: [Transfer; 4] = [
    transfer!(2, str, stur, H),
    transfer!(4, str, stur, S),
    transfer!(8, str, stur, D),
    transfer!(16, str, stur, Q),
];

/// It ignores its value. The hint 0 asks for a load into the first cache.
pub static PREFETCH: Transfer = Transfer {
    bytes: 8,
    // The assembler lacks this form of `prfm`.
    scaled: encoding!([_x, base] offset: u32 => .u32 0xf980_0000 | offset << 7 | u32::from(base) << 5),
    unscaled: encoding!([_x, base] offset: i32 => prfum 0, [XSP(base), offset]),
    indexed: encoding!([_x, base, index] shift: u32 => prfm 0, [XSP(base), X(index), LSL shift]),
};

impl Transfer {
    /// The one of `family` that moves so many bytes.
    pub fn of(family: &'static [Transfer], bytes: usize) -> &'static Transfer {
        &family[(bytes.ilog2() - family[0].bytes.ilog2()) as usize]
    }

    /// Appends an access to `base + offset`.
    pub fn put(&self, code: &mut Code, value: u8, base: u8, offset: i32) {
        let bytes = self.bytes as i32;
        if offset % bytes == 0 && (0..4096).contains(&(offset / bytes)) {
            (self.scaled)(code, &[value, base], offset as u64);
        } else if (-256..256).contains(&offset) {
            (self.unscaled)(code, &[value, base], offset as u64);
        } else {
            put_integer(code, &[TEMPORARY], offset as u64);
            (self.indexed)(code, &[value, base, TEMPORARY], 0);
        }
    }
}

/// The [`Encoding`] that sets a general register, 16 bits at a time.
pub fn put_integer(code: &mut Code, registers: &[u8], bits: u64) {
    let target = registers[0];
    let pieces = [0, 16, 32, 48].map(|shift: u32| (shift, u32::from((bits >> shift) as u16)));
    let count = |filler| pieces.iter().filter(|piece| piece.1 == filler).count();
    let filler = if count(0xffff) > count(0) { 0xffff } else { 0 };
    let mut needed = pieces.into_iter().filter(|piece| piece.1 != filler);
    let (shift, first) = needed.next().unwrap_or(pieces[0]);
    match filler {
        0 => assemble!(code; movz X(target), first, LSL shift),
        _ => assemble!(code; movn X(target), first ^ filler, LSL shift),
    }
    needed.for_each(|(shift, piece)| assemble!(code; movk X(target), piece, LSL shift));
}
