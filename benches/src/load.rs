//! A load: each connection sends its next request when it has the last one's reply, and that request is due.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    task::JoinSet,
};

pub struct Outcome {
    pub seconds: f64,
    /// Milliseconds, one for each request.
    pub latencies: Vec<f64>,
}

/// Posts `count` requests, whose extra header lines and bodies `make` gives by number. Every one must get a 200.
pub fn run(
    url: &str,
    connections: usize,
    count: u64,
    make: impl Fn(u64) -> (String, Vec<u8>) + Send + Sync + 'static,
) -> Outcome {
    paced(url, connections, count, None, make)
}

/// As [`run`], at no more than `rate` requests a second.
pub fn paced(
    url: &str,
    connections: usize,
    count: u64,
    rate: Option<f64>,
    make: impl Fn(u64) -> (String, Vec<u8>) + Send + Sync + 'static,
) -> Outcome {
    let (authority, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let (make, next, began) = (Arc::new(make), Arc::new(AtomicU64::new(0)), Instant::now());
    let latencies =
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut senders = JoinSet::new();
            for _ in 0..connections {
                let mut stream = BufReader::new(TcpStream::connect(authority).await.unwrap());
                stream.get_ref().set_nodelay(true).unwrap();
                let (make, next, start) =
                    (make.clone(), next.clone(), format!("POST /{path} HTTP/1.1\r\nhost: {authority}\r\n"));
                senders.spawn(async move {
                    let mut latencies = Vec::new();
                    while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|number| *number < count)
                    {
                        if let Some(rate) = rate {
                            tokio::time::sleep_until(
                                (began + Duration::from_secs_f64(number as f64 / rate)).into(),
                            )
                            .await;
                        }
                        let ((headers, body), sent) = (make(number), Instant::now());
                        let head = format!("{start}{headers}content-length: {}\r\n\r\n", body.len());
                        stream.write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
                        read_success(&mut stream).await;
                        latencies.push(sent.elapsed().as_secs_f64() * 1e3);
                    }
                    latencies
                });
            }
            senders.join_all().await.concat()
        });
    Outcome { seconds: began.elapsed().as_secs_f64(), latencies }
}

async fn read_success(stream: &mut BufReader<TcpStream>) {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(stream.read_line(&mut head).await.unwrap() > 0, "the collector hung up");
    }
    let length = head
        .to_ascii_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .map_or(0, |it| it.parse().unwrap());
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await.unwrap();
    assert!(head.starts_with("HTTP/1.1 200"), "{head}{}", String::from_utf8_lossy(&body));
}
