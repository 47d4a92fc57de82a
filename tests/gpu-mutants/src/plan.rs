use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gpu_core::{Capabilities, Capability, Error, ErrorKind, HostFunction, Result};
use parking_lot::Mutex;

use crate::strict::{Checked, Ledger, require};
use crate::{Breach, Flaw, Promise};

thread_local! {
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// A method, and how many calls of it come before the one that is meant.
pub type Call = (&'static str, usize);

/// How a [`Wrapper`](crate::Wrapper) is to misbehave, and what it has seen.
#[derive(Default)]
pub struct Plan {
    flaw: Option<Flaw>,
    pub(crate) hidden: Capabilities,
    pub(crate) graphs: Graphs,
    pub(crate) is_discrete: bool,
    failure: Option<(Call, ErrorKind)>,
    record: Mutex<Record>,
    ledger: Option<Mutex<Ledger>>,
    alarm: Option<Alarm>,
}

type Alarm = Box<dyn Fn(&Breach) + Send + Sync>;

/// Which native graphs the device claims.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Graphs {
    #[default]
    None,
    Hollow,
    Working,
}

#[derive(Default)]
struct Record {
    calls: BTreeMap<&'static str, usize>,
    failed: Option<&'static str>,
    alive: BTreeMap<&'static str, usize>,
    misuses: Vec<String>,
    breaches: Vec<Breach>,
    is_capturing: bool,
    refused: Vec<&'static str>,
    ignored: Option<&'static str>,
    pinned_bytes: usize,
    peak_pinned_bytes: usize,
}

impl Plan {
    /// Breaks the contract in one way, or in none.
    pub fn flawed(flaw: Option<Flaw>) -> Arc<Self> {
        Arc::new(Self { flaw, ..Self::default() })
    }

    /// Fails `call`, without making it, on a device that lacks `hidden`.
    pub fn failing(call: Call, kind: ErrorKind, hidden: &[Capability]) -> Arc<Self> {
        let hidden = hidden.iter().copied().collect();
        Arc::new(Self { hidden, failure: Some((call, kind)), ..Self::default() })
    }

    /// Behaves well, on a device that lacks `hidden`.
    pub fn lacking(hidden: &[Capability]) -> Arc<Self> {
        Arc::new(Self { hidden: hidden.iter().copied().collect(), ..Self::default() })
    }

    /// Claims native graphs and foreign capture. Their calls are counted, and run nothing.
    pub fn hollow_graphs() -> Arc<Self> {
        Arc::new(Self { graphs: Graphs::Hollow, ..Self::default() })
    }

    /// Behaves well, on a device that is not the host and does not share its address space.
    pub fn discrete() -> Arc<Self> {
        Arc::new(Self { is_discrete: true, ..Self::default() })
            .hiding(&[Capability::HostAddressable])
    }

    /// The same plan, on a device that also lacks `hidden`.
    pub fn hiding(self: Arc<Self>, hidden: &[Capability]) -> Arc<Self> {
        self.amended(|plan| hidden.iter().for_each(|&it| plan.hidden.set(it, true)))
    }

    /// The same plan, on a device with native graphs that really run their nodes.
    pub fn with_graphs(self: Arc<Self>) -> Arc<Self> {
        self.amended(|plan| plan.graphs = Graphs::Working)
    }

    /// The same plan on two devices, checking every [`Promise`] that the caller makes. A call that
    /// breaks one is refused, and an object that is dropped too early is leaked.
    pub fn strict(self: Arc<Self>) -> Arc<Self> {
        self.amended(|plan| plan.ledger = Some(Mutex::default()))
    }

    /// The same plan, calling `alarm` at each breach, on the thread that caused it.
    pub fn with_alarm(
        self: Arc<Self>,
        alarm: impl Fn(&Breach) + Send + Sync + 'static,
    ) -> Arc<Self> {
        self.amended(|plan| plan.alarm = Some(Box::new(alarm)))
    }

    fn amended(mut self: Arc<Self>, amend: impl FnOnce(&mut Self)) -> Arc<Self> {
        amend(Arc::get_mut(&mut self).expect("a plan is set up before it is shared"));
        self
    }

    /// From now on, whether borrowed streams say that another library is capturing them.
    pub fn set_capturing(&self, is_capturing: bool) {
        self.record.lock().is_capturing = is_capturing;
    }

    /// From now on, fails every call of these methods, and of no other.
    pub fn refuse(&self, methods: &[&'static str]) {
        self.record.lock().refused = methods.into();
    }

    /// From now on, a stream's `method` succeeds and does nothing.
    pub fn ignore(&self, method: &'static str) {
        self.record.lock().ignored = Some(method);
    }

    /// How many calls that can fail have been made.
    pub fn calls(&self) -> usize {
        self.record.lock().calls.values().sum()
    }

    /// How many calls of `method` have been made.
    pub fn calls_of(&self, method: &str) -> usize {
        self.record.lock().calls.get(method).copied().unwrap_or(0)
    }

    /// The methods that have been called.
    pub fn methods(&self) -> Vec<&'static str> {
        self.record.lock().calls.keys().copied().collect()
    }

    /// The most pinned memory that was ever alive.
    pub fn peak_pinned_bytes(&self) -> usize {
        self.record.lock().peak_pinned_bytes
    }

    /// The method that was made to fail, once it has been called.
    pub fn failed_call(&self) -> Option<&'static str> {
        self.record.lock().failed
    }

    /// How many objects of each kind are alive.
    pub fn alive(&self) -> BTreeMap<&'static str, usize> {
        self.record
            .lock()
            .alive
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(k, n)| (*k, *n))
            .collect()
    }

    /// Each time that the caller broke the contract, such as by freeing twice.
    pub fn misuses(&self) -> Vec<String> {
        self.record.lock().misuses.clone()
    }

    /// The [misuses](Self::misuses) that only a [strict](Self::strict) plan looks for.
    pub fn breaches(&self) -> Vec<Breach> {
        self.record.lock().breaches.clone()
    }

    pub(crate) fn is_capturing(&self) -> bool {
        self.record.lock().is_capturing
    }

    pub(crate) fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    pub(crate) fn ignores(&self, method: &'static str) -> bool {
        self.record.lock().ignored == Some(method)
    }

    /// Goes before every call that can fail.
    pub(crate) fn call(&self, method: &'static str) -> Result<()> {
        self.check_thread(method)?;
        let mut record = self.record.lock();
        let count = record.calls.entry(method).or_default();
        let due = self.failure.filter(|(call, _)| *call == (method, *count)).map(|(_, kind)| kind);
        *count += 1;
        match due.or(record.refused.contains(&method).then_some(ErrorKind::Driver)) {
            Some(kind) => {
                record.failed = Some(method);
                Err(Error::new(kind, format!("{method} was made to fail")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn report_misuse(&self, what: String) {
        self.record.lock().misuses.push(what);
    }

    pub(crate) fn count_birth(&self, kind: &'static str) {
        *self.record.lock().alive.entry(kind).or_default() += 1;
    }

    pub(crate) fn count_pinned(&self, bytes: usize) {
        let mut record = self.record.lock();
        record.pinned_bytes += bytes;
        record.peak_pinned_bytes = record.peak_pinned_bytes.max(record.pinned_bytes);
    }

    pub(crate) fn count_death(&self, kind: &'static str, pinned_bytes: usize) {
        let mut record = self.record.lock();
        *record.alive.entry(kind).or_default() -= 1;
        record.pinned_bytes -= pinned_bytes;
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.ledger.is_some()
    }

    /// Reads or writes the ledger, if the plan is strict.
    pub(crate) fn note<T>(&self, note: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        self.ledger.as_ref().map(|ledger| note(&mut ledger.lock()))
    }

    /// [`note`](Self::note) for a check. A breach is reported, and becomes the call's error.
    pub(crate) fn audit<T>(
        &self,
        during: &'static str,
        check: impl FnOnce(&mut Ledger) -> Checked<T>,
    ) -> Result<Option<T>> {
        self.note(check).transpose().map_err(|breach| {
            let breach = Breach { during, ..breach };
            self.report_misuse(breach.to_string());
            self.record.lock().breaches.push(breach.clone());
            self.alarm.iter().for_each(|alarm| alarm(&breach));
            // A device without a feature must answer as the contract's default method does.
            let is_unclaimed = breach.promise == Promise::Claimed;
            let kind =
                if is_unclaimed { ErrorKind::Unsupported } else { ErrorKind::InvalidArgument };
            Error::new(kind, breach.to_string())
        })
    }

    pub(crate) fn check_thread(&self, during: &'static str) -> Result<()> {
        let check = |_: &mut Ledger| {
            require!(!IN_HOST_FUNCTION.get(), QuietHostFunction, "it is inside one");
            Ok(())
        };
        self.audit(during, check).map(drop)
    }

    /// Runs one of the caller's functions, which must not unwind.
    pub(crate) fn run_callback(&self, during: &'static str, function: impl FnOnce()) {
        if !self.is_strict() {
            return function();
        }
        let outcome = catch_unwind(AssertUnwindSafe(function));
        // The backend has no error to give for it, so the breach is only reported.
        let _ = self.audit(during, |_| {
            require!(outcome.is_ok(), NoUnwinding, "it panicked");
            Ok(())
        });
    }

    pub(crate) fn run_host_function(&self, function: HostFunction) {
        IN_HOST_FUNCTION.set(true);
        self.run_callback("Stream::host_function", function);
        IN_HOST_FUNCTION.set(false);
    }
}
