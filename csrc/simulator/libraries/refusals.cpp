// The calls into closed libraries that are not simulated. Each fails with its library's status for
// "not supported", whatever its arguments. A library that is refused its handle gets no further.
#include "simulator/libraries/cublas.h"

#define REFUSE(library, status, name)                      \
  LIBRARY_API name() {                                     \
    return sim::libraries::refuse(library, #name, status); \
  }

REFUSE("cuBLASLt", sim::cublas::kNotSupported, cublasLtCreate)
REFUSE("cuDNN", 3000, cudnnCreate)
REFUSE("cuFFT", 16, cufftCreate)
REFUSE("cuFFT", 16, cufftPlan1d)
REFUSE("cuFFT", 16, cufftPlan2d)
REFUSE("cuFFT", 16, cufftPlan3d)
REFUSE("cuFFT", 16, cufftPlanMany)
REFUSE("cuSOLVER", 9, cusolverDnCreate)
REFUSE("cuSOLVER", 9, cusolverSpCreate)
REFUSE("cuSPARSE", 10, cusparseCreate)
REFUSE("NCCL", 5, ncclCommInitAll)
REFUSE("NCCL", 5, ncclCommInitRank)
REFUSE("NCCL", 5, ncclCommInitRankConfig)
REFUSE("NCCL", 5, ncclCommInitRankScalable)
REFUSE("NCCL", 5, ncclGetUniqueId)

#define REFUSE_BLAS(name) REFUSE("this part of cuBLAS", sim::cublas::kNotSupported, name)

#define REFUSE_SOLVERS(X, type)        \
  REFUSE_BLAS(cublas##X##gelsBatched)  \
  REFUSE_BLAS(cublas##X##geqrfBatched) \
  REFUSE_BLAS(cublas##X##getrfBatched) \
  REFUSE_BLAS(cublas##X##getriBatched) \
  REFUSE_BLAS(cublas##X##getrsBatched) \
  REFUSE_BLAS(cublas##X##trsmBatched)  \
  REFUSE_BLAS(cublas##X##trsm_v2)
FOR_BLAS_TYPES(REFUSE_SOLVERS)

REFUSE_BLAS(cublasSsbmv_v2)
REFUSE_BLAS(cublasDsbmv_v2)
REFUSE_BLAS(cublasStpttr)
REFUSE_BLAS(cublasDtpttr)
REFUSE_BLAS(cublasStrttp)
REFUSE_BLAS(cublasDtrttp)
