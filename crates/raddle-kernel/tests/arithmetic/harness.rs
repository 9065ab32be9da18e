//! Runs one operation over columns of operands in the checking interpreter.

use raddle_base::{DType, Scalar, ScalarOp};
use raddle_kernel::arithmetic::{apply, constant, decode, encode, lanes_bytes, stored};
use raddle_kernel::*;

/// One operand in every row.
#[derive(Clone)]
pub enum Column {
    Loaded(Vec<Scalar>),
    Constant(Scalar),
}

impl Column {
    pub fn at(&self, row: usize) -> Scalar {
        match self {
            Column::Loaded(values) => values[row],
            Column::Constant(value) => *value,
        }
    }

    pub fn dtype(&self) -> DType {
        self.at(0).dtype()
    }

    pub fn loaded(&self) -> Option<&[Scalar]> {
        if let Column::Loaded(values) = self { Some(values) } else { None }
    }
}

fn place(builder: &mut Builder, argument: usize, dtype: DType, row: Value) -> Place {
    let index = Some((row, dtype.bytes() as u8));
    let address = Address { base: builder.argument(argument), index, offset: 0 };
    Place { address, memory: stored(dtype).1, count: None }
}

/// Applies `op` to each row, `lanes` rows at a time.
pub fn run(op: ScalarOp, columns: &[Column], lanes: u8) -> Vec<Scalar> {
    let dtypes: Vec<_> = columns.iter().map(Column::dtype).collect();
    let result = op.result(&dtypes).unwrap();
    let rows = columns.iter().find_map(Column::loaded).unwrap().len();
    let padded = rows.next_multiple_of(lanes.into());

    let mut builder = Builder::default();
    let range = (builder.index(0), builder.index(padded as i64), lanes.into());
    builder.for_loop(range, &[], |builder, row, _| {
        let operand = |(position, column): (usize, &Column)| match column {
            Column::Constant(value) => constant(builder, *value, lanes),
            Column::Loaded(_) => {
                let place = place(builder, position, column.dtype(), row);
                let raw = builder.load(Type { lane: stored(column.dtype()).0, lanes }, place);
                let value = decode(builder, column.dtype(), raw);
                // Masks of both widths must be able to meet.
                match column.dtype() == DType::Bool && usize::from(lanes) == 1 + 3 * (position % 2)
                {
                    true => builder.convert(Conversion::Resize, value, Lane::Mask64),
                    false => value,
                }
            }
        };
        let operands: Vec<_> = columns.iter().enumerate().map(operand).collect();
        let value = apply(builder, op, &dtypes, &operands);
        let raw = encode(builder, result, value);
        let target = place(builder, columns.len(), result, row);
        builder.store(target, raw);
        // A store hides a register that was not wrapped or rounded, so store those bits too.
        let register = if result == DType::Bool { raw } else { value };
        let target = place(builder, columns.len() + 1, register_dtype(result), row);
        builder.store(target, register);
        Values::new()
    });

    let bytes_of = |column: &Column| -> Vec<u8> {
        let words = (0..padded).map(|row| column.at(row % rows).bits().to_le_bytes());
        words.flat_map(|word| word.into_iter().take(column.dtype().bytes())).collect()
    };
    let inputs: Vec<_> = columns.iter().map(bytes_of).collect();
    let types = [result, register_dtype(result)];
    let mut outputs = types.map(|dtype| vec![0; padded * dtype.bytes()]);
    let program = Program {
        functions: vec![builder.finish()],
        inputs: inputs.iter().map(|input| Input { bytes: input.len(), written: false }).collect(),
        results: outputs.iter().map(|output| Destination::Fresh(output.len())).collect(),
        externals: Vec::new(),
        arena_bytes: 0,
        scratch_bytes: 0,
        checks: Vec::new(),
    };
    let regions = inputs.iter().map(|input| Region::ReadOnly(input));
    let mut regions: Vec<_> =
        regions.chain(outputs.iter_mut().map(|output| Region::Writable(output))).collect();
    let is_wide = lanes_bytes(op, &dtypes) * usize::from(lanes) > Target::AVX2.vector_bytes;
    verify(&program, if is_wide { &Target::AVX512 } else { &Target::AVX2 })
        .and_then(|()| interpret(&program, &mut regions, &mut Vec::new()))
        .unwrap_or_else(|error| panic!("{op:?} on {lanes} lanes of {dtypes:?}: {error}"));

    let read = |row: usize| {
        let [value, register] =
            [0, 1].map(|i| Scalar::read(types[i], &outputs[i][row * types[i].bytes()..]));
        assert!(is_same(value.cast(types[1]), register), "{op:?} left {register} for {value:?}");
        value
    };
    (0..rows).map(read).collect()
}

fn register_dtype(dtype: DType) -> DType {
    match dtype.bytes() {
        4 | 8 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => DType::I32,
    }
}

/// Whether the bits are equal, or both are NaN.
pub fn is_same(x: Scalar, y: Scalar) -> bool {
    x == y || (x.to_float().is_nan() && y.to_float().is_nan())
}
