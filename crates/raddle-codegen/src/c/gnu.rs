//! C with the vector extensions of GCC and Clang, for any 64-bit processor and any vector width.

use super::dialect::{CType, Class, Dialect, Intrinsic};
use super::statement::print_body;
use raddle_kernel::gpu::Space;
use raddle_kernel::{Context, FunctionId, Program};
use std::collections::BTreeMap;

/// The name under which printed C exports its [`Entry`](raddle_kernel::Entry).
pub const ENTRY_SYMBOL: &str = "raddle_entry";

/// One translation unit that exports the entry of `program` as [`ENTRY_SYMBOL`]. It includes no
/// headers and holds nothing but numbers from the program. It may call the C mathematics library.
pub fn print(program: &Program) -> String {
    print_in(Gnu::default(), program)
}

/// As [`print()`], for the start of a larger unit: the entry is `static`, and since no store streams, no buffer
/// need be aligned.
pub fn print_embedded(program: &Program) -> String {
    print_in(Gnu { is_embedded: true, ..Gnu::default() }, program)
}

fn print_in(mut dialect: Gnu, program: &Program) -> String {
    let bodies: Vec<_> =
        program.functions.iter().map(|function| print_body(function, &mut dialect)).collect();
    let headers = [
        include_str!("prelude.h"),
        include_str!("integers.h"),
        include_str!("halves.h"),
        include_str!("avx2.h"),
        include_str!("avx512.h"),
        "",
    ];
    let mut text = headers.join("\n");
    for (name, definition) in &dialect.helpers {
        text += &format!("#ifndef {name}\n{definition}\n#endif\n");
    }
    for (number, words) in dialect.tables.iter().enumerate() {
        let words = initializer(words.iter().map(|word| format!("{word:#x}ul")));
        text += &format!("static const u64 table{number}[] = {words};\n");
    }
    for (id, body) in (0..).map(FunctionId).zip(bodies) {
        let name = match id == program.entry() {
            true if dialect.is_embedded => format!("KERNEL void {ENTRY_SYMBOL}"),
            true => format!("EXPORT void {ENTRY_SYMBOL}"),
            false => format!("KERNEL void function{}", id.0),
        };
        text += &format!("\n{name}(const u64 *arguments, void *context) {{\n{body}}}\n");
    }
    text
}

/// The braces that fill an array, which in C cannot be empty.
pub(super) fn initializer(items: impl Iterator<Item = String>) -> String {
    let items = items.collect::<Vec<_>>().join(", ");
    if items.is_empty() { "{0}".into() } else { format!("{{{items}}}") }
}

#[derive(Default)]
struct Gnu {
    /// The portable definition of each vector function that is used, by name.
    helpers: BTreeMap<String, String>,
    tables: Vec<&'static [u64]>,
    is_embedded: bool,
}

impl Dialect for Gnu {
    fn reinterpret(&self, x: &str, from: CType, to: CType) -> String {
        match to.is_scalar() && [from.class, to.class].contains(&Class::Float) {
            true => format!("as_{to}({x})"),
            false => format!("({to}){x}"),
        }
    }

    fn vector(&self, kind: CType, lanes: &[String]) -> String {
        match lanes.iter().all(|lane| *lane == lanes[0]) {
            true => format!("(({kind}){{TIMES_{}({})}})", kind.lanes, lanes[0]),
            false => format!("(({kind}){{{}}})", lanes.join(", ")),
        }
    }

    fn lane(&self, vector: &str, lane: u8) -> String {
        format!("({vector})[{lane}]")
    }

    fn shuffle(&self, kind: CType, x: &str, y: &str, picks: &[u8]) -> String {
        let picks: Vec<_> = picks.iter().map(u8::to_string).collect();
        format!("SHUFFLE({}, {x}, {y}, {})", kind.with(Class::Unsigned), picks.join(", "))
    }

    fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        operand: CType,
        result: CType,
        arguments: &[&str],
    ) -> String {
        let (scalar, bits) = (CType { lanes: 1, ..operand }, operand.with(Class::Unsigned));
        let (stem, template) = match intrinsic {
            Intrinsic::Abs => ("abs".into(), format!("ABS({operand}, {bits}")),
            Intrinsic::Lanewise(name) => {
                (name.into(), format!("LANEWISE({result}, {operand}, {name}_{scalar}"))
            }
            Intrinsic::MultiplyAdd => ("fma".into(), format!("FMA({operand}, bare_fma_{scalar}")),
            Intrinsic::Lesser => ("lesser".into(), format!("EXTREME({operand}, {bits}, <")),
            Intrinsic::Greater => ("greater".into(), format!("EXTREME({operand}, {bits}, >")),
            Intrinsic::Select => ("select".into(), format!("SELECT({operand}, {bits}")),
            Intrinsic::Convert => {
                (format!("{result}_from"), format!("CONVERT({result}, {operand}"))
            }
            Intrinsic::MaskBits => ("mask_bits".into(), format!("MASK_BITS({operand}")),
            Intrinsic::LoadFirst => {
                ("load_first".into(), format!("LOAD_FIRST({operand}, {scalar}"))
            }
            Intrinsic::Gather => {
                let indices = CType { bits: 64, ..bits };
                ("gather".into(), format!("GATHER({operand}, {scalar}, {indices}"))
            }
            Intrinsic::StoreFirst => {
                ("store_first".into(), format!("STORE_FIRST({operand}, {scalar}"))
            }
            Intrinsic::Stream if self.is_embedded => {
                return self.store(operand, arguments[0], Space::Global, arguments[1]);
            }
            Intrinsic::Stream => ("stream".into(), format!("STREAM({operand}")),
        };
        let name = format!("{stem}_{operand}");
        let call = format!("{name}({})", arguments.join(", "));
        if !operand.is_scalar() {
            self.helpers.entry(name).or_insert_with_key(|name| format!("{template}, {name})"));
        }
        call
    }

    fn load(&self, kind: CType, address: &str, _: Space, _: bool) -> String {
        format!("AT({kind}, {address})")
    }

    fn store(&self, kind: CType, address: &str, _: Space, x: &str) -> String {
        format!("AT({kind}, {address}) = {x}")
    }

    fn prefetch(&self, address: &str) -> String {
        format!("__builtin_prefetch((const void *){address})")
    }

    fn fence(&self) -> String {
        "FENCE()".into()
    }

    fn argument(&self, position: u32) -> String {
        format!("arguments[{position}]")
    }

    fn context(&self) -> String {
        "(u64)context".into()
    }

    fn table(&mut self, words: &'static [u64]) -> String {
        let number = self.tables.iter().position(|table| *table == words).unwrap_or_else(|| {
            self.tables.push(words);
            self.tables.len() - 1
        });
        format!("(u64)table{number}")
    }

    fn call(
        &self,
        FunctionId(id): FunctionId,
        arguments: &[String],
        tasks: Option<&str>,
    ) -> String {
        let arguments = format!("(const u64[]){}", initializer(arguments.iter().cloned()));
        if FunctionId(id) == FunctionId::EXTERNAL {
            let offset = std::mem::offset_of!(Context, external);
            return format!("AT(Entry, (u64)context + {offset})({arguments}, context)");
        }
        let Some(count) = tasks else { return format!("function{id}({arguments}, context)") };
        let offset = std::mem::offset_of!(Context, parallel);
        format!(
            "AT(Parallel, (u64)context + {offset})(context, function{id}, {arguments}, {count})"
        )
    }
}
