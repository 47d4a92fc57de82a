use std::fmt;

/// Memory that a device sets aside for all of its kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KernelMemory {
    /// Each thread's call stack. It matters to recursion and calls through pointers, whose depth a
    /// compiler cannot know.
    Stack,
    /// What `malloc` and `new` draw on, for all threads together.
    Heap,
    /// What holds the output of `printf` until the host takes it. Beyond its size, output is lost.
    Printf,
}

impl fmt::Display for KernelMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stack => "stack",
            Self::Heap => "heap",
            Self::Printf => "`printf` buffer",
        })
    }
}
