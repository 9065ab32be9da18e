//! Products of matrices, by cuBLASLt.

use super::cuda::Handle;
use super::{Gpu, GpuMemory, failure};
use crate::Device;
use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys;
use raddle_base::{DType, Error, Result};
use raddle_kernel::gpu::{Matrices, Product};
use std::ffi::c_void;

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

fn refusal(CublasError(status): CublasError) -> Error {
    failure(format!("cuBLASLt failed with {status:?}"))
}

/// The address and the size of an attribute's value.
fn value<T>(value: &T) -> (*const c_void, usize) {
    (std::ptr::from_ref(value).cast(), size_of::<T>())
}

/// The library on one device, for the life of the process. All products are in one queue, and so share a workspace.
pub struct Library {
    handle: Handle<sys::cublasLtContext>,
    workspace: GpuMemory,
}

/// The descriptions of one product, and the algorithm for it.
pub struct Plan {
    product: Product,
    description: Handle<sys::cublasLtMatmulDescOpaque_t>,
    layouts: Vec<Handle<sys::cublasLtMatrixLayoutOpaque_t>>,
    algorithm: sys::cublasLtMatmulAlgo_t,
}

fn data_type(dtype: DType) -> sys::cudaDataType {
    match dtype {
        DType::F16 => sys::cudaDataType::CUDA_R_16F,
        DType::BF16 => sys::cudaDataType::CUDA_R_16BF,
        DType::F32 => sys::cudaDataType::CUDA_R_32F,
        _ => sys::cudaDataType::CUDA_R_64F,
    }
}

/// The bytes that each matrix of a batch is aligned to. A buffer is aligned to 64.
fn alignment(&Matrices { dtype, offset, stride, .. }: &Matrices) -> u32 {
    1 << (((offset | stride) * dtype.bytes() as i64) | 64).trailing_zeros()
}

impl Library {
    /// Whether there is one that a driver for this major version of CUDA can run. Otherwise raddle's own kernels
    /// multiply.
    pub fn is_installed(driver: usize) -> bool {
        // SAFETY: the library is NVIDIA's. `cudarc` panics on a missing one unless it is asked first.
        unsafe {
            sys::is_culib_present()
                && (12..=driver).contains(&(sys::cublasLtGetCudartVersion() / 1000))
        }
    }

    /// The device's context must be this thread's, here and below.
    pub fn open(device: Device) -> Result<Library> {
        let workspace = Gpu::open(device)?.allocate(WORKSPACE_BYTES)?;
        Ok(Library { handle: Handle(result::create_handle().map_err(refusal)?), workspace })
    }

    pub fn plan(&self, product: &Product) -> Result<Plan> {
        use sys::cublasComputeType_t::*;
        let (compute, scale) = match product.matrices[0].dtype {
            DType::F64 => (CUBLAS_COMPUTE_64F, DType::F64),
            DType::F32 if product.allows_tf32 => (CUBLAS_COMPUTE_32F_FAST_TF32, DType::F32),
            _ => (CUBLAS_COMPUTE_32F, DType::F32),
        };
        let description =
            Handle(result::create_matmul_desc(compute, data_type(scale)).map_err(refusal)?);
        let algorithm = sys::cublasLtMatmulAlgo_t { data: [0; 8] };
        let mut plan = Plan { product: *product, description, layouts: Vec::new(), algorithm };
        let preference = result::create_matmul_pref().map_err(refusal)?;
        // SAFETY: the preference was just made, and is not used after it is destroyed.
        unsafe {
            let outcome = self.describe(&mut plan, preference);
            let _ = result::destroy_matmul_pref(preference);
            outcome.map(|()| plan).map_err(refusal)
        }
    }

    /// # Safety
    /// `preference` must be alive.
    unsafe fn describe(
        &self,
        plan: &mut Plan,
        preference: sys::cublasLtMatmulPreference_t,
    ) -> Result<(), CublasError> {
        use sys::cublasLtMatmulDescAttributes_t::*;
        use sys::cublasLtMatmulPreferenceAttributes_t::*;
        use sys::cublasLtMatrixLayoutAttribute_t::*;
        let Product { batch, rows, columns, depth, matrices, .. } = plan.product;
        // SAFETY: the descriptions are alive, and each attribute's value has the type that the library's manual gives.
        unsafe {
            let prefer = |attribute, (address, bytes)| {
                result::set_matmul_pref_attribute(preference, attribute, address, bytes)
            };
            for (matrices, mut extents) in
                matrices.iter().zip([[rows, depth], [depth, columns], [rows, columns]])
            {
                extents.rotate_left(matrices.is_transposed.into());
                let layout = result::create_matrix_layout(
                    data_type(matrices.dtype),
                    extents[0] as u64,
                    extents[1] as u64,
                    matrices.leading,
                )?;
                plan.layouts.push(Handle(layout));
                let set = |attribute, (address, bytes)| {
                    result::set_matrix_layout_attribute(layout, attribute, address, bytes)
                };
                set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, value(&(batch as i32)))?;
                set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, value(&matrices.stride))?;
            }
            for (attribute, matrices) in
                [CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB].into_iter().zip(matrices)
            {
                // CUBLAS_OP_N is 0 and CUBLAS_OP_T is 1.
                let operation = i32::from(matrices.is_transposed);
                let (address, bytes) = value(&operation);
                result::set_matmul_desc_attribute(plan.description.0, attribute, address, bytes)?;
            }
            prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, value(&(WORKSPACE_BYTES as u64)))?;
            // Parts of the depth are then summed in a fixed order, and never in 16 bits.
            let scheme =
                sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
            prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, value(&scheme))?;
            let [first, second, third] = matrices.each_ref().map(alignment);
            prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, value(&first))?;
            prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, value(&second))?;
            prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, value(&third))?;
            prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, value(&third))?;
            let [first, second, third] = [0, 1, 2].map(|position| plan.layouts[position].0);
            plan.algorithm = result::get_matmul_algo_heuristic(
                self.handle.0,
                plan.description.0,
                first,
                second,
                third,
                third,
                preference,
            )?
            .algo;
        }
        Ok(())
    }

    /// # Safety
    /// The addresses must be those of buffers that hold the plan's matrices, and the stream must be alive.
    pub unsafe fn multiply(
        &self,
        plan: &Plan,
        addresses: [u64; 3],
        stream: cudarc::driver::sys::CUstream,
    ) -> Result<()> {
        let matrices = &plan.product.matrices;
        let [first, second, third] = [0, 1, 2].map(|x| {
            (addresses[x] + matrices[x].offset as u64 * matrices[x].dtype.bytes() as u64)
                as *mut c_void
        });
        let (one, zero) = match matrices[0].dtype {
            DType::F64 => (value(&1f64).0, value(&0f64).0),
            _ => (value(&1f32).0, value(&0f32).0),
        };
        let layouts = [0, 1, 2].map(|position| plan.layouts[position].0);
        // SAFETY: by this function's contract. The scales are constants, and with a zero the result is not read.
        unsafe {
            result::matmul(
                self.handle.0,
                plan.description.0,
                one,
                zero,
                first,
                layouts[0],
                second,
                layouts[1],
                third,
                layouts[2],
                third,
                layouts[2],
                &plan.algorithm,
                self.workspace.address() as _,
                WORKSPACE_BYTES,
                stream.cast(),
            )
        }
        .map_err(refusal)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: they are this plan's own, and the library keeps nothing of them after a call.
        unsafe {
            let _ = result::destroy_matmul_desc(self.description.0);
            self.layouts.iter().for_each(|layout| _ = result::destroy_matrix_layout(layout.0));
        }
    }
}
