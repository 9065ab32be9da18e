//! The C file of an exported function.

use super::constants::Constants;
use super::interface::{Buffer, Interface, Output, polynomial};
use super::text::literal;
use crate::{ErrorKind, Size, Source};
use raddle_base::CheckMessage;
use raddle_compiler::Reservation;
use raddle_kernel::{ALIGNMENT, Context, Destination, Service};
use std::mem::offset_of;

/// How many times its greatest need a buffer or a heap that grows can take in all; see `runtime.h`.
const GROWTH: usize = 4;

/// The scratch that is suggested for a buffer that [has no useful bound](is_unbounded).
const ALLOWANCE: usize = 1 << 20;

/// Whether the data decide the buffer's size, and its bound is no guide, as for the trips of a while loop.
pub fn is_unbounded(reservation: &Reservation) -> bool {
    const LARGEST_USEFUL: i64 = 1 << 28;
    let coefficient =
        |size: &Size| size.terms().iter().map(|term| term.coefficient).max().unwrap_or(0);
    !reservation.is_exact
        && reservation.factors.iter().map(coefficient).fold(1, i64::saturating_mul) > LARGEST_USEFUL
}

/// The failures of `runtime.h` itself: a name, a status and a message.
const OWN_FAILURES: [[&str; 3]; 7] = [
    ["CONTEXT", "BAD_VALUE", "the context is null"],
    ["STOPPED", "STOPPED", "the call was interrupted"],
    ["SCRATCH", "NO_SCRATCH", "%u bytes of scratch are wanted, and there are %1"],
    ["LENGTH", "BAD_CONSTANTS", "the constants have %u bytes, not %1"],
    ["SEAL", "BAD_CONSTANTS", "the constants are not those that were exported with this code"],
    ["MEMORY", "BAD_CONSTANTS", "the memory for the constants has %u bytes, and they need %1"],
    ["FILE", "BAD_CONSTANTS", "the file of constants cannot be read"],
];

/// The rows of the table `messages`. The position of one is its check.
struct Messages(Vec<String>);

impl Messages {
    fn add(&mut self, status: &str, text: &str) -> usize {
        self.0.push(format!("  {{RADDLE_{status}, {}}},\n", literal(text)));
        self.0.len() - 1
    }

    fn add_check(&mut self, check: &CheckMessage) {
        let status = match check.kind {
            ErrorKind::Shape => "BAD_SHAPE",
            ErrorKind::Index => "BAD_INDEX",
            _ => "BAD_VALUE",
        };
        let check = CheckMessage { template: escaped(&check.template), ..check.clone() };
        let error = check.error_with([if check.unsigned { "%u" } else { "%0" }, "%1"]);
        let Source { file, line } = check.line;
        self.add(
            status,
            &format!(
                "{}: {} (at {}:{line})",
                escaped(check.operation),
                error.message(),
                escaped(file)
            ),
        );
    }

    /// A statement that fails the call if `condition` holds.
    fn refuse(
        &mut self,
        condition: &str,
        status: &str,
        text: &str,
        [first, second]: [&str; 2],
    ) -> String {
        format!(
            "  if ({condition}) return conclude(context, {}, {first}, {second});\n",
            self.add(status, text)
        )
    }
}

fn escaped(text: &str) -> String {
    text.replace('%', "%%")
}

pub fn print(interface: &Interface, reservations: &[Reservation], constants: &Constants) -> String {
    let (name, program) = (&interface.name, interface.program);
    let mut messages = Messages(Vec::new());
    messages.add("OK", "no error");
    program.checks.iter().for_each(|check| messages.add_check(check));
    let own = OWN_FAILURES
        .map(|[name, status, text]| (format!("CHECK_{name}"), messages.add(status, text) as i64));
    let services = [Service::Poll, Service::Reserve, Service::Deliver, Service::Release]
        .map(|service| (format!("SERVICE_{service:?}").to_uppercase(), service as i64));
    let sizes = [
        ("ALIGNMENT", ALIGNMENT),
        ("ARENA_BYTES", program.arena_bytes),
        ("SCRATCH_BYTES", program.scratch_bytes),
        ("CONSTANTS_BYTES", constants.file_bytes),
    ];
    let caller = Caller::new(interface, reservations, constants);
    let (call, scratch) = (caller.call(&mut messages), caller.scratch());

    let mut text = format!("#include \"{name}.h\"\n\n{}\n", include_str!("preface.h"));
    text += &raddle_codegen::c::print_embedded(program);
    text += "\n#include <string.h>\n\n";
    text.extend(
        own.iter().chain(&services).map(|(name, code)| format!("#define {name} ({code})\n")),
    );
    text.extend(sizes.map(|(name, bytes)| format!("#define {name} {bytes}ul\n")));
    text += &format!("#define SEAL {:#x}ul, {:#x}ul\n\n", constants.seal[0], constants.seal[1]);
    text += &constants.definitions();
    text += "static const struct { raddle_status status; const char *text; } messages[] = {\n";
    text.extend(messages.0);
    text += "};\n\n/* Gives the check that failed, or 0. */\n";
    text += "static s64 run_hook(u64 position, const u64 *addresses, void *user, bool is_wanted) {\n  switch (position) {\n";
    text.extend(interface.hooks.iter().map(|hook| hook.cases(program)));
    text += "  default:\n    return 0;\n  }\n}\n\n";
    text += include_str!("runtime.h");
    let offsets = [
        ("task", offset_of!(Context, task)),
        ("scratch", offset_of!(Context, scratch)),
        ("scratch_bytes", offset_of!(Context, scratch_bytes)),
        ("failure", offset_of!(Context, failure)),
        ("parallel", offset_of!(Context, parallel)),
        ("external", offset_of!(Context, external)),
    ];
    text.extend(offsets.map(|(field, at)| {
        format!("_Static_assert(offsetof(Context, {field}) == {at}, \"{field}\");\n")
    }));
    text += &format!(
        "
{} {{
{call}}}

{} {{
{scratch}}}

size_t {name}_message(const raddle_context *context, char *text, size_t room) {{ return spell(context, text, room); }}
",
        interface.call_signature(),
        interface.scratch_signature()
    );
    if constants.has_file() {
        text += &format!(
            "
size_t {name}_constants_bytes(void) {{ return CONSTANTS_BYTES; }}

raddle_status {name}_load(raddle_context *context, const char *path, void *memory, size_t room) {{
  return read_constants(context, path, memory, room);
}}
"
        );
    }
    text
}

/// Writes the bodies of the functions that the header declares.
struct Caller<'a> {
    interface: &'a Interface<'a>,
    reservations: &'a [Reservation],
    has_file: bool,
    /// The entry's arguments, without the arena.
    arguments: Vec<String>,
    /// Where each of the program's results is left.
    sources: Vec<String>,
    /// The initialiser of `enter`'s `spare`.
    spare: String,
}

impl<'a> Caller<'a> {
    fn new(
        interface: &'a Interface,
        reservations: &'a [Reservation],
        constants: &Constants,
    ) -> Caller<'a> {
        let address =
            |x: &Buffer| format!("(u64){}{}", if x.is_by_value() { "&" } else { "" }, x.name);
        let extents = interface.dimensions.iter().map(|(name, _)| format!("(u64)&{name}"));
        let mut arguments: Vec<_> = interface
            .arguments
            .iter()
            .map(address)
            .chain(extents)
            .chain(constants.addresses())
            .collect();
        let (mut sources, mut spare, mut delivered) = (Vec::<String>::new(), String::new(), 0);
        for (position, destination) in interface.program.results.iter().enumerate() {
            sources.push(match *destination {
                Destination::Fresh(bytes) => {
                    // The compiler may have found a shape that the trace left open.
                    if let Some(Output { buffer, most: Some(_) }) = interface.results.get(position)
                    {
                        let (name, elements) = (&buffer.name, bytes / buffer.kind.dtype.bytes());
                        spare += &format!(
                            "[{}] = {elements} > room_{name} ? {bytes} : 0, ",
                            arguments.len()
                        );
                    }
                    arguments.push(match interface.results.get(position) {
                        Some(output) => format!("(u64){}", output.buffer.name),
                        None => format!("(u64)&atoms[{position}]"),
                    });
                    format!("arguments[{}]", arguments.len() - 1)
                }
                Destination::Delivered => {
                    delivered += 1;
                    format!("delivered[{}]", delivered - 1)
                }
                Destination::Input(input) => format!("arguments[{input}]"),
                Destination::Result(earlier) => sources[earlier].clone(),
            });
        }
        Caller {
            interface,
            reservations,
            has_file: constants.has_file(),
            arguments,
            sources,
            spare,
        }
    }

    /// In unsigned arithmetic, which wraps as sizes do.
    fn size(&self, size: &Size) -> String {
        let atom = |position: usize| match self.interface.extent(position) {
            Some(name) => format!("(u64){name}"),
            None => {
                format!("AT(u64, {})", self.sources[position - self.interface.program.inputs.len()])
            }
        };
        size.known().map_or_else(
            || format!("natural({})", polynomial(size, atom)),
            |x| x.max(0).to_string(),
        )
    }

    fn product<'b>(&self, factors: impl IntoIterator<Item = &'b Size>) -> String {
        let factors = factors.into_iter().map(|factor| self.size(factor));
        factors
            .reduce(|product, factor| format!("times({product}, {factor})"))
            .unwrap_or("1".into())
    }

    fn bytes(&self, buffer: &Buffer) -> String {
        self.product(buffer.kind.shape.iter().chain([&buffer.kind.dtype.bytes().into()]))
    }

    /// The caller's buffer that can stand in for a reservation, and the slot of that.
    fn offer(&self, reservation: &Reservation) -> Option<(usize, &Buffer)> {
        let output = self
            .interface
            .results
            .get(reservation.result?)
            .filter(|x| x.most.is_none() && reservation.is_exact)?;
        Some((reservation.slot?, &output.buffer))
    }

    fn scratch(&self) -> String {
        let mut text = "  u64 bytes = fixed_bytes(threads);\n".to_owned();
        for reservation in self.reservations.iter().filter(|x| self.offer(x).is_none()) {
            let mut bytes = format!("padded({})", self.product(&reservation.factors));
            if is_unbounded(reservation) {
                bytes = ALLOWANCE.to_string();
            } else if !reservation.is_exact {
                bytes = format!("times({GROWTH}, {bytes})");
            }
            if reservation.slot.is_none() {
                bytes = format!("times({GROWTH} * clamped(threads), {bytes})");
            }
            text += &format!("  bytes = plus(bytes, {bytes});\n");
        }
        text + "  return bytes;\n"
    }

    fn checks(&self, messages: &mut Messages) -> String {
        let Interface { dimensions, arguments, results, .. } = self.interface;
        let mut text = "  if (!context) return RADDLE_BAD_VALUE;\n".to_owned();
        for (name, dimension) in dimensions {
            let ([least, most], label) = (dimension.ends(), escaped(&dimension.name));
            let message =
                format!("`{label}` is %0, which is not within its range {least}..={most}");
            text += &messages.refuse(
                &format!("{name} < {least} || {name} > {most}"),
                "BAD_SHAPE",
                &message,
                [name, "0"],
            );
        }
        let pointers = arguments.iter().filter(|x| !x.is_by_value()).map(|x| (x, None));
        for (buffer, most) in pointers.chain(results.iter().map(|x| (&x.buffer, x.most))) {
            let name = &buffer.name;
            let (condition, message) = match most {
                Some(_) => (
                    format!("!shape_{name} || (!{name} && room_{name})"),
                    format!("{name} or its shape is null"),
                ),
                None => {
                    (format!("!{name} && {} != 0", self.bytes(buffer)), format!("{name} is null"))
                }
            };
            text += &messages.refuse(&condition, "BAD_VALUE", &message, ["0"; 2]);
        }
        if self.has_file {
            text += "  if (inspect(context, context->constants, context->constants_bytes)) return RADDLE_BAD_CONSTANTS;\n";
        }
        text
    }

    fn require_room(
        messages: &mut Messages,
        Buffer { name, .. }: &Buffer,
        elements: &str,
    ) -> String {
        let (room, message) =
            (format!("room_{name}"), format!("{name} has %u elements, and room for %1"));
        messages.refuse(&format!("{elements} > {room}"), "NO_ROOM", &message, [elements, &room])
    }

    fn call(&self, messages: &mut Messages) -> String {
        let (mut text, results, count) =
            (self.checks(messages), &self.interface.results, self.sources.len() + 1);
        let offer = |(slot, buffer): (usize, &Buffer)| {
            format!("{{{slot}, (u64){}, {}}}, ", buffer.name, self.bytes(buffer))
        };
        let offers: String =
            self.reservations.iter().filter_map(|x| self.offer(x)).map(offer).collect();
        let arguments: String = self.arguments.iter().map(|x| format!("{x}, ")).collect();
        text += &format!(
            "  u64 atoms[{count}] = {{0}}, delivered[{count}] = {{0}};
  u64 arguments[] = {{{arguments}0}};
  const u64 spare[] = {{{spare}[{last}] = 0}};
  const Offer offers[] = {{{offers}{{SIZE_MAX, 0, 0}}}};
  raddle_status status = enter(context, arguments, spare, {last} + 1, offers, delivered);
  if (status) return status;
",
            spare = self.spare,
            last = self.arguments.len()
        );
        let open = || results.iter().filter(|x| x.most.is_some()).map(|x| &x.buffer);
        for Buffer { name, kind, .. } in open() {
            let extents = kind.shape.iter().enumerate();
            text.extend(extents.map(|(axis, extent)| {
                format!("  shape_{name}[{axis}] = {};\n", self.size(extent))
            }));
        }
        text.extend(open().map(|buffer| {
            Caller::require_room(messages, buffer, &self.product(&buffer.kind.shape))
        }));
        for (Output { buffer, .. }, source) in results.iter().zip(&self.sources) {
            text += &format!("  place({}, {source}, {});\n", buffer.name, self.bytes(buffer));
        }
        text + "  return RADDLE_OK;\n"
    }
}
