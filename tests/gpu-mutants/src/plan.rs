use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use gpu_core::{Capabilities, Capability, Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::Flaw;

/// A method, and how many calls of it come before the one that is meant.
pub type Call = (&'static str, usize);

/// How a [`Wrapper`](crate::Wrapper) is to misbehave, and what it has seen.
#[derive(Default)]
pub struct Plan {
    flaw: Option<Flaw>,
    pub(crate) hidden: Capabilities,
    pub(crate) has_hollow_graphs: bool,
    failure: Option<(Call, ErrorKind)>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    calls: BTreeMap<&'static str, usize>,
    failed: Option<&'static str>,
    alive: BTreeMap<&'static str, usize>,
    misuses: Vec<String>,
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
        Arc::new(Self { has_hollow_graphs: true, ..Self::default() })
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

    pub(crate) fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    pub(crate) fn ignores(&self, method: &'static str) -> bool {
        self.record.lock().ignored == Some(method)
    }

    /// Goes before every call that can fail.
    pub(crate) fn call(&self, method: &'static str) -> Result<()> {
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

    pub(crate) fn token(self: &Arc<Self>, kind: &'static str) -> Token {
        *self.record.lock().alive.entry(kind).or_default() += 1;
        Token { plan: self.clone(), kind, pinned_bytes: 0 }
    }
}

/// An object's hold on the plan, which counts it as alive.
pub(crate) struct Token {
    plan: Arc<Plan>,
    kind: &'static str,
    pinned_bytes: usize,
}

impl Token {
    pub(crate) fn pin(&mut self, bytes: usize) {
        let mut record = self.plan.record.lock();
        self.pinned_bytes += bytes;
        record.pinned_bytes += bytes;
        record.peak_pinned_bytes = record.peak_pinned_bytes.max(record.pinned_bytes);
    }
}

impl Deref for Token {
    type Target = Arc<Plan>;

    fn deref(&self) -> &Arc<Plan> {
        &self.plan
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        let mut record = self.plan.record.lock();
        *record.alive.entry(self.kind).or_default() -= 1;
        record.pinned_bytes -= self.pinned_bytes;
    }
}
