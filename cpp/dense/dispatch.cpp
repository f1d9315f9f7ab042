#include "base/cpu.hpp"
#include "dense/kernels.hpp"

namespace conjgrad {

#define DECLARE(isa)                    \
  namespace isa {                       \
  template <class T>                    \
  DenseKernels<T> make_dense_kernels(); \
  }
DECLARE(baseline)
DECLARE(avx2)
DECLARE(avx512)
#undef DECLARE

template <class T>
const DenseKernels<T>& dense_kernels() {
  static const DenseKernels<T> chosen = [] {
#ifdef __x86_64__
    if (instruction_set() == "avx2") return avx2::make_dense_kernels<T>();
    if (instruction_set() == "avx512") return avx512::make_dense_kernels<T>();
#endif
    return baseline::make_dense_kernels<T>();
  }();
  return chosen;
}

template const DenseKernels<float>& dense_kernels();
template const DenseKernels<double>& dense_kernels();

}  // namespace conjgrad
