//! One program, started once, doing one kind of work.

use std::{
    net::{TcpListener, TcpStream},
    path::PathBuf,
    sync::{Arc, atomic::AtomicUsize},
    time::{Duration, Instant},
};

use pipespan_harness::{Backend, Collector, Setup, Verdict};

use super::work::{Payloads, Work};
use crate::{
    load::{self, Outcome},
    queue::{count_spans, wait_for},
};

pub struct Trial {
    pub collector: Collector,
    /// From the spawn until the first request was accepted.
    pub start: Duration,
    work: Work,
    payloads: Payloads,
    url: String,
    arrived: Arc<AtomicUsize>,
    expected: usize,
    _kept: (Backend, Setup),
}

impl Trial {
    /// `garbage` is Go's `GOGC`, which trades its memory for its CPU time.
    pub fn start(program: &PathBuf, garbage: &str, work: Work, payloads: &Payloads) -> Trial {
        let backend = Backend::start(Verdict::Discard);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let setup = Setup::new(program, &work.config(address.port(), &backend.url)).env("GOGC", garbage);
        let (arrived, began) = (count_spans(&backend), Instant::now());
        let collector = setup.spawn(&["--config", "config.yaml"]);
        while TcpStream::connect(address).is_err() {
            assert!(began.elapsed().as_secs() < 10, "it did not start:\n{}", collector.log());
            std::thread::sleep(Duration::from_micros(100));
        }
        let mut trial = Trial {
            collector,
            start: Duration::ZERO,
            work,
            payloads: payloads.clone(),
            url: format!("http://{address}/v1/traces"),
            arrived,
            expected: 0,
            _kept: (backend, setup),
        };
        trial.post(1, 1, None);
        trial.start = began.elapsed();
        trial
    }

    fn post(&mut self, connections: usize, requests: u64, rate: Option<f64>) -> Outcome {
        let (payloads, headers) = (self.payloads.clone(), self.work.headers());
        self.expected += payloads.iter().cycle().take(requests as usize).map(|(_, kept)| kept).sum::<usize>();
        load::paced(&self.url, connections, requests, rate, move |number| {
            (headers.clone(), payloads[number as usize % payloads.len()].0.clone())
        })
    }

    /// Sends requests, and waits until the backend has exactly their spans.
    pub fn send(&mut self, requests: u64, rate: Option<f64>) -> Outcome {
        let outcome = self.post(self.work.connections, requests, rate);
        wait_for(&self.arrived, self.expected, &self.collector);
        outcome
    }
}
