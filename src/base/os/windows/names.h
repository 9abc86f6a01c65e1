/* What Windows calls the libraries, and how a user gets them there. A list for
 * CUDA has a name for each of its versions, from 11. The other lists have the
 * names that MinGW and Microsoft's compiler give to one library. The last name
 * in a list is tried first. */
#ifndef CG_OS_NAMES_H
#define CG_OS_NAMES_H

#define OS_IS_WINDOWS 1
#define OS_LIBRARY_PATH "PATH"
#define OS_DRIVER_FILE "nvcuda.dll"
#define OS_DRIVER_PLACE "in the system folder"

#define OS_NVRTC_FILES                                                         \
  "nvrtc64_112_0.dll", "nvrtc64_120_0.dll", "nvrtc64_130_0.dll"
#define OS_NVRTC_BUILTINS "nvrtc-builtins64_%d%d.dll"
#define OS_CUBLAS_FILES "cublas64_11.dll", "cublas64_12.dll", "cublas64_13.dll"
#define OS_CUFFT_FILES "cufft64_10.dll", "cufft64_11.dll", "cufft64_12.dll"
#define OS_CUSOLVER_FILES                                                      \
  "cusolver64_11.dll", "cusolver64_11.dll", "cusolver64_12.dll"

#define OS_PACKAGE(name)                                                       \
  "install the package " name " from MSYS2 or conda-forge"

#define OS_ZLIB_FILES "zlib.dll", "zlib1.dll"
#define OS_ZLIB_ADVICE OS_PACKAGE("zlib")
#define OS_PNG_FILES "libpng16-16.dll", "libpng16.dll"
#define OS_PNG_ADVICE OS_PACKAGE("libpng")
#define OS_JPEG_FILES "jpeg62.dll", "libjpeg-8.dll", "jpeg8.dll"
#define OS_JPEG_ADVICE OS_PACKAGE("libjpeg-turbo")
#define OS_FFTWF_FILES "fftw3f.dll", "libfftw3f-3.dll"
#define OS_FFTWF_ADVICE OS_PACKAGE("fftw")
#define OS_FFTW_FILES "fftw3.dll", "libfftw3-3.dll"
#define OS_FFTW_ADVICE OS_PACKAGE("fftw")
#define OS_LAPACK_FILES "openblas.dll", "libopenblas.dll", "liblapack.dll"
#define OS_LAPACK_ADVICE OS_PACKAGE("openblas")

/* No such files are published; see rank.c. */
#define OS_NCCL_FILES "nccl.dll"
#define OS_OPEN_MPI_FILE "libmpi.dll"
#define OS_MPICH_FILES "libmpich.dll"
#define OS_MPI_ADVICE "run the job on Linux"

#endif
