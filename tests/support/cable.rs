//! A TCP relay between a gateway and one of the test's own servers, which the test can watch and unplug.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinHandle,
};

use super::free_port;

pub struct Cable {
    /// Connect here, on 127.0.0.1.
    pub port: u16,
    plugged: watch::Sender<bool>,
    relay: JoinHandle<()>,
    traffic: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
struct Traffic {
    round_trips: usize,
    /// The first megabytes that the server has sent.
    answers: Vec<u8>,
}

impl Cable {
    /// A cable to this port on 127.0.0.1.
    pub async fn to(server: u16) -> Self {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let (plugged, state) = watch::channel(true);
        let traffic = Arc::<Mutex<Traffic>>::default();
        let seen = Arc::clone(&traffic);
        let relay = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, server, state.clone(), Arc::clone(&seen)));
            }
        });
        Self { port, plugged, relay, traffic }
    }

    /// How often a client has spoken after the server had, over all connections.
    pub fn round_trips(&self) -> usize {
        self.traffic.lock().unwrap().round_trips
    }

    pub fn answers(&self) -> String {
        String::from_utf8_lossy(&self.traffic.lock().unwrap().answers).into_owned()
    }

    /// Drops every connection, whatever it is in the middle of, and each new one.
    pub fn cut(&self) {
        self.plugged.send_replace(false);
    }

    pub fn mend(&self) {
        self.plugged.send_replace(true);
    }
}

async fn carry(
    mut near: TcpStream,
    server: u16,
    mut plugged: watch::Receiver<bool>,
    traffic: Arc<Mutex<Traffic>>,
) {
    let copy = async {
        let mut far = TcpStream::connect(("127.0.0.1", server)).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        let ((asked, answer), (answered, ask), is_answered) =
            (near.split(), far.split(), AtomicBool::new(true));
        let requests = forward(asked, ask, |_| {
            traffic.lock().unwrap().round_trips += usize::from(is_answered.swap(false, Ordering::Relaxed));
        });
        let answers = forward(answered, answer, |bytes| {
            is_answered.store(true, Ordering::Relaxed);
            let kept = &mut traffic.lock().unwrap().answers;
            if kept.len() < 4 << 20 {
                kept.extend(bytes);
            }
        });
        tokio::try_join!(requests, answers)
    };
    tokio::select! {
        biased;
        _ = plugged.wait_for(|plugged| !plugged) => {}
        _ = copy => {}
    }
}

async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    watch: impl Fn(&[u8]),
) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let size @ 1.. = from.read(&mut buffer).await? {
        watch(&buffer[..size]);
        to.write_all(&buffer[..size]).await?;
    }
    to.shutdown().await
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.relay.abort();
    }
}
