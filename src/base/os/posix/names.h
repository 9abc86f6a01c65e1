/* What Linux calls the libraries, and how a user gets them there. A list for
 * CUDA has a name for each of its versions, from 11. The last name in a list is
 * tried first. */
#ifndef CG_OS_NAMES_H
#define CG_OS_NAMES_H

#define OS_IS_WINDOWS 0
#define OS_LIBRARY_PATH "the library path"
#define OS_DRIVER_FILE "libcuda.so.1"
#define OS_DRIVER_PLACE "on " OS_LIBRARY_PATH

#define OS_NVRTC_FILES "libnvrtc.so.11.2", "libnvrtc.so.12", "libnvrtc.so.13"
#define OS_NVRTC_BUILTINS "libnvrtc-builtins.so.%d.%d"
#define OS_CUBLAS_FILES "libcublas.so.11", "libcublas.so.12", "libcublas.so.13"
#define OS_CUFFT_FILES "libcufft.so.10", "libcufft.so.11", "libcufft.so.12"
#define OS_CUSOLVER_FILES                                                      \
  "libcusolver.so.11", "libcusolver.so.11", "libcusolver.so.12"

#define OS_PACKAGE(debian, other)                                              \
  "install the package " debian " (" other " outside Debian and Ubuntu)"

#define OS_ZLIB_FILES "libz.so.1"
#define OS_ZLIB_ADVICE OS_PACKAGE("zlib1g", "zlib")
#define OS_PNG_FILES "libpng16.so.16"
#define OS_PNG_ADVICE OS_PACKAGE("libpng16-16", "libpng")
#define OS_JPEG_FILES "libjpeg.so.62", "libjpeg.so.8"
#define OS_JPEG_ADVICE                                                         \
  "install the package libjpeg62-turbo on Debian, libjpeg-turbo8 on Ubuntu, "  \
  "or libjpeg-turbo elsewhere"
#define OS_FFTWF_FILES "libfftw3f.so.3"
#define OS_FFTWF_ADVICE OS_PACKAGE("libfftw3-single3", "fftw")
#define OS_FFTW_FILES "libfftw3.so.3"
#define OS_FFTW_ADVICE OS_PACKAGE("libfftw3-double3", "fftw")
#define OS_LAPACK_FILES "liblapack.so.3"
#define OS_LAPACK_ADVICE OS_PACKAGE("liblapack3", "lapack")
#define OS_NCCL_FILES "libnccl.so.2"
#define OS_OPEN_MPI_FILE "libmpi.so.40"
#define OS_MPICH_FILES "libmpi.so.12", "libmpich.so.12"
#define OS_MPI_ADVICE                                                          \
  "install the MPI that goes with the launcher (the package openmpi-bin or "   \
  "mpich on Debian and Ubuntu)"

#endif
