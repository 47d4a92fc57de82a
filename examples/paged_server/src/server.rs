//! Continuous batching. Between any two decoding steps, sequences join the batch and leave it.
//!
//! The runtime does not order the work on the cache's pages, so this does, by ownership. A page
//! belongs to one sequence, and a sequence is in one place: waiting, running, swapped out, or in a task
//! that awaits its prefill or its swap. It moves on only when its work has finished.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use gpu_runtime::Device;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use crate::cache::{Cache, MOST_PAGES, PAGE_TOKENS};
use crate::model::{LARGEST_BATCH, Model, Row};
use crate::weights::{LONGEST, VOCABULARY};

/// So few that a full batch does not fit, and sequences must be swapped out.
const PAGES: usize = MOST_PAGES + 2;

pub struct Request {
    pub prompt: Vec<u32>,
    pub new_tokens: usize,
    /// Closed by the server at the end, or at once if the model cannot take the request. A client
    /// cancels by dropping its end.
    pub reply: UnboundedSender<u32>,
}

impl Request {
    fn is_valid(&self) -> bool {
        (1..=LONGEST.saturating_sub(self.new_tokens)).contains(&self.prompt.len())
            && self.new_tokens > 0
            && self.prompt.iter().all(|&token| (token as usize) < VOCABULARY)
    }
}

#[derive(Debug, Default)]
pub struct Statistics {
    /// How many steps had each batch size, from 1.
    pub steps: [usize; LARGEST_BATCH],
    pub swapped_out: usize,
    pub swapped_in: usize,
    pub cancelled: usize,
    /// Pages that had not come back when the server stopped.
    pub leaked_pages: usize,
}

struct Sequence {
    request: Request,
    /// The cache has all tokens but the last of these.
    generated: Vec<u32>,
    /// On the device, or on the host while it is swapped out.
    pages: Vec<u32>,
}

impl Sequence {
    fn push(&mut self, token: u32) {
        self.generated.push(token);
        // A client that has gone is noticed before the next step.
        let _ = self.request.reply.send(token);
    }

    fn len(&self) -> usize {
        self.request.prompt.len() + self.generated.len()
    }

    /// Its row in the next step, unless that needs another page.
    fn next_row(&self) -> Option<Row> {
        let token = *self.generated.last()?;
        (self.len() <= self.pages.len() * PAGE_TOKENS)
            .then(|| Row::new(token, self.len() - 1, &self.pages))
    }

    fn is_finished(&self) -> bool {
        self.generated.len() == self.request.new_tokens
    }

    fn is_over(&self) -> bool {
        self.is_finished() || self.request.reply.is_closed()
    }
}

/// A sequence whose work beside the decoding has finished, and the pages that it has left.
enum Arrival {
    Prefilled(Sequence),
    SwappedOut(Sequence, Vec<u32>),
    SwappedIn(Sequence, Vec<u32>),
}

pub struct Server {
    model: Model,
    cache: Cache,
    waiting: VecDeque<Request>,
    running: Vec<Sequence>,
    swapped: VecDeque<Sequence>,
    moving: JoinSet<Result<Arrival>>,
    statistics: Statistics,
}

impl Server {
    pub fn new(device: &Device) -> Result<Self> {
        // SAFETY: pages change hands only as this module's introduction says.
        let cache = unsafe { Cache::new(device, PAGES, LARGEST_BATCH * MOST_PAGES)? };
        Ok(Self {
            model: Model::new(device, &cache.pages)?,
            cache,
            waiting: VecDeque::new(),
            running: Vec::new(),
            swapped: VecDeque::new(),
            moving: JoinSet::new(),
            statistics: Statistics::default(),
        })
    }

    /// Serves until `requests` is closed and all are answered.
    pub async fn run(mut self, mut requests: UnboundedReceiver<Request>) -> Result<Statistics> {
        let free = |cache: &Cache| cache.free.count() + cache.free_on_host.count();
        let all_pages = free(&self.cache);
        loop {
            self.waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()));
            while let Some(arrival) = self.moving.try_join_next() {
                self.receive(arrival??);
            }
            self.retire();
            match self.grow() {
                true => self.admit()?,
                false => self.make_room()?,
            }
            if self.step().await? {
                tokio::task::yield_now().await;
            } else if let Some(arrival) = self.moving.join_next().await {
                self.receive(arrival??);
            } else if let Some(request) = requests.recv().await {
                self.waiting.push_back(request);
            } else {
                return Ok(Statistics {
                    leaked_pages: all_pages - free(&self.cache),
                    ..self.statistics
                });
            }
        }
    }

    fn receive(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Prefilled(sequence) => self.running.push(sequence),
            Arrival::SwappedOut(sequence, pages) => {
                self.cache.free.give_back(pages);
                self.swapped.push_back(sequence);
            }
            Arrival::SwappedIn(sequence, host_pages) => {
                self.cache.free_on_host.give_back(host_pages);
                self.running.push(sequence);
            }
        }
    }

    /// Lets go of what is finished, cancelled or invalid.
    fn retire(&mut self) {
        self.waiting.retain(|request| request.is_valid() && !request.reply.is_closed());
        for sequence in self.running.extract_if(.., |it| it.is_over()) {
            self.statistics.cancelled += usize::from(!sequence.is_finished());
            self.cache.free.give_back(sequence.pages);
        }
        self.swapped.retain_mut(|sequence| {
            let is_cancelled = sequence.is_over();
            if is_cancelled {
                self.statistics.cancelled += 1;
                self.cache.free_on_host.give_back(std::mem::take(&mut sequence.pages));
            }
            !is_cancelled
        });
    }

    /// Gives a page to each running sequence that needs one. Says whether there were enough.
    fn grow(&mut self) -> bool {
        let mut full = self.running.iter_mut().filter(|it| it.next_row().is_none());
        full.all(|sequence| {
            self.cache.free.take(1).map(|page| sequence.pages.extend(page)).is_some()
        })
    }

    /// Swaps out the sequence that has run for the shortest time.
    fn make_room(&mut self) -> Result<()> {
        // A swap that is under way may make room enough.
        let Some(mut sequence) = self.running.pop_if(|_| self.moving.is_empty()) else {
            return Ok(());
        };
        let host_pages = self.cache.free_on_host.take(sequence.pages.len());
        let host_pages = host_pages.context("the host has pages for a whole batch")?;
        let swap = self.cache.swap_out(&sequence.pages, &host_pages)?;
        let pages = std::mem::replace(&mut sequence.pages, host_pages);
        self.moving.spawn(async { Ok(swap.await.map(|()| Arrival::SwappedOut(sequence, pages))?) });
        self.statistics.swapped_out += 1;
        Ok(())
    }

    /// Starts as many sequences as there are pages for, those that are swapped out first.
    fn admit(&mut self) -> Result<()> {
        while let Some(mut sequence) = self.swapped.pop_front() {
            let Some(pages) = self.cache.free.take(sequence.len().div_ceil(PAGE_TOKENS)) else {
                self.swapped.push_front(sequence);
                return Ok(());
            };
            let swap = self.cache.swap_in(&sequence.pages, &pages)?;
            let left = std::mem::replace(&mut sequence.pages, pages);
            self.moving
                .spawn(async { Ok(swap.await.map(|()| Arrival::SwappedIn(sequence, left))?) });
            self.statistics.swapped_in += 1;
        }
        while self.running.len() + self.moving.len() < LARGEST_BATCH
            && let Some(request) = self.waiting.pop_front()
        {
            let Some(pages) = self.cache.free.take(request.prompt.len().div_ceil(PAGE_TOKENS))
            else {
                self.waiting.push_front(request);
                return Ok(());
            };
            // SAFETY: the pages were free, and the task holds them until the prefill has finished.
            let first = unsafe { self.model.prefill(&self.cache.pages, &request.prompt, &pages)? };
            let mut sequence = Sequence { request, generated: Vec::new(), pages };
            self.moving.spawn(async {
                sequence.push(first.await?[0]);
                Ok(Arrival::Prefilled(sequence))
            });
        }
        Ok(())
    }

    /// Decodes a token for each running sequence that has room for it. Says whether any had.
    async fn step(&mut self) -> Result<bool> {
        let (rows, batch): (Vec<_>, Vec<_>) =
            self.running.iter_mut().filter_map(|it| Some((it.next_row()?, it))).unzip();
        if rows.is_empty() {
            return Ok(false);
        }
        // SAFETY: each sequence has its own pages, and is borrowed until the step has finished.
        let tokens = unsafe { self.model.decode(&rows)? }.await?;
        batch.into_iter().zip(tokens).for_each(|(sequence, token)| sequence.push(token));
        self.statistics.steps[rows.len() - 1] += 1;
        Ok(true)
    }
}
