macro_rules! flaws {
    ($($variant:ident $what:literal => $case:literal,)*) => {
        /// One way to break the contract.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Flaw {
            $(#[doc = $what] $variant,)*
        }

        impl Flaw {
            /// Every flaw.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// What is wrong.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $what,)*
                }
            }

            /// The conformance case that must catch it.
            pub fn case(self) -> &'static str {
                match self {
                    $(Self::$variant => $case,)*
                }
            }
        }
    };
}

// The first few are caught only when a latch's deadline passes, so they start first.
flaws! {
    SharedQueue "all streams share one queue" => "raw::streams_are_independent",
    InlineHostFunction "a host function runs on the caller's thread" => "raw::synchronize_blocks_until_done",
    BlockingFree "a pool's free waits for its stream" => "raw::pool_calls_never_wait_for_a_stream",
    StaleEvent "recording an event again does nothing" => "raw::wait_keeps_the_recording_that_it_saw",
    IgnoredWait "a stream ignores a wait" => "raw::wait_holds_later_work",
    EarlyCompletion "an event is always complete" => "raw::work_is_asynchronous_and_in_order",
    EarlyStreamSynchronize "synchronising a stream returns at once" => "raw::synchronize_blocks_until_done",
    EarlyEventSynchronize "synchronising an event returns at once" => "raw::synchronize_blocks_until_done",
    FrozenClock "no time elapses between events" => "raw::events_complete_by_themselves_and_keep_time",
    AcceptedStranger "another backend's event is accepted" => "raw::another_backends_objects_are_refused",
    ShortCopy "a copy of an odd size loses its last byte" => "raw::copies_and_fills_touch_exactly_their_bytes",
    LongFill "a fill writes one value too many" => "raw::copies_and_fills_touch_exactly_their_bytes",
    BorrowedWrite "an inline write reads its source late" => "raw::inline_write_consumes_its_source",
    IgnoredPitch "a 2D copy packs its rows" => "copy::rows_leave_their_gaps",
    ShortBatch "a batch loses its last copy" => "copy::batch_moves_every_block",
    FlatGrid "a launch ignores the grid's depth" => "launch::every_thread_of_a_3d_grid_runs",
    SwallowedFault "a kernel fault is not reported" => "fault::trap_loses_the_device",
    SharedVariables "loads of one image share their variables" => "raw::each_load_has_its_own_variables",
    MisalignedMemory "allocations are aligned to 16 bytes" => "raw::allocations_are_aligned_and_apart",
    LeakedMemory "dropped memory is not freed" => "raw::dropping_memory_frees_it",
    VagueExhaustion "out of memory is reported as a driver error" => "raw::absurd_size_is_out_of_memory",
    EarlyReuse "a pool reuses memory before its free has run" => "raw::pool_reuses_only_in_stream_order",
    IgnoredThreshold "a release threshold reads back but has no effect" => "raw::pool_keeps_what_its_threshold_allows",
    IgnoredTrim "trimming does nothing" => "raw::pool_keeps_memory_until_trimmed",
    ForgottenPeak "a pool's peak is its present size" => "raw::pool_keeps_memory_until_trimmed",
    PrimaryIsDefault "a new pool is the default pool" => "pool::primary_is_private",
    DestructiveMapping "mapping one part of a range clears the start" => "raw::mapping_leaves_other_parts_alone",
    DestructivePrefetch "a prefetch changes the contents" => "managed::round_trip_global_prefetch",
    RefusedUpdate "every change to a graph needs a new one" => "graph::scalars_change_without_rebuilding",
    StalePatch "a change to a graph is accepted and not made" => "batch::each_repeat_runs_with_its_own_arguments",
    MissedFlush "a graph stays pending past an event" => "batch::every_wait_sends_what_is_pending",
    IpcAlwaysReady "an imported event is always ready" => "ipc::pending_event_blocks_importer",
    IgnoredIpcWait "a stream ignores a wait for an imported event" => "ipc::pending_event_blocks_importer",
    ImportByCopy "imported memory is a copy" => "ipc::view_is_imported_without_a_copy",
    FalseCapability "virtual memory is claimed but unsupported" => "raw::features_answer_as_capabilities_say",
    UndeclaredCapability "a capability is missing from the profile" => "device::capabilities_match_profile",
}
