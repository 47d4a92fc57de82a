// libcu++'s headers, as far as they repeat the standard library.
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
namespace cuda { namespace std { using namespace ::std; } }
