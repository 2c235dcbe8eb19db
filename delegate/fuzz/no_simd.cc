// Only the portable kernels are built for fuzzing, which keeps the build short. These satisfy the linker.
#include "kernels/kernels.h"

namespace tfsparse {
namespace avx512 {
extern const Kernels kKernels{};
}
namespace avx2 {
extern const Kernels kKernels{};
}
}  // namespace tfsparse
