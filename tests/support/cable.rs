//! A TCP relay between a gateway and one of the test's own servers, which the test can unplug.

use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use super::free_port;

pub struct Cable {
    /// Connect here, on 127.0.0.1.
    pub port: u16,
    plugged: watch::Sender<bool>,
    relay: JoinHandle<()>,
}

impl Cable {
    /// A cable to this port on 127.0.0.1.
    pub async fn to(server: u16) -> Self {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let (plugged, state) = watch::channel(true);
        let relay = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, server, state.clone()));
            }
        });
        Self { port, plugged, relay }
    }

    /// Drops every connection, whatever it is in the middle of, and each new one.
    pub fn cut(&self) {
        self.plugged.send_replace(false);
    }

    pub fn mend(&self) {
        self.plugged.send_replace(true);
    }
}

async fn carry(mut near: TcpStream, server: u16, mut plugged: watch::Receiver<bool>) {
    let copy = async {
        let mut far = TcpStream::connect(("127.0.0.1", server)).await?;
        near.set_nodelay(true)?;
        far.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    };
    tokio::select! {
        biased;
        _ = plugged.wait_for(|plugged| !plugged) => {}
        _ = copy => {}
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.relay.abort();
    }
}
