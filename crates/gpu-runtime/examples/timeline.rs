//! Writes a timeline of a small pipeline, with one track for each stream, from the device's own
//! timestamps. Open the file at <https://ui.perfetto.dev>.
//!
//! While a subscriber wants the target `gpu_runtime::timeline`, the runtime times every operation,
//! and reports those that have finished at each synchronisation.

use std::sync::{Arc, Mutex};

use gpu_runtime::{Device, Grid};
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Collects the runtime's reports as events of Chrome's trace format.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<Value>>>);

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}

impl<S: tracing::Subscriber> Layer<S> for Trace {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let micros = |name: &str| fields.0[name].as_f64().map(|nanos| nanos / 1e3);
        self.0.lock().unwrap().push(json!({
            "ph": "X", "pid": 1, "tid": fields.0["stream"], "name": fields.0["name"],
            "ts": micros("start_ns"), "dur": micros("duration_ns"),
        }));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const LEN: usize = 1 << 20;
    const BATCHES: usize = 8;

    let trace = Trace::default();
    let filter = Targets::new().with_target("gpu_runtime::timeline", tracing::Level::TRACE);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(trace.clone()),
    )?;

    let device = Device::open("auto")?;
    let churn = device.compile(gpu_kernels::BENCH)?.kernel("churn")?;
    let (upload, compute, download) = (device.stream()?, device.stream()?, device.stream()?);
    let (input, mut output) = (device.alloc_pinned::<u32>(LEN)?, device.alloc_pinned(LEN)?);
    for _ in 0..BATCHES {
        let (mut batch, mut result) = (upload.alloc(LEN)?, compute.alloc::<u32>(LEN)?);
        upload.copy(&input, &mut batch)?;
        // SAFETY: both buffers have `LEN` elements.
        unsafe {
            compute.launch(
                &churn,
                Grid::cover(LEN, 256),
                (&batch, &mut result, 20u32, LEN as u32),
            )?
        };
        download.copy(&result, &mut output)?;
    }
    device.synchronize()?;

    let mut events = trace.0.lock().unwrap().clone();
    assert_eq!(events.len(), 3 * BATCHES, "every operation is reported");
    for (stream, name) in [(upload, "upload"), (compute, "compute"), (download, "download")] {
        let track = events.iter().filter(|event| event["tid"] == stream.id());
        let starts: Vec<_> = track.filter_map(|event| event["ts"].as_f64()).collect();
        assert!(starts.len() == BATCHES && starts.is_sorted() && starts[0] < starts[BATCHES - 1]);
        events.push(json!({"ph": "M", "pid": 1, "tid": stream.id(), "name": "thread_name", "args": {"name": name}}));
    }
    events.push(
        json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": device.to_string()}}),
    );
    let path = std::env::args().nth(1).unwrap_or("timeline.json".into());
    std::fs::write(&path, json!({"traceEvents": events}).to_string())?;
    println!("{device}: wrote {} operations on 3 streams to {path}", 3 * BATCHES);
    Ok(())
}
