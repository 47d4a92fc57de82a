// Each function has the symbol and the parameters that candle-kernels declares in its `ffi.rs`.
mod launchers {
    static SOURCES: &str = include_str!(concat!(env!("OUT_DIR"), "/launchers.sources"));

    unsafe extern "Rust" {
        // It is in `compat/cudarc/src/candle/mod.rs`, which candle-kernels cannot depend on.
        fn gpu_runtime_candle_launcher(symbol: &'static str, sources: &'static str, arguments: &[i64]);
    }

    macro_rules! launcher {
        ($symbol:expr, $($name:ident: $type:ty),*) => {
            const _: () = {
                #[unsafe(export_name = $symbol)]
                unsafe extern "C" fn launcher($($name: $type),*) {
                    unsafe { gpu_runtime_candle_launcher($symbol, SOURCES, &[$($name as i64),*]) }
                }
            };
        };
    }

    macro_rules! for_weights {
        ($($weights:literal)*) => {$(
            for_weights!(@few $weights, "f32");
            for_weights!(@few $weights, "f16");
            for_weights!(@few $weights, "bf16");
            launcher!(
                concat!("launch_mmq_gguf_", $weights),
                partial: usize, weights: usize, input: usize, output: usize, k: i64, n: i64, m: i64,
                row_blocks: i64, output_stride: i64, cc: i32, processors: i32, shared: i64, warp: i32,
                stream: usize
            );
        )*};
        (@few $weights:literal, $float:literal) => {
            launcher!(
                concat!("launch_mmvq_gguf_", $weights, "_", $float, "_plain"),
                weights: usize, input: usize, output: usize, k: i32, n: i32, input_stride: i32,
                output_stride: i32, m: i32, stream: usize
            );
        };
    }

    macro_rules! quantisers {
        ($($float:literal $layout:literal)*) => {$(
            launcher!(
                concat!("launch_mmvq_gguf_quantize_q8_1_", $float),
                input: usize, output: usize, k: i32, padded: i32, m: i32, stream: usize
            );
            launcher!(
                concat!("launch_mmq_quantize_q8_1_", $layout),
                input: usize, ids: usize, output: usize, kind: i32, k: i64, s1: i64, s2: i64, s3: i64,
                padded: i64, m: i64, n2: i64, n3: i64, stream: usize
            );
        )*};
    }

    macro_rules! experts {
        ($($symbol:literal)*) => {$(
            launcher!($symbol, input: usize, weights: usize, tokens: usize, experts: usize, scales: usize, output: usize);
        )*};
    }

    for_weights!("q4_0" "q4_1" "q5_0" "q5_1" "q8_0" "q2_k" "q3_k" "q4_k" "q5_k" "q6_k");
    quantisers!("f32" "D4" "f16" "DS4" "bf16" "D2S6");
    // These only fail their output, so they leave out the parameters after it.
    experts!("moe_gemm_wmma" "moe_gemm_gguf" "moe_gemm_gguf_prefill");
}
