import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Generic, Literal, ParamSpec, Self, TypeAlias, TypeVar, final

import numpy as np

from ._dtypes import DType
from ._types import ArrayLike, Axes, DTypeLike, Extent, Order, Shape
from ._updates import At

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Arrays: TypeAlias = tuple[Array, ...]
_Operation: TypeAlias = Callable[..., Array]
_Flat: TypeAlias = Callable[[list[Array]], list[Any]]

__version__: str

@final
class Array:
    """An n-dimensional array. Make one with `asarray`, `zeros` and the like."""

    __hash__: ClassVar[None]  # type: ignore[assignment]
    _is_traced: bool
    _is_being_traced: bool
    _is_scalar: bool
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def weak_type(self) -> bool: ...
    @property
    def at(self) -> At: ...
    @property
    def T(self) -> Array: ...
    @property
    def mT(self) -> Array: ...
    @property
    def real(self) -> Array: ...
    @property
    def imag(self) -> Array: ...
    def all(self, /, axis: Axes = None, *, keepdims: bool = False) -> Array: ...
    def any(self, /, axis: Axes = None, *, keepdims: bool = False) -> Array: ...
    def argmax(self, /, axis: Axes = None, *, keepdims: bool = False) -> Array: ...
    def argmin(self, /, axis: Axes = None, *, keepdims: bool = False) -> Array: ...
    def cumprod(self, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array: ...
    def cumsum(self, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array: ...
    def max(
        self,
        /,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array: ...
    def mean(
        self,
        /,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        where: ArrayLike | None = None,
    ) -> Array: ...
    def min(
        self,
        /,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array: ...
    def prod(
        self,
        /,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        where: ArrayLike | None = None,
    ) -> Array: ...
    def std(
        self,
        /,
        axis: Axes = None,
        *,
        correction: float = 0.0,
        keepdims: bool = False,
        ddof: float = 0.0,
    ) -> Array: ...
    def sum(
        self,
        /,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        where: ArrayLike | None = None,
    ) -> Array: ...
    def var(
        self,
        /,
        axis: Axes = None,
        *,
        correction: float = 0.0,
        keepdims: bool = False,
        ddof: float = 0.0,
    ) -> Array: ...
    def astype(
        self, /, dtype: DTypeLike, *, copy: bool = True, device: str | None = None
    ) -> Array: ...
    def copy(self, /) -> Array: ...
    def clip(
        self,
        /,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
        *,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
    ) -> Array: ...
    def conj(self, /) -> Array: ...
    def conjugate(self, /) -> Array: ...
    def round(self, /, decimals: int = 0) -> Array: ...
    def diagonal(self, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array: ...
    def ravel(self, /, order: Order = "C") -> Array: ...
    def repeat(
        self,
        /,
        repeats: ArrayLike,
        axis: int | None = None,
        *,
        total_repeat_length: Extent | None = None,
    ) -> Array: ...
    def squeeze(self, /, axis: Axes = None) -> Array: ...
    def swapaxes(self, /, axis1: int, axis2: int) -> Array: ...
    def take(
        self,
        /,
        indices: ArrayLike,
        axis: int | None = None,
        *,
        mode: Literal["raise", "wrap", "clip"] = "raise",
    ) -> Array: ...
    def dot(self, x2: ArrayLike, /) -> Array: ...
    def trace(
        self, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
    ) -> Array: ...
    def argsort(
        self,
        /,
        axis: int | None = -1,
        *,
        descending: bool = False,
        stable: bool = True,
        kind: str | None = None,
    ) -> Array: ...
    def nonzero(self, /, *, size: int | None = None, fill_value: int = 0) -> tuple[Array, ...]: ...
    def searchsorted(
        self,
        x2: ArrayLike,
        /,
        side: Literal["left", "right"] = "left",
        sorter: ArrayLike | None = None,
    ) -> Array: ...
    def reshape(self, /, *shape: Shape, order: Order = "C") -> Array: ...
    def transpose(self, /, *axes: int | Sequence[int]) -> Array: ...
    def fill(self, value: ArrayLike, /) -> None: ...
    def flatten(self, /, order: Order = "C") -> Array: ...
    def view(self, dtype: DTypeLike, /) -> Array: ...
    def item(self) -> Any: ...
    def tolist(self, /) -> Any: ...
    def block_until_ready(self, /) -> Array: ...
    def to_device(self, device: str, /, *, stream: None = None) -> Array: ...
    def _assign(self, result: Array) -> None: ...
    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType: ...
    def __array__(self, /, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self, /) -> tuple[int, int]: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Array]: ...
    def __reversed__(self) -> Iterator[Array]: ...
    def __contains__(self, value: ArrayLike, /) -> bool: ...
    def __getitem__(self, key: Any, /) -> Array: ...
    def __setitem__(self, key: Any, values: ArrayLike, /) -> None: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __round__(self, digits: int | None = None, /) -> Any: ...
    def __neg__(self) -> Array: ...
    def __pos__(self) -> Array: ...
    def __abs__(self) -> Array: ...
    def __invert__(self) -> Array: ...
    def __eq__(self, other: object, /) -> Array: ...  # type: ignore[override]
    def __ne__(self, other: object, /) -> Array: ...  # type: ignore[override]
    def __divmod__(self, other: ArrayLike, /) -> tuple[Array, Array]: ...
    def __rdivmod__(self, other: ArrayLike, /) -> tuple[Array, Array]: ...
    def __lt__(self, other: ArrayLike, /) -> Array: ...
    def __le__(self, other: ArrayLike, /) -> Array: ...
    def __gt__(self, other: ArrayLike, /) -> Array: ...
    def __ge__(self, other: ArrayLike, /) -> Array: ...
    def __add__(self, other: ArrayLike, /) -> Array: ...
    def __radd__(self, other: ArrayLike, /) -> Array: ...
    def __sub__(self, other: ArrayLike, /) -> Array: ...
    def __rsub__(self, other: ArrayLike, /) -> Array: ...
    def __mul__(self, other: ArrayLike, /) -> Array: ...
    def __rmul__(self, other: ArrayLike, /) -> Array: ...
    def __truediv__(self, other: ArrayLike, /) -> Array: ...
    def __rtruediv__(self, other: ArrayLike, /) -> Array: ...
    def __floordiv__(self, other: ArrayLike, /) -> Array: ...
    def __rfloordiv__(self, other: ArrayLike, /) -> Array: ...
    def __mod__(self, other: ArrayLike, /) -> Array: ...
    def __rmod__(self, other: ArrayLike, /) -> Array: ...
    def __pow__(self, other: ArrayLike, /) -> Array: ...
    def __rpow__(self, other: ArrayLike, /) -> Array: ...
    def __matmul__(self, other: ArrayLike, /) -> Array: ...
    def __rmatmul__(self, other: ArrayLike, /) -> Array: ...
    def __and__(self, other: ArrayLike, /) -> Array: ...
    def __rand__(self, other: ArrayLike, /) -> Array: ...
    def __or__(self, other: ArrayLike, /) -> Array: ...
    def __ror__(self, other: ArrayLike, /) -> Array: ...
    def __xor__(self, other: ArrayLike, /) -> Array: ...
    def __rxor__(self, other: ArrayLike, /) -> Array: ...
    def __lshift__(self, other: ArrayLike, /) -> Array: ...
    def __rlshift__(self, other: ArrayLike, /) -> Array: ...
    def __rshift__(self, other: ArrayLike, /) -> Array: ...
    def __rrshift__(self, other: ArrayLike, /) -> Array: ...

@final
class Report:
    """What was compiled. Printed, it lists each kernel's lines and the reason for each copy."""

    kernels: int
    passes: int
    flops: int
    scratch_bytes: int
    copied_bytes: int
    transfers: list[tuple[str, int, int, str]]
    timings: list[tuple[str, float]]

@final
class KernelProfile:
    """What one kernel did."""

    lines: list[str]
    runs: int
    seconds: float
    threads: int
    flops: int
    bytes: int

@final
class Profile:
    """The time, bandwidth and arithmetic rate of each kernel. Printed, it is a table of them."""

    @property
    def kernels(self) -> list[KernelProfile]:
        """The kernels that ran, slowest first."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline of the threads, in the JSON trace format that Perfetto opens."""

@final
class Profiler:
    def finish(self, profile: Profile) -> None: ...

@final
class Compiled(Generic[_P, _R]):
    """A function compiled for one kind of arguments."""

    @property
    def report(self) -> Report: ...
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    def export(self, folder: str | os.PathLike[str], name: str) -> list[Path]:
        """Writes `name.c` and `name.h`, and any large captured arrays as `name.bin`."""

@final
class Callback:
    def __new__(cls, name: str, function: Any, address: int | None = None) -> Self: ...
    def __call__(self, operands: list[Any], like: list[Array]) -> _Arrays: ...

@final
class Elementwise:
    def __new__(
        cls, name: str, owner: Any, address: int, dtypes: list[DType], partials: Any
    ) -> Self: ...
    def __call__(self, operands: list[Any]) -> Array: ...

@final
class Jit(Generic[_P, _R]):
    """A function under `jit`."""

    def __new__(
        cls, function: Callable[_P, _R], fixed: Any, donated: Any, dynamic: Any
    ) -> Self: ...
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
    def __get__(self, instance: Any, owner: Any = None, /) -> Callable[..., _R]: ...
    def compile(self, *args: _P.args, **kwargs: _P.kwargs) -> Compiled[_P, _R]: ...

@final
class Structure:
    """The containers of a tree, without its leaves."""

    @property
    def num_leaves(self) -> int: ...
    def unflatten(self, leaves: Iterable[Any]) -> Any: ...

def flatten(tree: Any, is_leaf: Any) -> tuple[list[Any], Structure]: ...
def value_and_grad(function: _Flat, inputs: list[Any]) -> tuple[_Arrays, _Arrays]: ...
def jvp(function: _Flat, inputs: list[Any], tangents: list[Any]) -> tuple[_Arrays, _Arrays]: ...
def vjp(function: _Flat, inputs: list[Any]) -> tuple[_Arrays, Callable[[list[Any]], _Arrays]]: ...
def jacobian(
    function: _Flat, inputs: list[Any], count: Callable[[], int], reverse: bool
) -> tuple[_Arrays, Sequence[_Arrays]]: ...
def scan(
    step: Callable[..., list[Any]], carry: Any, rows: Any, length: Any, reverse: bool
) -> tuple[_Arrays, _Arrays]: ...
def block_until_ready(x: _R, /) -> _R:
    """Computes every array in a tree, in one program, and returns the tree."""

def check_nans(enabled: bool) -> bool: ...

associative_scan: Callable[..., _Arrays]
branch: Callable[..., _Arrays]
checkpoint: Callable[..., _Arrays]
custom: Callable[..., _Arrays]
fori_loop: Callable[..., _Arrays]
reduce: Callable[..., _Arrays]
vmap: Callable[..., _Arrays]
while_loop: Callable[..., _Arrays]
check: Callable[..., None]
show: Callable[..., None]
within: Callable[..., int | Array]
result_type: Callable[..., DType]
broadcast_shapes: Callable[..., tuple[int, ...]]
save_npy: Callable[..., None]
save_npz: Callable[..., None]
save_safetensors: Callable[..., None]
load_npz: Callable[..., tuple[tuple[str, Array], ...]]
load_safetensors: Callable[..., tuple[tuple[str, Array], ...]]
eig: Callable[..., _Arrays]
eigh: Callable[..., _Arrays]
lstsq: Callable[..., _Arrays]
meshgrid: Callable[..., _Arrays]
qr: Callable[..., _Arrays]
slogdet: Callable[..., _Arrays]
svd: Callable[..., _Arrays]
nonzero: Callable[..., _Arrays]
top_k: Callable[..., tuple[Array, Array]]
unique_all: Callable[..., _Arrays]
unique_counts: Callable[..., _Arrays]
unique_inverse: Callable[..., _Arrays]
adam: Callable[..., tuple[_Arrays, ...]]
sgd: Callable[..., tuple[_Arrays, ...]]
optimiser_start: Callable[..., tuple[Array, _Arrays]]
clip_by_global_norm: Callable[..., _Arrays]
clip_by_value: Callable[..., _Arrays]
new_conv: Callable[..., _Arrays]
new_linear: Callable[..., _Arrays]
train_batch_norm: Callable[..., _Arrays]

# Every other function gives one array.
abs: _Operation
acos: _Operation
acosh: _Operation
add: _Operation
all: _Operation
angle: _Operation
any: _Operation
arange: _Operation
argmax: _Operation
argmin: _Operation
argsort: _Operation
asin: _Operation
asinh: _Operation
astype: _Operation
at_add: _Operation
at_max: _Operation
at_min: _Operation
at_multiply: _Operation
at_set: _Operation
atan: _Operation
atan2: _Operation
atanh: _Operation
attention: _Operation
avg_pool: _Operation
batch_norm: _Operation
bernoulli: _Operation
binary_cross_entropy: _Operation
bincount: _Operation
bitwise_and: _Operation
bitwise_invert: _Operation
bitwise_left_shift: _Operation
bitwise_or: _Operation
bitwise_right_shift: _Operation
bitwise_xor: _Operation
broadcast_to: _Operation
categorical: _Operation
ceil: _Operation
cholesky: _Operation
clip: _Operation
concat: _Operation
conj: _Operation
conv: _Operation
conv_layer: _Operation
copysign: _Operation
cos: _Operation
cosh: _Operation
cosine_rate: _Operation
count_nonzero: _Operation
cross: _Operation
cross_entropy: _Operation
cross_entropy_each: _Operation
cummax: _Operation
cummin: _Operation
cumulative_prod: _Operation
cumulative_sum: _Operation
det: _Operation
diagonal: _Operation
diff: _Operation
divide: _Operation
dot: _Operation
dropout: _Operation
eigvals: _Operation
eigvalsh: _Operation
einsum: _Operation
einsum__view: _Operation
elu: _Operation
embedding: _Operation
equal: _Operation
erf: _Operation
exp: _Operation
expand_dims: _Operation
expm1: _Operation
eye: _Operation
fft: _Operation
fftfreq: _Operation
fftn: _Operation
fftshift: _Operation
flip: _Operation
floor: _Operation
floor_divide: _Operation
fold_in: _Operation
from_buffer: _Operation
full: _Operation
gelu: _Operation
global_norm: _Operation
greater: _Operation
greater_equal: _Operation
group_norm: _Operation
hfft: _Operation
huber: _Operation
hypot: _Operation
ifft: _Operation
ifftn: _Operation
ifftshift: _Operation
ihfft: _Operation
imag: _Operation
interp: _Operation
inv: _Operation
iota: _Operation
irfft: _Operation
irfftn: _Operation
isfinite: _Operation
isin: _Operation
isinf: _Operation
isnan: _Operation
key: _Operation
layer_norm: _Operation
leaky_relu: _Operation
less: _Operation
less_equal: _Operation
linear: _Operation
linspace: _Operation
load_npy: _Operation
log: _Operation
log10: _Operation
log1p: _Operation
log2: _Operation
log_softmax: _Operation
logaddexp: _Operation
logical_and: _Operation
logical_not: _Operation
logical_or: _Operation
logical_xor: _Operation
logsumexp: _Operation
materialize: _Operation
matmul: _Operation
matrix_norm: _Operation
matrix_power: _Operation
matrix_rank: _Operation
matrix_transpose: _Operation
max: _Operation
max_pool: _Operation
maximum: _Operation
mean: _Operation
min: _Operation
minimum: _Operation
mse: _Operation
multiply: _Operation
negative: _Operation
new_embedding: _Operation
nextafter: _Operation
norm: _Operation
normal: _Operation
not_equal: _Operation
one_hot: _Operation
ones: _Operation
operand: _Operation
outer: _Operation
outer_of_vectors: _Operation
pad: _Operation
permutation: _Operation
permute_dims: _Operation
pinv: _Operation
pow: _Operation
prod: _Operation
randint: _Operation
real: _Operation
reciprocal: _Operation
relu: _Operation
remainder: _Operation
repeat: _Operation
repeat_each: _Operation
reshape: _Operation
rfft: _Operation
rfftfreq: _Operation
rfftn: _Operation
rms_norm: _Operation
roll: _Operation
round: _Operation
rsqrt: _Operation
searchsorted: _Operation
sigmoid: _Operation
sign: _Operation
signbit: _Operation
silu: _Operation
sin: _Operation
sinh: _Operation
sliding_window_view: _Operation
softmax: _Operation
softplus: _Operation
solve: _Operation
solve_triangular: _Operation
sort: _Operation
split: _Operation
sqrt: _Operation
square: _Operation
squeeze: _Operation
stack: _Operation
std: _Operation
stepped_rate: _Operation
stop_gradient: _Operation
subtract: _Operation
sum: _Operation
svdvals: _Operation
swapaxes: _Operation
strided: _Operation
take: _Operation
take_along_axis: _Operation
tan: _Operation
tanh: _Operation
tensordot: _Operation
tile: _Operation
trace: _Operation
transpose: _Operation
tril: _Operation
triu: _Operation
trunc: _Operation
uniform: _Operation
unique_values: _Operation
var: _Operation
vecdot: _Operation
vector_norm: _Operation
view: _Operation
warmup_rate: _Operation
where: _Operation
with_strided: _Operation
zeros: _Operation

def default_device() -> str: ...
def device_of(x: Array, /) -> str: ...
def devices() -> list[str]: ...
def make_on(device: str, make: Callable[..., Array], arguments: tuple[object, ...], /) -> Array: ...
def open_device(device: str, /) -> str: ...
def set_default_device(device: str, /) -> None: ...
def to_device(x: ArrayLike, device: str, /) -> Array: ...
def from_parts(
    shape: Sequence[int],
    mesh: str,
    axis: int,
    lengths: Sequence[int] | None,
    part: Callable[[int, int], ArrayLike],
    /,
) -> Array: ...
def make_mesh(devices: list[str], is_world: bool, /) -> str: ...
def members(mesh: str, /) -> tuple[list[str], int, int]: ...
def parts(x: Array, /) -> tuple[Array, ...]: ...
def shard(x: ArrayLike, mesh: str, axis: int | None, lengths: Sequence[int] | None, /) -> Array: ...
def sharding(x: Array, /) -> tuple[str, int | None, list[int] | None] | None: ...
def dlpack_device(x: Array, /) -> tuple[int, int]: ...
def from_capsule(x: object, /) -> Array: ...
def to_capsule(x: Array, is_versioned: bool, copies: bool, /) -> object: ...

has_mpi: bool
