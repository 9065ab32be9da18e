//! The typing and scoping rules of the IR, in executable form.

use crate::gpu::Gpu;
use crate::ir::*;
use crate::print::fault_at;
use crate::program::{Destination, Program, Target};
use raddle_base::{Error, ErrorKind, Result};

const OPERATION: &str = "verify";

/// Checks that `program` is well formed for `target`. What depends on run-time values is left to
/// [`interpret`](crate::interpret).
pub fn verify(program: &Program, target: &Target) -> Result<()> {
    let internal = |message: String| Error::new(ErrorKind::Internal, OPERATION, message);
    let arities = verify_functions(program, target)?;
    let mut passed = program.inputs.len() + 1;
    for (position, result) in program.results.iter().enumerate() {
        match *result {
            Destination::Fresh(_) => passed += 1,
            Destination::Delivered => {}
            Destination::Input(input) if input < program.inputs.len() => {}
            Destination::Result(earlier) if earlier < position => {}
            _ => return Err(internal(format!("result {position} cannot lie in {result:?}"))),
        }
    }
    match arities.last() {
        None => Err(internal("the program has no entry".into())),
        Some(&arity) if arity > passed => {
            Err(internal(format!("the entry reads {arity} arguments but is passed {passed}")))
        }
        Some(_) => Ok(()),
    }
}

/// Checks each function, and gives how many arguments it reads.
pub(crate) fn verify_functions(program: &Program, target: &Target) -> Result<Vec<usize>> {
    let mut arities = Vec::with_capacity(program.functions.len());
    for (id, function) in (0..).map(FunctionId).zip(&program.functions) {
        let states = vec![State::Undefined; function.instructions.len()];
        let mut verifier =
            Verifier { function, target, arities: &arities, states, arity: 0, current: None };
        verifier.block(&function.body, &[], &[]).map_err(|problem| match verifier.current {
            Some(value) => fault_at(OPERATION, program, id, value, &problem),
            None => Error::new(ErrorKind::Internal, OPERATION, format!("in f{}: {problem}", id.0)),
        })?;
        arities.push(verifier.arity);
    }
    Ok(arities)
}

/// A broken rule, in words.
type Checked<T = ()> = Result<T, String>;

fn require(holds: bool, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn is_integer(kind: Type) -> bool {
    matches!(kind.lane, Lane::I32 | Lane::I64)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    /// Defined in a block that has ended, or by an instruction that gives no value.
    Hidden,
}

struct Verifier<'a> {
    function: &'a Function,
    target: &'a Target,
    /// How many arguments each earlier function reads.
    arities: &'a [usize],
    states: Vec<State>,
    arity: usize,
    /// The instruction to blame.
    current: Option<Value>,
}

impl<'a> Verifier<'a> {
    fn instruction(&self, value: Value) -> Checked<&'a Instruction> {
        let found = self.function.instructions.get(value.0 as usize);
        let instruction = found.ok_or_else(|| format!("there is no {value:?}"))?;
        let kind = instruction.kind;
        let (bytes, register) = (kind.bytes(), self.target.vector_bytes);
        if kind.lanes == 1 || bytes == register || (kind.lane.bytes() == 4 && 2 * bytes == register)
        {
            return Ok(instruction);
        }
        Err(format!("{kind} does not fit a register of {register} bytes"))
    }

    /// The type of a value that is used here.
    fn operand(&self, value: Value) -> Checked<Type> {
        let Instruction { ref op, kind } = *self.instruction(value)?;
        if let Op::Constant(bits) = *op {
            let ones = kind.lane.ones();
            require(bits <= ones, "a constant is wider than its lane")?;
            let is_truth = bits == 0 || bits == ones;
            require(is_truth || !kind.lane.is_mask(), "a constant mask is neither true nor false")?;
        } else {
            require(self.states[value.0 as usize] == State::Visible, "an operand is out of scope")?;
        }
        Ok(kind)
    }

    fn operands(&self, values: &[Value]) -> Checked<Vec<Type>> {
        values.iter().map(|&value| self.operand(value)).collect()
    }

    fn expect(&self, values: &[Value], wanted: Type) -> Checked {
        values.iter().try_for_each(|&value| match self.operand(value)? {
            kind if kind == wanted => Ok(()),
            kind => Err(format!("an operand is {kind}, not {wanted}")),
        })
    }

    fn condition(&self, value: Value) -> Checked {
        let kind = self.operand(value)?;
        require(kind.lane.is_mask() && kind.lanes == 1, "the condition is not a scalar mask")
    }

    fn define(&mut self, value: Value, state: State) -> Checked {
        let earlier = std::mem::replace(&mut self.states[value.0 as usize], state);
        require(earlier == State::Undefined, "a value is defined twice")
    }

    fn parameters(&mut self, values: &[Value], kinds: &[Type]) -> Checked {
        require(values.len() == kinds.len(), "the number of parameters or outputs is wrong")?;
        for (&value, &wanted) in values.iter().zip(kinds) {
            let Instruction { ref op, kind } = *self.instruction(value)?;
            require(*op == Op::Parameter, "a parameter or output is another instruction")?;
            if kind != wanted {
                return Err(format!("a parameter or output is {kind}, not {wanted}"));
            }
            self.define(value, State::Visible)?;
        }
        Ok(())
    }

    fn block(&mut self, block: &Block, parameters: &[Type], results: &[Type]) -> Checked {
        let owner = self.current;
        self.parameters(&block.parameters, parameters)?;
        let mut defined = block.parameters.to_vec();
        for &value in &block.instructions {
            self.current = Some(value);
            let Instruction { ref op, kind } = *self.instruction(value)?;
            if op.has_effect() {
                require(kind == Type::INDEX, "an instruction without a value must be an i64")?;
                self.define(value, State::Hidden)?;
                defined.extend(self.effect(op)?);
            } else {
                self.value(op, kind)?;
                self.define(value, State::Visible)?;
                defined.push(value);
            }
        }
        self.current = owner;
        require(block.results.len() == results.len(), "the number of results is wrong")?;
        block.results.iter().zip(results).try_for_each(|(&x, &kind)| self.expect(&[x], kind))?;
        defined.iter().for_each(|value| self.states[value.0 as usize] = State::Hidden);
        Ok(())
    }

    fn declared(&self, values: &[Value]) -> Checked<Vec<Type>> {
        values.iter().map(|&value| Ok(self.instruction(value)?.kind)).collect()
    }

    /// Checks an instruction that has an effect, and gives its outputs.
    fn effect(&mut self, op: &'a Op) -> Checked<&'a [Value]> {
        let (outputs, kinds): (&[Value], _) = match op {
            Op::For(each) => {
                self.expect(&[each.start, each.end], Type::INDEX)?;
                require(each.step > 0, "the step is not positive")?;
                let carried = self.operands(&each.initial)?;
                self.block(&each.body, &[&[Type::INDEX], &carried[..]].concat(), &carried)?;
                (&each.outputs, carried)
            }
            Op::Repeat(repeat) => {
                let carried = self.operands(&repeat.initial)?;
                let again = repeat.body.results.last().ok_or("the body gives no condition")?;
                let again = Type::scalar(self.instruction(*again)?.kind.lane.mask());
                self.block(&repeat.body, &carried, &[&carried[..], &[again]].concat())?;
                (&repeat.outputs, carried)
            }
            Op::If(branch) => {
                self.condition(branch.condition)?;
                let kinds = self.declared(&branch.outputs)?;
                self.block(&branch.then, &[], &kinds)?;
                self.block(&branch.otherwise, &[], &kinds)?;
                (&branch.outputs, kinds)
            }
            Op::Gpu(_) if !op.blocks().is_empty() => {
                return self.block(op.blocks()[0], &[], &[]).map(|()| &[][..]);
            }
            _ => return self.statement(op).map(|()| &[][..]),
        };
        self.parameters(outputs, &kinds)?;
        Ok(outputs)
    }

    /// Checks an instruction that has an effect and no blocks.
    fn statement(&self, op: &Op) -> Checked {
        match *op {
            Op::Store { ref place, value, streaming } => {
                let kind = self.operand(value)?;
                let whole = kind.lanes > 1 && place.memory == Memory::Lane && place.count.is_none();
                require(whole || !streaming, "only a whole vector can be streamed")?;
                self.place(place, kind)
            }
            Op::Prefetch(ref address) => self.address(address),
            Op::Call(ref call) if call.function == FunctionId::EXTERNAL => {
                require(call.tasks.is_none(), "a routine is called once")?;
                self.expect(&call.arguments, Type::INDEX)
            }
            Op::Call(ref call) => {
                let arity = self.arities.get(call.function.0 as usize);
                let arity = *arity.ok_or("a function may call only those before it")?;
                require(call.arguments.len() >= arity, "the function reads more arguments")?;
                self.expect(&call.arguments, Type::INDEX)?;
                self.expect(call.tasks.as_slice(), Type::INDEX)
            }
            Op::ReturnIf(mask) => self.condition(mask),
            Op::Gpu(ref op) => match **op {
                Gpu::Atomic(_, ref address, x) => {
                    let kind = self.operand(x)?;
                    require(is_integer(kind) && kind.lanes == 1, "only an integer is atomic")?;
                    self.address(address)
                }
                Gpu::Fail(ref operands) => self.expect(operands, Type::INDEX),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn address(&self, address: &Address) -> Checked {
        if let Some((index, scale)) = address.index {
            require(matches!(scale, 1 | 2 | 4 | 8), "the scale is not 1, 2, 4 or 8")?;
            self.expect(&[index], Type::INDEX)?;
        }
        self.expect(&[address.base], Type::INDEX)
    }

    fn place(&self, place: &Place, kind: Type) -> Checked {
        let is_narrow = place.memory != Memory::Lane;
        require(!kind.lane.is_mask(), "a mask cannot lie in memory")?;
        require(!is_narrow || kind.lane == Lane::I32, "narrow memory needs i32 lanes")?;
        let may_count = kind.lanes > 1 && (!is_narrow || self.target.has_masks);
        require(may_count || place.count.is_none(), "a count needs a vector of whole lanes")?;
        self.expect(place.count.as_slice(), Type::INDEX)?;
        self.address(&place.address)
    }

    /// Checks an instruction that gives a value of type `kind`.
    fn value(&mut self, op: &Op, kind: Type) -> Checked {
        let (float, integer, scalar) = (kind.lane.is_float(), is_integer(kind), kind.lanes == 1);
        let number = float || integer;
        let allowed = match *op {
            Op::LaneNumbers => integer && !scalar,
            Op::Argument(position) => {
                self.arity = self.arity.max(position as usize + 1);
                kind == Type::INDEX
            }
            Op::Context | Op::Table(_) => kind == Type::INDEX,
            Op::Unary(op, x) => {
                self.expect(&[x], kind)?;
                if op == Unary::TrailingZeros { integer && scalar } else { float }
            }
            Op::Binary(op, x, y) => {
                use Binary::*;
                self.expect(&[x, y], kind)?;
                match op {
                    Add | Subtract | Multiply | Lesser | Greater => number,
                    Divide => float || (integer && scalar),
                    DivideUnsigned => integer && scalar,
                    And | Or | Xor | AndNot => true,
                    ShiftLeft | ShiftRight | ShiftRightUnsigned => integer,
                    Packed(op, part) => {
                        kind.lane == Lane::I32
                            && !scalar
                            && part != Memory::Lane
                            && (op != crate::Packed::Multiply || part.bytes(Lane::I32) == 2)
                    }
                }
            }
            Op::MultiplyAdd(x, y, z) => {
                self.expect(&[x, y, z], kind)?;
                float
            }
            Op::Compare(predicate, x, y) => {
                let from = self.operand(x)?;
                self.expect(&[y], from)?;
                let comparable = match predicate {
                    Predicate::LessUnsigned => is_integer(from),
                    Predicate::Unordered => from.lane.is_float(),
                    _ => !from.lane.is_mask(),
                };
                comparable && kind == from.with(from.lane.mask())
            }
            Op::Select(mask, x, y) => {
                self.expect(&[mask], kind.with(kind.lane.mask()))?;
                self.expect(&[x, y], kind)?;
                true
            }
            Op::Convert(conversion, x) => converts(conversion, self.operand(x)?, kind),
            Op::Splat(x) => {
                self.expect(&[x], Type::scalar(kind.lane))?;
                !scalar
            }
            Op::Extract(x, lane) => {
                let from = self.operand(x)?;
                require(lane < from.lanes, "there is no such lane")?;
                number && from.lanes > 1 && kind == Type::scalar(from.lane)
            }
            Op::Insert(x, y, lane) => {
                self.expect(&[x], kind)?;
                self.expect(&[y], Type::scalar(kind.lane))?;
                require(lane < kind.lanes, "there is no such lane")?;
                number && !scalar
            }
            Op::Shuffle(x, y, ref picks) => {
                self.expect(&[x, y], kind)?;
                require(picks.len() == kind.lanes.into(), "the number of picks is wrong")?;
                require(picks.iter().all(|pick| pick / 2 < kind.lanes), "there is no such lane")?;
                number && !scalar
            }
            Op::MaskBits(x) => self.operand(x)?.lane.is_mask() && kind == Type::INDEX,
            Op::Load { ref place, .. } => {
                self.place(place, kind)?;
                true
            }
            Op::Gather(Gather { base, indices, count, .. }) => {
                self.expect(&[base], Type::INDEX)?;
                self.expect(&[indices], kind.with(Lane::I64))?;
                self.expect(count.as_slice(), Type::INDEX)?;
                number && !scalar && self.target.has_masks
            }
            Op::Gpu(ref op) => match **op {
                Gpu::Exchange(x, _) => self.operand(x)? == kind && number && scalar,
                _ => kind == Type::INDEX,
            },
            _ => return Err("constants and parameters belong to no block".into()),
        };
        require(allowed, "the operation is not defined on these types")
    }
}

fn converts(conversion: Conversion, from: Type, to: Type) -> bool {
    let same_width = from.lane.bytes() == to.lane.bytes();
    let family = |kind: Type| (kind.lane.is_float(), kind.lane.is_mask());
    from.lanes == to.lanes
        && match conversion {
            Conversion::Bits => same_width && !to.lane.is_mask(),
            Conversion::Resize => !same_width && family(from) == family(to),
            Conversion::ZeroExtend => (from.lane, to.lane) == (Lane::I32, Lane::I64),
            Conversion::ToFloat => from.converts_with_floats() && to.lane.is_float(),
            Conversion::ToInteger => from.lane.is_float() && to.converts_with_floats(),
            Conversion::FromHalf => (from.lane, to.lane) == (Lane::I32, Lane::F32),
            Conversion::ToHalf => (from.lane, to.lane) == (Lane::F32, Lane::I32),
        }
}
