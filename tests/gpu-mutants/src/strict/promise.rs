use std::fmt;

macro_rules! promises {
    ($($variant:ident $what:literal,)*) => {
        /// One thing that `gpu-core` promises a backend.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Promise {
            $(#[doc = $what] $variant,)*
        }

        impl Promise {
            /// Every promise.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// What is promised.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $what,)*
                }
            }
        }
    };
}

promises! {
    NotZero "no size, count or extent is 0",
    Claimed "a feature is used only if the device claims it",
    OwnObjects "an operation names only its own device's objects and memory",
    LiveMemory "an operation names only live memory that the device gave",
    InBounds "a range lies within its allocation",
    TrueKind "a kind of memory that is given is true",
    AlignedFill "a fill is aligned to its pattern",
    NoOverlap "no destination of a copy overlaps a source",
    WidePitch "a pitch is at least a row",
    SmallWrite "an inline write is within the device's limit",
    NoRace "no other stream races with an operation",
    OutlivesWork "what an operation names stays alive until it has finished",
    OutlivesDependents "a module outlives its kernels, a graph's parts the graph, and a pool its imports",
    LaunchLimits "a launch is within the limits of the device and the kernel",
    ResidentGrid "a cooperative launch's blocks all fit on the device at once",
    FittingArguments "the arguments fit the kernel",
    ConnectedPeer "a device is connected to a peer before it waits for it or copies from it",
    CompleteEvents "both events are complete when the time between them is asked for",
    MakerRecords "only the process that made an event records it",
    LiveLender "a borrowed stream outlives the object that borrows it",
    OneOwner "nothing else destroys an adopted stream",
    QuietHostFunction "a host function calls nothing of the backend",
    NoUnwinding "the caller's functions do not unwind",
    UndisturbedCapture "nothing else uses a stream while it captures foreign work",
    UseAfterAllocation "a pool's allocation is used only by work that is ordered after it",
    FreeAfterUse "a free is ordered after its allocation and every use of it",
    FreeOnce "what is freed or exported is a live allocation of that pool",
    EmptyPool "a pool is dropped only when all its allocations are freed",
    Exportable "only exportable memory and pools are exported",
    ExportAfterAllocation "an allocation is exported only once its stream has reached it",
    ImportOnce "a handle has one live import at a time",
    ImportsOnly "an imported pool serves only imports",
    Granules "reserved and mapped sizes and offsets are multiples of the granule",
    MapOnce "no part of a range is mapped twice",
    UnmapWhole "what is unmapped is one live mapping",
    AttachingStream "managed memory is attached to a stream only by that stream",
    KeptAttachment "no stream touches managed memory against its attachment",
    EarlierNodes "a node runs after earlier nodes only, and names each once",
    DeviceNodes "a graph copies only within device memory",
    SameVariant "an update replaces a node with one of the same variant",
    OrderedReplays "each launch of a graph is ordered after the one before",
    OneGraphUser "a graph is never launched or updated from two threads at once",
}

/// One time that a [`Promise`] was broken.
#[derive(Clone, Debug)]
pub struct Breach {
    /// Which promise it was.
    pub promise: Promise,
    /// The method that was called, or the kind of object that was dropped.
    pub during: &'static str,
    /// What was wrong this time.
    pub detail: String,
}

impl Breach {
    pub(crate) fn new(promise: Promise, detail: String) -> Self {
        Self { promise, during: "", detail }
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { promise, during, detail } = self;
        if !during.contains("::") {
            f.write_str("dropping the ")?;
        }
        write!(f, "{during} broke the promise that {}: {detail}", promise.description())
    }
}

pub(crate) type Checked<T = ()> = Result<T, Breach>;

/// Returns a breach of a promise, with a formatted detail, unless a condition holds.
macro_rules! require {
    ($condition:expr, $promise:ident, $($detail:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Breach::new($crate::Promise::$promise, format!($($detail)+)));
        }
    }};
}
pub(crate) use require;
