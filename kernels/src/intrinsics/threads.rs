//! Atomics, loads and stores, and what warps, tiles and blocks do together.
//!
//! A sample has one thread, so these rows show types, and what is done to a value. Other conformance
//! cases have many threads.

use super::row::{Row, row};
use super::types::*;

/// What an atomic leaves in memory.
type Stored = fn([i128; 4]) -> i128;

pub(super) fn rows() -> Vec<Row> {
    let all = [atomics(), accesses(), warps(), blocks()];
    all.into_iter().flatten().map(Row::at_run_time).collect()
}

fn atomics() -> Vec<Row> {
    let operations: [(_, &[Type], Stored); 11] = [
        ("Add", &[I32, U32, U64], |[a, b, ..]| a + b),
        ("Sub", &[I32, U32], |[a, b, ..]| a - b),
        ("Exch", &[I32, U32, U64], |[_, b, ..]| b),
        ("Min", &[I32, U32, I64, U64], |[a, b, ..]| a.min(b)),
        ("Max", &[I32, U32, I64, U64], |[a, b, ..]| a.max(b)),
        ("And", &[I32, U32, U64], |[a, b, ..]| a & b),
        ("Or", &[I32, U32, U64], |[a, b, ..]| a | b),
        ("Xor", &[I32, U32, U64], |[a, b, ..]| a ^ b),
        ("Inc", &[U32], |[a, b, ..]| if a >= b { 0 } else { a + 1 }),
        ("Dec", &[U32], |[a, b, ..]| if a == 0 || a > b { b } else { a - 1 }),
        ("CAS", &[I32, U32, U64, U16], |[a, b, c, _]| if a == b { c } else { a }),
    ];
    let mut rows = Vec::new();
    for scope in ["", "_block", "_system"] {
        let mut add = |name, kind: Type, stored: &dyn Fn(Row) -> Row| {
            let (operands, arity) = if name == "CAS" { ("b, c", 3) } else { ("b", 2) };
            let call = format!("atomic{name}{scope}(put(word, a), {operands})");
            let after = format!("{call}, *({}*)word", kind.name());
            rows.push(row(kind, call, &vec![kind; arity]).keeps_bits());
            rows.push(stored(row(kind, after, &vec![kind; arity])));
        };
        for (name, kinds, stored) in operations {
            for &kind in kinds.iter().filter(|&&kind| scope.is_empty() || kind != U16) {
                add(name, kind, &|row| row.integer(stored));
            }
        }
        // NVIDIA's atomic addition flushes subnormal floats.
        let values = [NAN, INF, -INF, -0.0, 0.0, 1.0, 0.1, two_to(-24)];
        let values = [&values[..]; 2];
        for kind in [F32, F64] {
            add("Add", kind, &|row| row.over(&values).real(|[a, b, ..]| a + b));
        }
        add("Exch", F32, &|row| row.real(|[_, b, ..]| b));
    }
    rows
}

fn accesses() -> Vec<Row> {
    let mut rows = Vec::new();
    for kind in [I8, U16, I32, U64, F32, F64] {
        // `__ldg` may not read what its own kernel wrote.
        rows.push(row(kind, "__ldg(&a)", &[kind]));
        for hint in ["ca", "cg", "cs", "lu", "cv"] {
            rows.push(row(kind, format!("__ld{hint}(put(word, a))"), &[kind]).keeps_bits());
        }
        for hint in ["wb", "cg", "cs", "wt"] {
            let stored = format!("__st{hint}(({0}*)word, a), *(volatile {0}*)word", kind.name());
            rows.push(row(kind, stored, &[kind]).keeps_bits());
        }
    }
    rows
}

fn warps() -> Vec<Row> {
    let vote = |result, call: &str| row(result, call, &[I32]).integer(|[a, ..]| (a != 0).into());
    let tile = "cooperative_groups::tiled_partition<1>(cooperative_groups::this_thread_block())";
    let mut rows = vec![
        vote(LANES, "__ballot_sync(1, a)"),
        vote(BOOL, "__any_sync(1, a) != 0"),
        vote(BOOL, "__all_sync(1, a) != 0"),
        row(I32, "__any_sync(1, a)", &[I32]),
        row(I32, "__all_sync(1, a)", &[I32]),
        row(LANES, "__activemask()", &[]).integer(|_| 1),
        row(VOID, "__syncwarp()", &[]),
        vote(U32, &format!("{tile}.ballot(a)")),
        vote(I32, &format!("{tile}.any(a)")),
        vote(I32, &format!("{tile}.all(a)")),
    ];
    for kind in [I32, U32, LONG, U64, F32, F64] {
        for way in ["", "_up", "_down", "_xor"] {
            rows.push(row(kind, format!("__shfl{way}_sync(1, a, 0)"), &[kind]).keeps_bits());
            rows.push(row(kind, format!("{tile}.shfl{way}(a, 0)"), &[kind]).keeps_bits());
        }
        // Values match by their bits, so even a NaN matches itself.
        rows.push(row(LANES, "__match_any_sync(1, a)", &[kind]).real(|_| 1.0));
        rows.push(row(LANES, "__match_all_sync(1, a, (int*)word)", &[kind]).real(|_| 1.0));
    }
    for name in ["add", "min", "max", "and", "or", "xor"] {
        let kinds: &[Type] =
            if ["add", "min", "max"].contains(&name) { &[I32, U32] } else { &[U32] };
        for &kind in kinds {
            let reduced = row(kind, format!("__reduce_{name}_sync(1, a)"), &[kind]);
            rows.push(reduced.only_if(Some("__CUDA_ARCH__ >= 800")).keeps_bits());
        }
    }
    rows
}

fn blocks() -> Vec<Row> {
    let vote = |result, call: &str| row(result, call, &[I32]).integer(|[a, ..]| (a != 0).into());
    let mut rows = vec![
        vote(I32, "__syncthreads_count(a)"),
        vote(BOOL, "__syncthreads_and(a) != 0"),
        vote(BOOL, "__syncthreads_or(a) != 0"),
        row(I32, "__syncthreads_and(a)", &[I32]),
        row(I32, "__syncthreads_or(a)", &[I32]),
        row(I64, "clock64()", &[]),
        row(VOID, "__nanosleep(1)", &[]),
    ];
    let plain =
        ["__syncthreads", "__threadfence", "__threadfence_block", "__threadfence_system", "__trap"];
    let dependent = ["cudaGridDependencySynchronize", "cudaTriggerProgrammaticLaunchCompletion"];
    rows.extend(plain.iter().chain(&dependent).map(|name| row(VOID, format!("{name}()"), &[])));
    rows
}
