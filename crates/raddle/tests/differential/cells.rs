//! Arrays of any element type as plain data, and the back ends to compute them on.

use raddle::{Array, Backend, DType, Element, Result, Scalar, Settings};

/// Calls a function that is generic over the element type.
macro_rules! with_element {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::Bool => $function::<bool>($($argument),*),
            DType::I8 => $function::<i8>($($argument),*),
            DType::I16 => $function::<i16>($($argument),*),
            DType::I32 => $function::<i32>($($argument),*),
            DType::I64 => $function::<i64>($($argument),*),
            DType::U8 => $function::<u8>($($argument),*),
            DType::U16 => $function::<u16>($($argument),*),
            DType::U32 => $function::<u32>($($argument),*),
            DType::U64 => $function::<u64>($($argument),*),
            DType::F16 => $function::<raddle::f16>($($argument),*),
            DType::BF16 => $function::<raddle::bf16>($($argument),*),
            DType::F32 => $function::<f32>($($argument),*),
            DType::F64 => $function::<f64>($($argument),*),
            other => unreachable!("a `Scalar` cannot hold {other}"),
        }
    };
}
pub(crate) use with_element;

/// Runs `body` on a back end, with so many threads.
pub fn on<R>(backend: Backend, threads: usize, body: impl FnOnce() -> R) -> R {
    Settings::current().unwrap().with_backend(backend).with_threads(threads).scope(body)
}

/// Back ends that run the same program, and so give the same bits.
#[derive(Clone, Copy)]
pub struct Family {
    pub fastest: Backend,
    pub c: Option<Backend>,
    pub interpreter: Backend,
}

impl Family {
    /// The back ends and thread counts to run a program on. The interpreter goes first, because it reports what
    /// would crash machine code.
    pub fn ways(&self, has_interpreter: bool, has_c: bool) -> Vec<(Backend, usize)> {
        let mut ways = Vec::from_iter(has_interpreter.then_some((self.interpreter, 2)));
        ways.extend([1, 2, 5].map(|threads| (self.fastest, threads)));
        ways.extend(self.c.filter(|_| has_c).map(|c| (c, 2)));
        ways
    }
}

/// A family for each instruction set that this processor has, or else the one that C leads.
/// `RADDLE_BACKEND=neon-interpreter` gives NEON's alone, led by its interpreter, on any processor.
pub fn families() -> impl Iterator<Item = Family> {
    use Backend::*;
    let avx2 = Family { fastest: Avx2, c: Some(C), interpreter: Interpreter };
    let avx512 = Family { fastest: Avx512, c: Some(WideC), interpreter: WideInterpreter };
    let neon = Family { fastest: Neon, c: None, interpreter: NeonInterpreter };
    let all = match (Settings::current().unwrap().backend(), Backend::best()) {
        (NeonInterpreter, _) => vec![Family { fastest: NeonInterpreter, ..neon }],
        (_, C) => vec![Family { fastest: C, ..avx2 }],
        _ => vec![avx2, avx512, neon],
    };
    all.into_iter().filter(|family| family.fastest.is_supported())
}

/// The contents of an array.
#[derive(Clone)]
pub struct Cells {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Cells {
    pub fn new(dtype: DType, shape: &[usize], values: impl Iterator<Item = Scalar>) -> Cells {
        let bytes = |x: Scalar| x.cast(dtype).bits().to_le_bytes().into_iter().take(dtype.bytes());
        Cells { dtype, shape: shape.to_vec(), bytes: values.flat_map(bytes).collect() }
    }

    pub fn read(array: &Array) -> Result<Cells> {
        let bytes = array.to_bytes()?.into_owned();
        Ok(Cells { dtype: array.dtype(), shape: array.extents()?, bytes })
    }

    pub fn iter(&self) -> impl Iterator<Item = Scalar> {
        self.bytes.chunks(self.dtype.bytes()).map(|cell| Scalar::read(self.dtype, cell))
    }

    /// A new array that alone owns its buffer.
    pub fn to_array(&self) -> Array {
        fn typed<T: Element>(cells: &Cells) -> Array {
            Array::from_slice(&cells.iter().map(T::from_scalar).collect::<Vec<_>>(), &cells.shape)
        }
        with_element!(self.dtype, typed(self))
    }

    /// Requires the same type, shape and bits as `expected`. All NaNs count as one.
    pub fn matches(&self, expected: &Cells) -> Result<(), String> {
        let [kind, wanted] = [self, expected].map(|x| (x.dtype, &x.shape));
        if kind != wanted {
            return Err(format!("{kind:?} should be {wanted:?}"));
        }
        if self.bytes == expected.bytes {
            return Ok(());
        }
        let differ = |(_, (x, y)): &(usize, (Scalar, Scalar))| {
            x != y && !(x.to_float().is_nan() && y.to_float().is_nan())
        };
        let mut wrong = self.iter().zip(expected.iter()).enumerate().filter(differ);
        wrong.next().map_or(Ok(()), |(position, (x, y))| {
            let others = wrong.count();
            Err(format!("cell {position} of {kind:?} is {x}, not {y}, and {others} more differ"))
        })
    }
}

/// An array of `dtype` from numbers that it can hold.
pub fn array(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Array {
    Cells::new(dtype, shape, values.into_iter().map(Scalar::from)).to_array()
}

/// The cells of `array` in row-major order.
pub fn numbers(array: &Array) -> Result<Vec<f64>> {
    Ok(Cells::read(array)?.iter().map(Scalar::to_float).collect())
}

/// Requires `function` to give `expected`, with and without `jit`, as machine code and interpreted.
#[track_caller]
pub fn assert_gives(
    function: impl Fn(&Vec<Array>) -> Array + Send + Sync,
    inputs: &[Array],
    expected: &[f64],
) {
    let (inputs, compiled) = (inputs.to_vec(), raddle::jit(&function));
    for backend in families().flat_map(|family| [family.interpreter, family.fastest]) {
        let both = || [numbers(&compiled.call(&inputs).unwrap()), numbers(&function(&inputs))];
        for result in on(backend, 2, both) {
            // As text, NaN equals itself and the zeros differ.
            assert_eq!(format!("{:?}", result.unwrap()), format!("{expected:?}"), "{backend:?}");
        }
    }
}
