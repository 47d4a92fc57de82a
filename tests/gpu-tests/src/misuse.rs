//! Misuse that must not compile. Each test names the error that it must give, and the first shows
//! that the lines they share are right.
//!
//! ```
//! # use gpu_runtime::*;
//! fn right(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//!     let first = p.read()?[0];
//!     s.copy(&*a, &mut *p)?;
//!     unsafe { s.launch(k, Grid::new(1, 1), (&*p, &mut *a, first)) }
//! }
//! ```
//!
//! Writing through a shared borrow:
//! ```compile_fail,E0277
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! s.fill(&*a, 0)
//! # }
//! ```
//!
//! Reading and writing one buffer in one operation:
//! ```compile_fail,E0502
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! s.copy(&*a, &mut *a)
//! # }
//! ```
//!
//! Passing one buffer as two outputs:
//! ```compile_fail,E0499
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! unsafe { s.launch(k, Grid::new(1, 1), (&mut *a, &mut *a)) }
//! # }
//! ```
//!
//! Launching outside `unsafe`:
//! ```compile_fail,E0133
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! s.launch(k, Grid::new(1, 1), (a,))
//! # }
//! ```
//!
//! Passing host memory to a kernel:
//! ```compile_fail,E0277
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! unsafe { s.launch(k, Grid::new(1, 1), (&[1u32][..],)) }
//! # }
//! ```
//!
//! Copying between element types:
//! ```compile_fail,E0277
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! s.copy(&s.alloc::<f32>(1)?, a)
//! # }
//! ```
//!
//! Elements that are not plain data:
//! ```compile_fail,E0277
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! s.alloc::<String>(1).map(drop)
//! # }
//! ```
//!
//! A view that outlives its buffer:
//! ```compile_fail,E0505
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! let b = s.alloc::<u32>(1)?;
//! let view = b.view();
//! drop(b);
//! s.copy(view, a)
//! # }
//! ```
//!
//! The host's slice while the device writes:
//! ```compile_fail,E0502
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! let slice = p.read()?;
//! s.copy(&*a, &mut *p)?;
//! s.write(slice, a)
//! # }
//! ```
//!
//! The host's writes while the device reads:
//! ```compile_fail,E0502
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! let slice = p.write()?;
//! s.copy(&*p, a)?;
//! slice[0] = 1;
//! Ok(())
//! # }
//! ```
//!
//! Managed memory on the host and the device at once:
//! ```compile_fail,E0502
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! let mut m = s.device().alloc_managed::<u32>(1, ManagedOptions::global())?;
//! let slice = m.read()?;
//! s.copy(&m, &mut *a)?;
//! s.write(slice, a)
//! # }
//! ```
//!
//! The host's access to device memory:
//! ```compile_fail,E0599
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! a.read().map(drop)
//! # }
//! ```
//!
//! Shrinking a buffer under a view:
//! ```compile_fail,E0502
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! let mut g = s.device().alloc_growable::<u32>(1)?;
//! let view = g.view();
//! g.resize(0)?;
//! s.copy(view, a)
//! # }
//! ```
//!
//! A host function that borrows:
//! ```compile_fail,E0373
//! # use gpu_runtime::*;
//! # fn wrong(s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>) -> Result<()> {
//! let local = 1;
//! s.host_function(|| local + 1).map(drop)
//! # }
//! ```
