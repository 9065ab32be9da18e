//! The array: what it knows about itself, and how its elements get in and out.

use crate::engine::compute::compute;
use crate::engine::pending::Pending;
use crate::engine::record::{Problem, build};
use crate::engine::{place, sizes, trace};
use crate::{IntoShape, Tree};
use raddle_base::{DType, Element, Error, ErrorKind, Result, Scalar, Shape, Size, Source};
use raddle_graph::{Type, Value};
use raddle_runtime::{Buffer, Device, Owner};
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

/// An n-dimensional array: a value that never changes, and is cheap to clone and to share between
/// threads.
///
/// Operations on arrays do not return `Result`. One that cannot be built gives an array that
/// carries the error, later operations pass it on, and it surfaces when a value is read or a
/// compiled function is called.
#[derive(Clone)]
pub struct Array(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub kind: Type,
    /// Whether it came from host scalars alone, and so takes the type of whatever it meets.
    pub weak: bool,
    pub state: State,
    /// The [code](Device::code) of its [`place`], or 0. It is set once.
    pub place: AtomicU32,
}

pub(crate) enum State {
    /// A scalar on the host.
    Literal(Scalar),
    Stored(Arc<Buffer>),
    Pending(Pending),
    /// A value in the graph of the trace with this scope, and the line that made it.
    Traced(u64, Value, Source),
    Failed(Error),
}

impl Array {
    #[inline]
    pub(crate) fn new(kind: Type, weak: bool, state: State) -> Array {
        Array(Arc::new(Inner { kind, weak, state, place: AtomicU32::new(0) }))
    }

    /// A scalar with no buffer: a constant under `jit`, and a parameter outside it.
    pub(crate) fn literal(value: Scalar, weak: bool) -> Array {
        Array::new(Type::new(value.dtype(), &[]), weak, State::Literal(value))
    }

    /// An array that carries `error`. It has no axes.
    pub fn failed(error: Error) -> Array {
        Array::new(Type::new(DType::F32, &[]), false, State::Failed(error))
    }

    /// The array whose row-major, little-endian elements fill `buffer`, which is sent to the default device.
    pub(crate) fn from_buffer(
        buffer: Buffer,
        dtype: DType,
        shape: Shape,
    ) -> Result<Array, Problem> {
        let kind = Type { dtype, shape };
        if kind.shape.iter().any(|extent| extent.known().is_none()) {
            return Err(Problem::shape("stored elements cannot take a run-time shape"));
        }
        sizes::check_limits(&kind.shape)?;
        let length = buffer.length();
        if kind.count() * dtype.bytes() != length as i64 {
            let (count, shape) = (length as f64 / dtype.bytes() as f64, &kind.shape);
            return Err(Problem::shape(format!(
                "{count} elements do not fill the shape {shape:?}"
            )));
        }
        let buffer = match place::default_for_data() {
            device if device.is_cpu() || !buffer.is_near() => buffer,
            device => buffer.copy_to(device).map_err(Problem::of)?,
        };
        Ok(Array::new(kind, false, State::Stored(Arc::new(buffer))))
    }

    /// Copies `elements`, which are in row-major order and must fill `shape` exactly.
    ///
    /// ```
    /// let x = raddle::Array::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
    /// assert_eq!(x.dims()?, [2, 2]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn from_slice<T: Element>(elements: &[T], shape: impl IntoShape) -> Array {
        build("from_slice", [], || {
            let buffer = Buffer::copy_onto(place::default_for_data(), bytes_of(elements))
                .map_err(Problem::of)?;
            Array::from_buffer(buffer, T::DTYPE, shape.into_shape())
        })
    }

    /// Takes memory that something else owns, such as a `Vec<T>` or an `Arc<[T]>`, without a copy.
    /// It is never written, and `owner` is dropped when the last array that uses it is.
    #[track_caller]
    pub fn from_owner<T: Element>(
        owner: impl AsRef<[T]> + Send + Sync + 'static,
        shape: impl IntoShape,
    ) -> Array {
        struct Bytes<T>(Box<dyn AsRef<[T]> + Send + Sync>);
        impl<T: Element> AsRef<[u8]> for Bytes<T> {
            fn as_ref(&self) -> &[u8] {
                bytes_of((*self.0).as_ref())
            }
        }
        build("from_owner", [], || {
            Array::from_buffer(
                Buffer::foreign(Bytes(Box::new(owner))),
                T::DTYPE,
                shape.into_shape(),
            )
        })
    }

    /// An array with no axes and `value`'s own type. `Array::from(value)` gives a weak one instead,
    /// which takes the type of whatever it is combined with.
    pub fn scalar(value: impl Into<Scalar>) -> Array {
        Array::literal(value.into(), false)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.kind.dtype
    }

    /// The extent of each axis. Inside `jit` some may be run-time values.
    #[inline]
    pub fn shape(&self) -> &[Size] {
        &self.0.kind.shape
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.0.kind.rank()
    }

    /// The number of elements.
    pub fn size(&self) -> Size {
        self.0.kind.count()
    }

    /// The extent of one axis, counted from the end if negative. An axis that the array lacks has
    /// extent 1, as it does in broadcasting, so this never fails.
    pub fn dim(&self, axis: isize) -> Size {
        let axis = if axis < 0 { axis.wrapping_add(self.ndim() as isize) } else { axis };
        self.shape().get(axis as usize).cloned().unwrap_or(Size::ONE)
    }

    /// The `N` extents as plain numbers. Fails if the array carries an error, has another number
    /// of axes or has a run-time size.
    #[track_caller]
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let Ok(extents) = self.extents()?.try_into() else {
            let problem = format!("the shape {:?} is not {N} known extents", self.shape());
            return Err(Error::new(ErrorKind::Shape, "dims", problem));
        };
        Ok(extents)
    }

    /// The extents as plain numbers. Fails if the array carries an error or has a run-time size.
    #[track_caller]
    pub fn extents(&self) -> Result<Vec<usize>> {
        self.error().map_or(Ok(()), Err)?;
        match self.shape().iter().map(|extent| Some(extent.known()? as usize)).collect() {
            Some(extents) => Ok(extents),
            None => {
                let problem = format!("the shape {:?} is known only at run time", self.shape());
                Err(Error::new(ErrorKind::Shape, "extents", problem))
            }
        }
    }

    /// Whether the array came from host scalars alone, and so takes the type of whatever it is
    /// combined with.
    #[inline]
    pub fn is_weak(&self) -> bool {
        self.0.weak
    }

    /// The error that the array carries because it could not be built. This computes nothing.
    #[inline]
    pub fn error(&self) -> Option<Error> {
        if let State::Failed(error) = &self.0.state { Some(error.clone()) } else { None }
    }

    /// Whether the array stands for a value inside a transform, and so has no elements to read.
    pub fn is_traced(&self) -> bool {
        matches!(self.0.state, State::Traced(..))
    }

    /// Who owns the memory that holds the elements, once there is any.
    pub fn owner(&self) -> Option<Owner> {
        self.buffer().map(|buffer| buffer.owner())
    }

    /// What tells this array from every other that is alive.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The value of a host scalar.
    pub(crate) fn as_literal(&self) -> Option<Scalar> {
        if let State::Literal(value) = self.0.state { Some(value) } else { None }
    }

    /// The elements' buffer, if they have been computed.
    #[inline]
    pub(crate) fn buffer(&self) -> Option<&Arc<Buffer>> {
        match &self.0.state {
            State::Stored(buffer) => Some(buffer),
            State::Pending(pending) => pending.buffer(),
            State::Literal(_) | State::Traced(..) | State::Failed(_) => None,
        }
    }

    /// Computes the elements, and gives their buffer on `device`.
    pub(crate) fn buffer_on(&self, device: Device) -> Result<Arc<Buffer>, Problem> {
        Ok(self.moved(device)?.buffer().expect("it has just been moved").clone())
    }

    /// Fails unless the array has elements or can compute them.
    #[inline]
    pub(crate) fn check_readable(&self, source: Source) -> Result<()> {
        match &self.0.state {
            State::Failed(error) => Err(error.clone()),
            &State::Traced(scope, _, made) => {
                Err(trace::unreadable(scope, &self.0.kind, made).at(source))
            }
            State::Literal(_) | State::Stored(_) | State::Pending(_) => Ok(()),
        }
    }

    /// Computes the elements, and gives their row-major, little-endian bytes. A bool is any byte,
    /// true unless it is 0.
    #[track_caller]
    pub fn to_bytes(&self) -> Result<Cow<'_, [u8]>> {
        let source = Source::caller();
        compute(&[self], source)?;
        Ok(match (self.buffer(), self.as_literal()) {
            (Some(buffer), _) => buffer.read().map_err(|error| error.at(source))?,
            (_, literal) => {
                let value = literal.expect("a computed array without a buffer is a literal");
                Cow::Owned(value.to_bytes().collect())
            }
        })
    }

    /// Computes the elements, and copies them out in row-major order. `T` must be their type.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let bytes = self.to_bytes()?;
        if self.dtype() != T::DTYPE {
            let problem =
                format!("the elements are {}, not {}; use `astype`", self.dtype(), T::DTYPE);
            return Err(Error::new(ErrorKind::Type, "to_vec", problem));
        }
        let (mut elements, count) = (Vec::<T>::new(), bytes.len() / size_of::<T>());
        if let Err(cause) = elements.try_reserve_exact(count) {
            return Err(Error::new(ErrorKind::Limit, "to_vec", cause.to_string()));
        }
        if T::DTYPE == DType::Bool {
            elements.extend(bytes.iter().map(|&byte| T::from_scalar((byte != 0).into())));
        } else {
            // SAFETY: there is room for these bytes, and any bytes are a valid element but a bool.
            unsafe {
                elements
                    .as_mut_ptr()
                    .cast::<u8>()
                    .copy_from_nonoverlapping(bytes.as_ptr(), count * size_of::<T>());
                elements.set_len(count);
            }
        }
        Ok(elements)
    }

    /// Computes the only element, and converts it to `T` as [`Array::astype`] would.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        self.check_readable(Source::caller())?;
        if self.size() != 1 {
            let problem = format!("the shape {:?} does not have exactly one element", self.shape());
            return Err(Error::new(ErrorKind::Shape, "item", problem));
        }
        if self.dtype().is_complex() && !T::DTYPE.is_complex() && T::DTYPE != DType::Bool {
            let problem = format!("the element is {}, not {}; use `real`", self.dtype(), T::DTYPE);
            return Err(Error::new(ErrorKind::Type, "item", problem));
        }
        Ok(T::from_scalar(Scalar::read(self.dtype(), &self.to_bytes()?)))
    }
}

fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: the sealed `Element` types have no padding and no interior mutability.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

/// Computes every array in `tree`, in one program on each device, and waits for that. Or it gives the first error
/// that one carries.
#[track_caller]
pub fn evaluate(tree: &impl Tree) -> Result<()> {
    let (arrays, source) = (tree.arrays(), Source::caller());
    compute(&arrays, source)?;
    let mut gpus: Vec<_> = arrays
        .iter()
        .filter_map(|x| x.buffer())
        .filter(|x| !x.is_near())
        .map(|x| x.device())
        .collect();
    gpus.dedup();
    gpus.into_iter().try_for_each(Device::wait).map_err(|error| error.at(source))
}

impl From<&Array> for Array {
    fn from(array: &Array) -> Array {
        array.clone()
    }
}

macro_rules! weak_scalars {
    ($($host:ty),* => |$value:ident| $scalar:expr) => {$(
        /// A weak scalar.
        impl From<$host> for Array {
            fn from($value: $host) -> Array {
                Array::literal($scalar, true)
            }
        }
    )*};
}

weak_scalars!(bool => |value| value.into());
weak_scalars!(f32, f64, half::f16, half::bf16 => |value| Scalar::from(value).cast(DType::F64));
weak_scalars!(crate::Complex<f32>, crate::Complex<f64> => |value| {
    Scalar::from(value).cast(DType::Complex128)
});
weak_scalars!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |value| {
    let dtype = if value as i128 > i64::MAX.into() { DType::U64 } else { DType::I64 };
    Scalar::from_integer(dtype, value as i128)
});
