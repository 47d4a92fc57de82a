use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use gpu_core::{Capabilities, Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::Flaw;

/// How a [`Wrapper`](crate::Wrapper) is to misbehave, and what it has seen.
#[derive(Default)]
pub struct Plan {
    flaw: Option<Flaw>,
    pub(crate) hidden: Capabilities,
    failure: Option<(usize, ErrorKind)>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    calls: usize,
    failed: Option<&'static str>,
    alive: BTreeMap<&'static str, usize>,
    misuses: Vec<String>,
}

impl Plan {
    /// Breaks the contract in one way, or in none.
    pub fn flawed(flaw: Option<Flaw>) -> Arc<Self> {
        Arc::new(Self { flaw, ..Self::default() })
    }

    /// Fails the call with this index, without making it, on a device that lacks `hidden`.
    pub fn failing(call: usize, kind: ErrorKind, hidden: Capabilities) -> Arc<Self> {
        Arc::new(Self { hidden, failure: Some((call, kind)), ..Self::default() })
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

    /// Goes before every call that can fail.
    pub(crate) fn call(&self, method: &'static str) -> Result<()> {
        let mut record = self.record.lock();
        record.calls += 1;
        match self.failure.filter(|(call, _)| call + 1 == record.calls) {
            Some((_, kind)) => {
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
        Token { plan: self.clone(), kind }
    }
}

/// An object's hold on the plan, which counts it as alive.
pub(crate) struct Token {
    plan: Arc<Plan>,
    kind: &'static str,
}

impl Deref for Token {
    type Target = Arc<Plan>;

    fn deref(&self) -> &Arc<Plan> {
        &self.plan
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        *self.plan.record.lock().alive.entry(self.kind).or_default() -= 1;
    }
}
