//! Stand-ins for the libraries in which a warp or a block works together.

/// Given to every compiler. The public names lead to these, so that a request holds each text once.
pub(crate) const ALWAYS: [(&str, &str); 5] = [
    ("__gpu_lanes.h", include_str!("../include/groups/lanes.h")),
    ("__gpu_collectives.h", include_str!("../include/groups/collectives.h")),
    ("__gpu_cub.h", include_str!("../include/groups/cub.h")),
    ("__gpu_cub_block.h", include_str!("../include/groups/cub_block.h")),
    ("cub/cub.cuh", include_str!("../include/groups/cub_umbrella.h")),
];

/// Each text, after the names that it goes by where the compiler lacks them.
pub(crate) const STAND_INS: [(&str, &str); 5] = [
    ("cooperative_groups.h", include_str!("../include/groups/cooperative_groups.h")),
    (
        "cooperative_groups/reduce.h cooperative_groups/scan.h cooperative_groups/memcpy_async.h",
        "#include <__gpu_collectives.h>\n",
    ),
    (
        "cub/block/block_reduce.cuh cub/block/block_scan.cuh cub/block/block_load.cuh \
         cub/block/block_store.cuh cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh \
         cub/warp/warp_load.cuh cub/warp/warp_store.cuh cub/thread/thread_operators.cuh \
         cub/config.cuh cub/version.cuh cub/util_type.cuh cub/util_ptx.cuh",
        "#include <__gpu_cub.h>\n",
    ),
    (
        "cuda_pipeline.h cuda_pipeline_primitives.h",
        include_str!("../include/groups/cuda_pipeline.h"),
    ),
    ("mma.h", include_str!("../include/groups/mma.h")),
];
