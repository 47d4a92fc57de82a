//! The portable dialect: each part of it against a reference in Rust.

mod atomics;
mod complex;
mod containers;
mod cub;
mod execution;
mod fragments;
mod groups;
mod idioms;
mod intrinsics;
mod language;
mod large;
mod narrow_floats;
mod numbers;
mod program;
mod ptx;
mod unasked;
mod warp;

use atomics::*;
use complex::*;
use containers::*;
use cub::*;
use execution::*;
use fragments::*;
use groups::*;
use idioms::*;
use intrinsics::*;
use language::*;
use large::*;
use narrow_floats::*;
use numbers::*;
use ptx::*;
use unasked::*;
use warp::*;

use crate::case::{Case, case};

pub(super) const CASES: &[Case] = &[
    case!(indices_cover_3d_grids).compiling(),
    case!(static_shared_memory_is_per_block).compiling(),
    case!(dynamic_shared_arrays_share_one_address).compiling(),
    case!(shared_memory_takes_alignment_and_any_type).compiling(),
    case!(barriers_count_votes).compiling(),
    case!(fences_publish_between_blocks).compiling(),
    case!(atomics_on_32_bit_integers).compiling(),
    case!(atomics_on_64_bit_integers).compiling(),
    case!(atomics_on_floats).compiling(),
    case!(atomic_objects_have_each_operation).compiling(),
    case!(atomic_objects_lose_no_update).compiling(),
    case!(atomic_objects_order_plain_memory).compiling(),
    case!(atomic_objects_can_be_spun_on).compiling(),
    case!(constant_and_device_variables, ModuleGlobals).compiling(),
    case!(shuffles_at_the_devices_warp_size).compiling(),
    case!(votes_and_ballots_at_the_devices_warp_size).compiling(),
    case!(warps_of_32_act_as_on_nvidia).compiling(),
    case!(assuming_32_lanes_warns_where_warps_are_wider).compiling(),
    case!(cooperative_group_tiles).compiling(),
    case!(tiles_vote_among_their_own_lanes).compiling(),
    case!(cooperative_grid_synchronises, CooperativeLaunch).compiling(),
    case!(tiles_reduce_and_scan).compiling(),
    case!(coalesced_threads_form_a_group).compiling(),
    case!(any_group_is_a_thread_group_and_partitions).compiling(),
    case!(tiles_wider_than_a_warp_work_together).compiling(),
    case!(asynchronous_copies_reach_shared_memory).compiling(),
    case!(pipelines_and_barriers_stage_copies).compiling(),
    case!(cub_reduces_and_scans_warps).compiling(),
    case!(cub_reduces_and_scans_blocks).compiling(),
    case!(cub_loads_and_stores_in_each_arrangement).compiling(),
    case!(fragments_multiply_in_each_type_and_shape).compiling(),
    case!(vector_types_and_their_makers).compiling(),
    case!(maths_library_in_both_precisions).compiling(),
    case!(fast_intrinsics).compiling(),
    case!(bit_and_conversion_intrinsics).compiling(),
    case!(packed_integer_intrinsics).compiling(),
    case!(conversions_to_float_round_as_directed).compiling(),
    case!(loads_and_stores_with_cache_hints).compiling(),
    case!(half_precision).compiling(),
    case!(half_precision_saturates_and_is_volatile).compiling(),
    case!(bfloat16).compiling(),
    case!(eight_bit_floats_round_and_saturate).compiling(),
    case!(eight_bit_floats_pack_in_pairs_and_quads).compiling(),
    case!(complex_numbers_by_named_functions).compiling(),
    case!(complex_numbers_by_operators).compiling(),
    case!(arrays_hold_and_spans_view_elements).compiling(),
    case!(tuples_pack_and_unpack).compiling(),
    case!(operators_are_objects).compiling(),
    case!(edge_values_of_integers).compiling(),
    case!(edge_values_of_floats).compiling(),
    case!(edge_values_of_maths).compiling(),
    case!(edge_values_of_half).compiling(),
    case!(edge_values_of_bfloat16).compiling(),
    case!(edge_values_of_eight_bit_floats).compiling(),
    case!(edge_values_of_atomics_and_warps).compiling(),
    case!(qualifiers_and_launch_bounds).compiling(),
    case!(kernels_are_found_by_cpp_name).compiling(),
    case!(macros_make_kernels).compiling(),
    case!(a_large_source_acts_as_one_module, ModuleGlobals).compiling(),
    case!(printf_reaches_standard_output).compiling(),
    case!(failed_assert_loses_the_device).compiling(),
    case!(what_nvcc_declares_needs_no_include).compiling(),
    case!(a_source_keeps_the_names_that_it_declares).compiling(),
    case!(indices_copy_as_vectors).compiling(),
    case!(vectors_take_the_sources_own_operators).compiling(),
    case!(alignas_holds_however_it_is_spelled).compiling(),
    case!(common_headers).compiling(),
    case!(own_headers_and_defines).compiling(),
    case!(files_compile_as_editors_save_them).compiling(),
    case!(ptx_computes_with_integers).compiling(),
    case!(ptx_computes_with_floats).compiling(),
    case!(ptx_loads_stores_and_copies).compiling(),
    case!(ptx_knows_lanes).compiling(),
    case!(ptx_multiplies_matrices).compiling(),
    case!(inline_ptx_works_on_nvidia_and_is_named_elsewhere).compiling(),
];
